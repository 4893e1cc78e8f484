"""From what a user names as the model to one that may be audited."""

import math
import secrets
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from overread.core.errors import ModelError, OverreadError, listed
from overread.core.exchange import Participant
from overread.core.hashing import digest
from overread.core.progress import Progress, unwatched
from overread.core.run import Run
from overread.site.folders import Folders
from overread.site.models import stock, workers
from overread.site.models.stock import find_weights
from overread.vault.store import Vault
from overread_models import artifact, kept, loading
from overread_models.server import address
from overread_models.server.declaration import Declaration
from overread_models.server.endpoint import Endpoint
from overread_models.server.transport import Manners
from overread_models.workers import cluster
from overread_models.workers.pool import Seat
from overread_models.workers.worker import Job

_PLACING = ("device", "gpus", "workers")


@dataclass(frozen=True, slots=True)
class Choice:
    """An artifact's name, a weights folder or a server's URL, with the options of that kind.

    A run stores it, so `--resume` needs none of it again.
    """

    model: str
    device: str | None = None
    precision: str | None = None
    max_pixels: int | None = None
    adapter: str | None = None
    served_model: str | None = None
    api_key_file: str | None = None
    concurrency: int | None = None
    timeout: float | None = None
    gpus: Sequence[int] | None = None
    workers: int | None = None
    cluster: str | None = None
    ignore_fingerprint: bool | None = None

    def only(self, kind: str, *options: str) -> None:
        given = {name for name, value in asdict(self).items() if value is not None}
        if stray := given - {"model", *options}:
            flags = listed(f"--{name.replace('_', '-')}" for name in stray)
            raise ModelError(f"{kind} does not take {flags}.", remedy="Leave that out.")


def admitted(
    folders: Folders,
    vault: Vault,
    choice: Choice,
    *,
    resuming: Run | None = None,
    closed_tokens: int = 0,
    progress: Progress = unwatched,
) -> Participant:
    """The chosen model, which has passed parity where it runs, unless it is a server.

    Once it is loaded, it stays so until `kept.release`. `closed_tokens` is the plan's.
    """
    if address.is_url(choice.model):
        return _served(folders, choice, resuming, closed_tokens)
    if choice.cluster is not None:
        choice = replace(choice, cluster=cluster.checked(choice.cluster))
    if resuming and choice.cluster != resuming.terms.model.get("cluster"):
        raise ModelError(
            f"Run {resuming.id} records where its images go, and that cannot change.",
            remedy="Leave out --cluster, or start a new run. It uses again every stored reply "
            "that still applies.",
        )
    earlier = [run.terms.model for run in vault.runs.all() if "cluster" not in run.terms.model]
    passes = [each.get("parity", {}) for about in earlier for each in about.get("workers", [about])]
    converted = stock.converted(folders)
    if choice.model in converted:
        choice.only("A converted model", *_PLACING, "cluster")
        found = artifact.open_artifact(converted[choice.model])
        device = choice.device or loading.default_device(found.runtime)
        job = Job(found.folder.absolute(), device, None, found.digest, [*passes, found.parity])
        runnable = partial(loading.from_artifact, found, choice.device, progress)
    elif stock.has_weights(folders, choice.model):
        choice.only("A weights folder", *_PLACING, "precision", "max_pixels", "adapter")
        weights = find_weights(folders, choice.model, choice.adapter, choice.max_pixels)
        device = choice.device or ("cuda" if workers.visible_gpus() else "cpu")
        job = Job(weights, device, choice.precision, passes=passes)
        runnable = partial(loading.from_weights, weights, choice.precision, choice.device, progress)
        adapter = str(weights.adapter.resolve()) if weights.adapter else None
        choice = replace(choice, model=str(weights.folder.resolve()), adapter=adapter)
    else:
        raise ModelError(
            f"{choice.model} is not a converted model, a weights folder or a URL.",
            remedy=f"Run `overread convert` first. Models here: {listed(converted)}.",
        )
    if seats := _seats(choice, job):
        if choice.cluster:  # mining sends it images before there is a run to record that
            vault.log.note("cluster.join", address=choice.cluster)
        model = workers.pooled(seats, progress)
    else:
        model = kept.examined(runnable(), job.passes, progress)
    about = {**workers.as_locked(model.description, resuming), "choice": asdict(choice)}
    about |= {"cluster": choice.cluster} if choice.cluster else {}
    about |= {"images_per_call": workers.IMAGES_ON_A_GPU} if about["gpu"] else {}
    return Participant(about, model.load)


