"""Refuses a model that its server passes on to another host, as far as the server admits to it.

A signed-in Ollama on this machine sends the requests for some models to its maker's cloud.
"""

import re
from typing import Any

from overread.core.errors import ModelError

_CLOUD_ID = re.compile(r"(?i)[-:]\s*cloud\s*(?::[^:/]*)?$")
_LONGEST_ID = 500


class Forwarded(ModelError):
    """A server would send the requests for a model to another host."""

    def __init__(self, sign: str) -> None:
        super().__init__(
            f"This model is refused, since {sign}. Patients' data would leave this machine.",
            remedy="Serve a model whose weights are on the server itself, under an id whose name "
            "and tag do not end in -cloud or :cloud. Start Ollama with OLLAMA_NO_CLOUD=1.",
        )


def require_local_id(served_model: str) -> None:
    if _CLOUD_ID.search(served_model[-_LONGEST_ID:]):
        raise Forwarded("its id is of the kind that Ollama forwards to the cloud")


def require_not_remote(about: Any) -> None:
    """Raise if a response, or a server's description of a model, says that it runs elsewhere."""
    if isinstance(about, dict):
        for field in ("remote_host", "remote_model"):
            if about.get(field):
                raise Forwarded(f"its server gives a `{field}` for it, and so forwards requests")
        if isinstance(declared := about.get("model"), str):
            require_local_id(declared)
