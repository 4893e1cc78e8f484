"""Asks Ollama's own API what its OpenAI-compatible one leaves out."""

import re
from collections.abc import Iterator
from typing import Any

from overread_models.server.forwarding import require_not_remote
from overread_models.server.transport import Transport

FINGERPRINT = "fp_ollama"
_NO_PENALTY = re.compile(r"(?m)^repeat_penalty +1(?:\.0*)?$")


def description(transport: Transport, served_model: str, *, is_sure: bool) -> dict[str, Any] | None:
    """Return what Ollama says of a model, or raise if it forwards it. Other servers give None.

    Unless it `is_sure` that the server is Ollama, it goes on only if there is a list of models.
    """
    found = None
    match transport.look_up("/api/tags"):
        case {"models": list(models)}:
            is_sure = True
            for each in models:
                if isinstance(each, dict) and _in_full(each.get("name")) == _in_full(served_model):
                    require_not_remote(found := each)
    shown = transport.look_up("/api/show", {"model": served_model}) if is_sure else None
    if isinstance(shown, dict) and shown.keys() & {"details", "remote_host", "remote_model"}:
        require_not_remote(found := shown)
    return found


def cautions(described: dict[str, Any] | None) -> Iterator[str]:
    if described is None:
        yield (
            "The server is Ollama, and its /api/show could not be reached. So nothing shows that "
            "it does not forward this model to another host."
        )
    if not _NO_PENALTY.search(str((described or {}).get("parameters"))):
        yield (
            "Ollama takes no repetition penalty from a request, so its own may change replies. "
            "`PARAMETER repeat_penalty 1` in the model's Modelfile turns that off."
        )


def _in_full(name: object) -> str:
    text = str(name).strip().lower()
    return text if ":" in text.rpartition("/")[2] else f"{text}:latest"
