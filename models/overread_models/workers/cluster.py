"""Workers on the machines of a Ray cluster.

The process that holds the vault's key never loads Ray, and stays sandboxed. A worker is reached
through a relay, a process that joins the cluster and can connect nowhere else, and an actor, which
starts an ordinary worker on its machine. Both only pass bytes on.
"""

import os
import pickle
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from overread import sandbox
from overread.core.errors import ModelError, join_names
from overread.sandbox import egress
from overread_models.workers import child, worker

MODULE = "overread_models.workers.cluster"

ACTOR_START_TIMEOUT = 60
"""Seconds to wait for a machine to start an actor."""

PIECE = 64 * 1024
"""The bytes in each piece of a message. Ray sends a value under 100 KiB inside the call itself."""

_CERTIFICATES = ("RAY_TLS_SERVER_CERT", "RAY_TLS_SERVER_KEY", "RAY_TLS_CA_CERT")
_DEFAULT_PORT = 6379
_SEE = 'See "Several machines" in docs/scaling.md.'


class Node(NamedTuple):
    id: str
    address: str
    gpus: int


@dataclass(frozen=True, slots=True)
class Placement:
    """A relay's first message, which says where to start its worker.

    With no `node`, the relay only lists the cluster's nodes.

    Attributes:
        address: The cluster's address, as the user gave it.
        head: The head node's IP address.
        own: This machine's address as the head sees it. Left to itself, Ray would find that by the
            route to a public name server.
    """

    address: str
    head: str
    own: str
    node: Node | None = None
    gpus: int = 0

    @property
    def reaches(self) -> list[str]:
        return [self.head, self.own, *([self.node.address] if self.node else [])]


def validate_address(address: str) -> str:
    """Return the address as HOST:PORT, or raise unless TLS, a token and Ray are all set up."""
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port or _DEFAULT_PORT
        plain = parts.netloc == address and parts.username is None and host != "auto"
    except ValueError:
        plain = False
    if not (plain and host and address.isascii() and address.isprintable()):
        raise ModelError(
            "That is not a cluster's address.",
            remedy="Give the head's HOST:PORT, as `ray start --head` prints it.",
        )
    if os.environ.get("RAY_USE_TLS", "").lower() not in ("1", "true"):
        raise ModelError(
            "Without TLS, the images would cross the network in the clear.",
            remedy=f"Set RAY_USE_TLS=1, and {join_names(_CERTIFICATES)}, here and for Ray. {_SEE}",
        )
    if lacking := [name for name in _CERTIFICATES if not _has_content(os.environ.get(name, ""))]:
        raise ModelError(
            f"TLS needs a readable file in each of: {join_names(lacking)}.",
            remedy=f"Name this machine's certificate, its key and the site's authority. {_SEE}",
        )
    path = os.environ.get("RAY_AUTH_TOKEN_PATH") or Path.home() / ".ray" / "auth_token"
    has_token = os.environ.get("RAY_AUTH_TOKEN", "").strip() or _has_content(path)
    if os.environ.get("RAY_AUTH_MODE", "").lower() != "token" or not has_token:
        raise ModelError(
            "Without a token, whoever reaches the cluster can run code beside the images.",
            remedy=f"Set RAY_AUTH_MODE=token and RAY_AUTH_TOKEN_PATH, here and for Ray. {_SEE}",
        )
    if not find_spec("ray"):
        raise ModelError(
            "Ray is not installed.", remedy="Install overread with its `cluster` extra."
        )
    return _host_and_port(host, port)


def locate_head(address: str) -> Placement:
    host, _, port = address.rpartition(":")
    try:
        route = egress.route(host.strip("[]"), int(port))
    except OSError:
        raise _unreachable(address) from None
    if route is None:
        raise ModelError(
            f"{address} is a public address, and patients' images never leave the site.",
            remedy="Start the cluster on the site's private network.",
        )
    return Placement(address, *route)