def _seats(choice: Choice, job: Job) -> list[Seat]:
    if not choice.cluster:
        return workers.seats_here(job, choice.gpus, choice.workers)
    choice.only("A cluster", "cluster", "device", "workers")
    nodes = cluster.nodes(head := cluster.located(choice.cluster))
    if not choice.device and any(node.gpus for node in nodes):
        job = replace(job, device="cuda")
    return workers.seats_on(head, nodes, job, choice.workers)


def _served(
    folders: Folders, choice: Choice, resuming: Run | None, closed_tokens: int
) -> Participant:
    choice.only(
        "A server", "served_model", "api_key_file", "concurrency", "timeout", "ignore_fingerprint"
    )
    where = address.permitted(choice.model, allowed_servers(folders))
    if not (served_model := choice.served_model):
        raise ModelError("A server needs --served-model.", remedy="Give the id that it serves.")
    options: Mapping[str, Any] = {
        "api_key": choice.api_key_file and api_key_in(Path(choice.api_key_file)),
        "concurrency": choice.concurrency,
        "timeout": choice.timeout,
    }
    manners = Manners(**{name: value for name, value in options.items() if value})
    declaration = declaration_of(
        choice.ignore_fingerprint, resuming.terms.model if resuming else {}
    )
    connect = partial(Endpoint, where, served_model, manners, declaration, closed_tokens)
    greeted = connect()
    greeted.close()
    # A server only declares what it runs, so its replies serve no run but the one that asked.
    sitting = resuming.terms.model.get("sitting") if resuming else secrets.token_hex(8)
    served = digest([where, served_model])
    description = {
        "name": served_model,
        "runtime": "server",
        "identity": digest([served, sitting, greeted.gives_probabilities]),
        "artifact": served,
        "declared": dict(declaration.known),
        "sitting": sitting,
        "server": where.origin,
        "on_this_machine": where.is_local,
        "abilities": ["questions"],
        "token_probabilities": greeted.gives_probabilities,
        "choice": asdict(choice),
        # Even with one request for each image, two calls then keep it busy.
        "calls_at_once": min(manners.concurrency, 2),
        "images_per_call": math.ceil(manners.concurrency / 2),
    }
    return Participant(description, connect)


def declaration_of(
    ignore_fingerprint: bool | None,
    locked: Mapping[str, Any],
    whose: str = "model",
    flag: str = "--ignore-fingerprint",
) -> Declaration:
    """Return what a server is held to. `locked` describes it in the run that is resumed, if any."""
    known = locked.get("declared", {})
    if ignore_fingerprint and locked and not locked["choice"].get("ignore_fingerprint"):
        raise ModelError(
            "A run that has begun cannot start to ignore its server's fingerprint.",
            remedy=f"Leave out {flag}, or start a new audit.",
        )
    return Declaration(known, ignore_fingerprint=bool(ignore_fingerprint), whose=whose, flag=flag)


def allowed_servers(folders: Folders) -> list[str]:
    path = folders.home / "settings.toml"
    try:
        settings = tomllib.loads(path.read_text("utf-8-sig")) if path.exists() else {}
    except ValueError:
        settings = {"format": None}
    match {"format": 1, "allowed_servers": [], **settings}:
        case {"format": 1, "allowed_servers": list(servers)}:
            return list(map(str, servers))
    raise OverreadError(
        f"{path} is not valid.",
        remedy='It holds `format = 1` and a list such as `allowed_servers = ["https://host:8000"]`.',
    )


def api_key_in(path: Path) -> str:
    key = path.read_text("utf-8-sig", "replace").strip()
    if not (key and key.isascii() and key.isprintable()):
        raise OverreadError(f"{path} is not an API key.", remedy="Put the key alone in that file.")
    return key
