"""Finds what a model's name stands for. The audited model and the judge are both found here."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

from overread.core.choices import JudgeChoice, ModelChoice, SourceChoice
from overread.core.errors import ModelError, OverreadError, join_names
from overread.core.model_info import ServedJudgeInfo, ServedModelInfo
from overread.sandbox import egress
from overread.services.folders import Folders
from overread.services.models import model_store
from overread.services.settings import site_settings
from overread_models.artifact import Artifact, open_artifact
from overread_models.server import address, forwarding
from overread_models.server.declaration import Declaration
from overread_models.server.transport import ClientOptions
from overread_models.weights import Weights


@dataclass(frozen=True, slots=True)
class Server:
    """A server that the site permits, and the id of the model to ask it for."""

    address: address.Address
    served_model: str


ModelSource: TypeAlias = Artifact | Weights | Server


def resolve_model(folders: Folders, choice: SourceChoice) -> ModelSource:
    """Return the server, converted model or weights that a choice names. Nothing is loaded."""
    name, converted = choice.model or "", model_store.list_converted(folders)
    if address.is_url(name):
        servers = [each for each in allowed_servers(folders) if not each.startswith("dicom:")]
        permitted = address.require_permitted(name, servers)
        if not choice.served_model:
            raise ModelError(
                f"A server needs {choice.flag('served_model')}.",
                remedy="Give the id that it serves.",
            )
        forwarding.require_local_id(choice.served_model)
        return Server(permitted, choice.served_model)
    if name in converted:
        return open_artifact(converted[name])
    if model_store.has_weights(folders, name):
        if isinstance(choice, ModelChoice):
            found = model_store.find_weights(folders, name, choice.adapter, choice.max_pixels)
            return replace(found, general=bool(choice.general))
        return model_store.find_weights(folders, name)
    subject = f"The judge {name}" if isinstance(choice, JudgeChoice) else name
    raise ModelError(
        f"{subject} is not a converted model, a weights folder or a URL.",
        remedy=f"Fetch it, or run `overread convert`, first. Models here: {join_names(converted)}.",
    )


def declaration_of(
    choice: SourceChoice, locked: ServedModelInfo | ServedJudgeInfo | None
) -> Declaration:
    """Return what a server must keep declaring. `locked` is what a resumed run recorded of it."""
    flag, ignoring = choice.flag("ignore_fingerprint"), bool(choice.ignore_fingerprint)
    if ignoring and locked and not locked.choice.ignore_fingerprint:
        raise ModelError(
            "A run that has begun cannot start to ignore its server's fingerprint.",
            remedy=f"Leave out {flag}, or start a new audit.",
        )
    whose = "judge" if isinstance(choice, JudgeChoice) else "model"
    known = locked.declared if locked else {}
    return Declaration(known, ignore_fingerprint=ignoring, whose=whose, flag=flag)


def client_options_of(choice: SourceChoice) -> ClientOptions:
    options = ClientOptions(_api_key_in(Path(choice.api_key_file)) if choice.api_key_file else None)
    if isinstance(choice, ModelChoice):
        concurrency, timeout = choice.concurrency, choice.timeout
        return replace(
            options,
            concurrency=concurrency or options.concurrency,
            timeout=timeout or options.timeout,
        )
    return options


def allowed_servers(folders: Folders) -> list[str]:
    return list(site_settings(folders.home).allowed_servers)


def _api_key_in(path: Path) -> str:
    key = path.read_text("utf-8-sig", "replace").strip()
    if not (key and key.isascii() and key.isprintable()):
        raise OverreadError(f"{path} is not an API key.", remedy="Put the key alone in that file.")
    return key


def allow_later_connection(folders: Folders, choice: SourceChoice) -> None:
    """Keep a choice's server reachable once egress is shut, if the site still permits it."""
    with suppress(OverreadError):
        source = resolve_model(folders, choice)
        if isinstance(source, Server) and source.address.scheme != "unix":
            where = source.address
            egress.allow_connection(where.host, where.port, ClientOptions().timeout)
