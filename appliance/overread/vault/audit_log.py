"""The audit log: each entry's hash covers the one before. It holds ids and hashes only.

Whatever is done is logged here first, so this is also where a user's roles are checked.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from sqlite_utils import Database

from overread.core.clock import now
from overread.core.errors import CheckFailed
from overread.core.hashing import canonical, digest
from overread.vault.database import Encrypted
from overread.vault.keys import RECOVERY, Unlocked
from overread.vault.roles import RECOVERY_ROLE, allows, refusal

_BEFORE_THE_FIRST = "0" * 64


@dataclass(frozen=True, slots=True)
class Head:
    """Whoever holds the key can rewrite a chain, so signed reports keep this as an anchor."""

    length: int = 0
    hash: str = _BEFORE_THE_FIRST


class AuditLog:
    """The log, as the holder of `slot` writes to it."""

    def __init__(self, store: Encrypted, slot: Unlocked) -> None:
        self._store = store
        self.slot = slot

    def roles(self) -> tuple[str, ...]:
        """Read afresh each time, so that a change reaches a vault that is already open."""
        if self.slot.name == RECOVERY:
            return (RECOVERY_ROLE,)
        row = self._store.row(
            "SELECT roles FROM users WHERE slot_public_key = ?", self.slot.public_key
        )
        return tuple(json.loads(row["roles"])) if row else ()

    def require(self, action: str) -> None:
        """Raise `Refused`, and log that, unless the user's roles allow the action."""
        if not allows(held := self.roles(), action):
            self._store.afterwards(lambda: self.note("access.refuse", wanted=action))
            raise refusal(self.slot.name, held, action)

    @contextmanager
    def change(self, action: str, **detail: object) -> Iterator[Database]:
        """A transaction that commits together with its entry."""
        with self._store.transaction() as db:
            self.require(action)
            yield db
            self.note(action, **detail)

    def record(self, action: str, **detail: object) -> None:
        """Log something that changes nothing, such as a view."""
        with self.change(action, **detail):
            pass

    def note(self, action: str, **detail: object) -> None:
        """Log an event that needs no role, or whose role has been checked."""
        with self._store.transaction() as db:
            head = self.head()
            entry = {
                "number": head.length + 1,
                "time": now(),
                "user": self.slot.name,
                "action": action,
                "detail": canonical(detail),
            }
            db.execute(
                "INSERT INTO audit VALUES (:number, :time, :user, :action, :detail, :hash)",
                {**entry, "hash": _link(head, entry)},
            )

    def head(self) -> Head:
        """As the last entry states it."""
        last = self._store.row("SELECT number, hash FROM audit ORDER BY number DESC LIMIT 1")
        return Head(last["number"], last["hash"]) if last else Head()

    def latest(self, *actions: str) -> dict[str, Any] | None:
        """The number and time of the last entry with one of these actions."""
        return self._store.row(
            "SELECT number, time FROM audit WHERE action IN (SELECT value FROM json_each(?)) "
            "ORDER BY number DESC LIMIT 1",
            json.dumps(actions),
        )

    def happened(self, *actions: str, since: str) -> bool:
        """Whether any of the actions has come after the last of another, or with none before."""
        return self.latest(*actions, since) != self.latest(since)

    def run_in_progress(self) -> str | None:
        """The run that was started or resumed last, unless it has finished or been stopped."""
        row = self._store.row(
            "SELECT action, detail ->> 'run' AS run FROM audit WHERE action LIKE 'run.%' "
            "ORDER BY number DESC LIMIT 1"
        )
        return row["run"] if row and row["action"] in ("run.start", "run.resume") else None

    def entries(self) -> Iterator[dict[str, Any]]:
        for entry in self._stored():
            yield {**entry, "detail": json.loads(entry["detail"])}

    def verify(self) -> Head:
        """Return the head of an unbroken chain, or raise `CheckFailed`."""
        return _verified(self._stored())

    def _stored(self) -> Iterator[dict[str, Any]]:
        return self._store.rows("SELECT * FROM audit ORDER BY number")


def verify_entries(entries: Iterable[Mapping[str, Any]]) -> Head:
    """Check entries in the form that `AuditLog.entries` gives. It needs no vault."""
    return _verified({**entry, "detail": canonical(entry.get("detail"))} for entry in entries)


def _verified(entries: Iterable[dict[str, Any]]) -> Head:
    head = Head()
    for entry in entries:
        stated = entry.pop("hash", "")
        if entry.get("number") != head.length + 1 or stated != _link(head, entry):
            raise CheckFailed(
                f"The audit log is broken at entry {head.length + 1}.",
                remedy="Keep it as evidence, and compare it with a backup's or an earlier export.",
            )
        head = Head(entry["number"], stated)
    return head


def _link(previous: Head, entry: Mapping[str, object]) -> str:
    return digest([previous.hash, entry])