def nodes(cluster: Placement) -> list[Node]:
    """Return the nodes that are alive and offer a processor or a GPU."""
    with closing(child.Child(MODULE, {}, cluster.reaches)) as relay:
        try:
            return [Node(*found) for found in relay.ask(cluster)]
        except child.Died:
            raise _unreachable(cluster.address) from None


class Actor:
    """A Ray actor that starts a worker on its machine, and passes messages to and from it.

    Messages travel in pieces so small that Ray never puts one in its object store, which spills to
    disk, unencrypted, when it is full.
    """

    def __init__(self) -> None:
        sandbox.silence()
        models = {k: v for k, v in os.environ.items() if k == "OVERREAD_MODELS"}
        self._worker = child.Child(worker.MODULE, models)
        self._received: list[bytes] = []
        self._answer: list[bytes] = []

    def put(self, piece: bytes) -> None:
        self._received.append(piece)

    def run(self) -> int:
        """Hand the message to the worker, and return the number of pieces in its answer."""
        message, self._received = b"".join(self._received), []
        try:
            answer = self._worker.exchange(message)
        except child.Died as death:
            answer = child.encode_error(death)
        self._answer = list(_pieces(answer))
        return len(self._answer)

    def get(self, place: int) -> bytes:
        return self._answer[place]


class Relay:
    """Joins the cluster on its first message, and passes each later one to its actor."""

    def __init__(self) -> None:
        self._actor: Any = None

    def __call__(self, message: bytes) -> bytes:
        if (actor := self._actor) is None:
            return child.encode_answer(self._join(pickle.loads(message)))
        ray = _ray()
        try:
            sent = [actor.put.remote(piece) for piece in _pieces(message)]
            *_, count = ray.get([*sent, actor.run.remote()])
            return b"".join(ray.get([actor.get.remote(place) for place in range(count)]))
        except ray.exceptions.RayError:
            raise child.Died("Its machine has left the cluster.") from None

    def _join(self, placement: Placement) -> Sequence[Node]:
        # Imported by its full name, not from `__main__`, so that a node imports its own copy.
        from overread_models.workers.cluster import Actor

        ray, port = _ray(), placement.address.rpartition(":")[2]
        head, own = _host_and_port(placement.head, port), placement.own
        try:
            ray.init(head, log_to_driver=False, logging_level="ERROR", _node_ip_address=own)
        except Exception:  # Ray raises several kinds of error when it is refused
            raise _unreachable(placement.address) from None
        if not placement.node:
            return sorted(
                Node(node["NodeID"], node["NodeManagerAddress"], int(offers.get("GPU", 0)))
                for node in ray.nodes()
                if node["Alive"] and {"CPU", "GPU"} & (offers := node["Resources"]).keys()
            )
        there = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(
            placement.node.id, False
        )
        actor_class = ray.remote(Actor).options(
            num_cpus=0, num_gpus=placement.gpus, scheduling_strategy=there, enable_task_events=False
        )
        self._actor = actor_class.remote()
        try:
            ray.get(self._actor.put.remote(b""), timeout=ACTOR_START_TIMEOUT)
        except ray.exceptions.RayError:
            raise ModelError(
                "Ray could not start a worker there.",
                remedy="Check that the machine is up, that its GPUs are free, and that Ray was "
                "started from an environment that has overread.",
            ) from None
        return []


def _ray() -> Any:
    """Import Ray, which only relays and actors load."""
    return import_module("ray")


def _pieces(message: bytes) -> Iterator[bytes]:
    return (message[start : start + PIECE] for start in range(0, len(message), PIECE))


def _host_and_port(host: str, port: int | str) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _unreachable(address: str) -> ModelError:
    return ModelError(
        f"The cluster at {address} could not be joined.",
        remedy="Check that its head is up, that this machine is one of its nodes, and that the "
        f"token and the certificates are the cluster's. {_SEE}",
    )


def _has_content(path: str | Path) -> bool:
    try:
        return bool(Path(path).read_bytes().strip())
    except OSError:
        return False


if __name__ == "__main__":
    child.serve(Relay())
