"""Records which model a server says that it runs, and detects a change."""

import threading
from collections.abc import Mapping
from typing import Any

from overread.core.errors import ModelError

_LONGEST = 500


class ModelChanged(ModelError):
    """A server declares a different model from the one that it first declared."""


class Declaration:
    """The `model` and `system_fingerprint` of a server's responses, which must stay the same.

    A response that leaves a field out says nothing about it. `flag` is the option that a user
    gives to ignore the fingerprint.
    """

    def __init__(
        self,
        known: Mapping[str, str] | None = None,
        *,
        ignore_fingerprint: bool = False,
        whose: str = "model",
        flag: str = "--ignore-fingerprint",
    ) -> None:
        self.known = dict(known or {})
        self._fields = ("model",) if ignore_fingerprint else ("model", "system_fingerprint")
        self._whose, self._flag = whose, flag
        self._changed: str | None = None
        self._lock = threading.Lock()

    def check(self, response: Any) -> None:
        """Raise `ModelChanged` for a response from another model, and for every one after it."""
        stated = response if isinstance(response, dict) else {}
        with self._lock:
            for field in self._fields:
                if (value := stated.get(field)) not in (None, ""):
                    text = str(value)[:_LONGEST].encode(errors="replace").decode()
                    if self.known.setdefault(field, text) != text:
                        self._changed = self._changed or field
        if self._changed:
            raise self._error(self._changed)

    def _error(self, field: str) -> ModelChanged:
        """Return the error. It omits the new value, since a server's text could hold a prompt."""
        remedy = (
            "No reply from the other model was stored. Serve the first model again and use "
            "--resume, or start a new audit."
        )
        if field == "system_fingerprint":
            remedy += (
                " If one model's fingerprint varies, as it may behind a load balancer, give the "
                f"URL of one replica, or start a new audit with {self._flag}."
            )
        return ModelChanged(
            f"The {self._whose} on the server has changed: its responses declare another "
            f"`{field}` than they first did.",
            remedy=remedy,
        )
