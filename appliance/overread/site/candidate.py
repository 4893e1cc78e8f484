"""From what a user names as the model to one that may be audited."""

import secrets
import socket
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from overread import seal
from overread.core.errors import ModelError, OverreadError, listed
from overread.core.exchange import Participant
from overread.core.hashing import digest
from overread.core.progress import Progress, unwatched
from overread.core.run import Run
from overread.site.folders import Folders
from overread.site.models import find_weights
from overread.vault.store import Vault
from overread_models import artifact, hub, loading
from overread_models.server import address
from overread_models.server.endpoint import Endpoint
from overread_models.server.transport import Manners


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
    progress: Progress = unwatched,
) -> Participant:
    """The chosen model, which has passed parity here unless it is a server."""
    if address.is_url(choice.model):
        return _served(folders, choice, resuming)
    passes = [run.terms.model.get("parity", {}) for run in vault.runs.all()]
    converted = artifact.names(folders.models)
    if choice.model in converted:
        choice.only("A converted model", "device")
        found = artifact.open_artifact(folders.models / choice.model)
        runnable = loading.from_artifact(found, choice.device, progress)
        passes.append(found.parity)
    elif hub.has_weights(folders.models, choice.model):
        choice.only("A weights folder", "device", "precision", "max_pixels", "adapter")
        weights = find_weights(folders, choice.model, choice.adapter, choice.max_pixels)
        runnable = loading.from_weights(weights, choice.precision, choice.device, progress)
        adapter = str(weights.adapter.resolve()) if weights.adapter else None
        choice = replace(choice, model=str(weights.folder.resolve()), adapter=adapter)
    else:
        raise ModelError(
            f"{choice.model} is not a converted model, a weights folder or a URL.",
            remedy=f"Run `overread convert` first. Models here: {listed(converted)}.",
        )
    # A pass holds for one identity: these files, on this runtime, on this GPU.
    identity = runnable.description["identity"]
    parity = next((p for p in passes if p.get("identity") == identity), None)
    about = {**runnable.description, "parity": parity or runnable.check(progress)}
    return Participant({**about, "choice": asdict(choice)}, runnable.load)


def _served(folders: Folders, choice: Choice, resuming: Run | None) -> Participant:
    choice.only("A server", "served_model", "api_key_file", "concurrency", "timeout")
    where = address.permitted(choice.model, _allowed_servers(folders))
    if not (served_model := choice.served_model):
        raise ModelError("A server needs --served-model.", remedy="Give the id that it serves.")
    if where.scheme != "unix":
        with suppress(socket.gaierror):  # the greeting will fail, and say so
            seal.allow(where.host, where.port)
    options: Mapping[str, Any] = {
        "api_key": choice.api_key_file and _api_key(Path(choice.api_key_file)),
        "concurrency": choice.concurrency,
        "timeout": choice.timeout,
    }
    manners = Manners(**{name: value for name, value in options.items() if value})
    greeted = Endpoint(where, served_model, manners)
    greeted.close()
    # A server only declares what it runs, so its replies serve no run but the one that asked.
    sitting = resuming.terms.model.get("sitting") if resuming else secrets.token_hex(8)
    declared = digest([where, served_model])
    description = {
        "name": served_model,
        "runtime": "server",
        "identity": digest([declared, sitting, greeted.gives_probabilities]),
        "artifact": declared,
        "sitting": sitting,
        "server": where.origin,
        "on_this_machine": where.is_local,
        "abilities": ["questions"],
        "token_probabilities": greeted.gives_probabilities,
        "choice": asdict(choice),
    }
    return Participant(description, lambda: Endpoint(where, served_model, manners))


def _allowed_servers(folders: Folders) -> list[str]:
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


def _api_key(path: Path) -> str:
    key = path.read_text("utf-8-sig", "replace").strip()
    if not (key and key.isascii() and key.isprintable()):
        raise OverreadError(f"{path} is not an API key.", remedy="Put the key alone in that file.")
    return key
