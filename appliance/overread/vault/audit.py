"""The audit log: each entry's hash covers the one before. It holds ids and hashes only."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from sqlite_utils import Database

from overread.core.clock import now
from overread.core.errors import CheckFailed
from overread.core.hashing import canonical, digest
from overread.vault.database import Encrypted

_BEFORE_THE_FIRST = "0" * 64


@dataclass(frozen=True, slots=True)
class Head:
    """Whoever holds the key can rewrite a chain, so signed reports keep this as an anchor."""

    length: int = 0
    hash: str = _BEFORE_THE_FIRST


class AuditLog:
    def __init__(self, store: Encrypted, user: str) -> None:
        self._store = store
        self._user = user

    @contextmanager
    def change(self, action: str, **detail: object) -> Iterator[Database]:
        """A transaction that commits together with its entry."""
        with self._store.transaction() as db:
            yield db
            last = self._store.row("SELECT number, hash FROM audit ORDER BY number DESC LIMIT 1")
            head = Head(last["number"], last["hash"]) if last else Head()
            entry = {
                "number": head.length + 1,
                "time": now(),
                "user": self._user,
                "action": action,
                "detail": canonical(detail),
            }
            db.table("audit").insert({**entry, "hash": _link(head, entry)})

    def record(self, action: str, **detail: object) -> None:
        """Log something that changes nothing, such as a view."""
        with self.change(action, **detail):
            pass

    def entries(self) -> Iterator[dict[str, Any]]:
        for entry in self._store.rows("SELECT * FROM audit ORDER BY number"):
            yield {**entry, "detail": json.loads(entry["detail"])}

    def verify(self) -> Head:
        """Return the head of an unbroken chain, or raise `CheckFailed`."""
        head = Head()
        for entry in self._store.rows("SELECT * FROM audit ORDER BY number"):
            stated = entry.pop("hash")
            if entry["number"] != head.length + 1 or stated != _link(head, entry):
                raise CheckFailed(
                    f"The audit log is broken at entry {head.length + 1}.",
                    remedy="Keep this vault as evidence, and restore one from a backup.",
                )
            head = Head(entry["number"], stated)
        return head


def _link(previous: Head, entry: Mapping[str, object]) -> str:
    return digest([previous.hash, entry])
