"""Finds what a model's name stands for. The audited model and the judge are both found here."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from overread.core.choices import JudgeChoice, ModelChoice, SourceChoice
from overread.core.errors import ModelError, OverreadError, join_names
from overread.services.folders import Folders
from overread.services.models import model_store
from overread_models.artifact import Artifact, open_artifact
from overread_models.server import address
from overread_models.server.declaration import Declaration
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
        permitted = address.require_permitted(name, allowed_servers(folders))
        if not choice.served_model:
            raise ModelError(
                f"A server needs {choice.flag('served_model')}.",
                remedy="Give the id that it serves.",
            )
        return Server(permitted, choice.served_model)
    if name in converted:
        return open_artifact(converted[name])
    if model_store.has_weights(folders, name):
        if isinstance(choice, ModelChoice):
            return model_store.find_weights(folders, name, choice.adapter, choice.max_pixels)
        return model_store.find_weights(folders, name)
    subject = f"The judge {name}" if isinstance(choice, JudgeChoice) else name
    raise ModelError(
        f"{subject} is not a converted model, a weights folder or a URL.",
        remedy=f"Fetch it, or run `overread convert`, first. Models here: {join_names(converted)}.",
    )


def declaration_of(choice: SourceChoice, locked: Mapping[str, Any]) -> Declaration:
    """Return what a server is held to. `locked` describes it in the run that is resumed, if any."""
    flag, ignoring = choice.flag("ignore_fingerprint"), bool(choice.ignore_fingerprint)
    if ignoring and locked and not locked["choice"].get("ignore_fingerprint"):
        raise ModelError(
            "A run that has begun cannot start to ignore its server's fingerprint.",
            remedy=f"Leave out {flag}, or start a new audit.",
        )
    whose = "judge" if isinstance(choice, JudgeChoice) else "model"
    known = locked.get("declared", {})
    return Declaration(known, ignore_fingerprint=ignoring, whose=whose, flag=flag)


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
