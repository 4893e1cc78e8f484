"""The audit log is a hash chain of all that was done. It holds ids and hashes only.

Every action is logged here, so this is also where a user's roles are checked.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

from pydantic import StrictInt
from sqlite_utils import Database

from overread.core.clock import now
from overread.core.errors import CheckFailed
from overread.core.hashing import canonical, digest
from overread.core.log_anchor import LogAnchor
from overread.core.records import Record
from overread.vault.database import Encrypted
from overread.vault.keys import RECOVERY, Unlocked
from overread.vault.roles import RECOVERY_ROLE, allows, refusal

_BEFORE_THE_FIRST = "0" * 64


@dataclass(frozen=True, slots=True)
class Head:
    """The end of the chain: its length, and the hash of its last entry."""

    length: int = 0
    hash: str = _BEFORE_THE_FIRST

    def as_anchor(self) -> LogAnchor:
        return LogAnchor(length=self.length, head=self.hash)


class LogEntry(Record):
    """An entry records who did what, and when. Each action has its own keys in `detail`."""

    number: StrictInt
    time: str
    user: str
    action: str
    detail: dict[str, Any]
    hash: str


class _StoredEntry(NamedTuple):
    """An entry as it is stored and hashed, with its detail as canonical JSON."""

    number: int
    time: str
    user: str
    action: str
    detail: str
    hash: str = ""

    def hash_after(self, previous: Head) -> str:
        """Return the hash that chains this entry to the one before."""
        content = self._asdict()
        del content["hash"]
        return digest([previous.hash, content])

    def as_entry(self) -> LogEntry:
        # It is not validated, so that a log that was tampered with can still be exported.
        return LogEntry.model_construct(**{**self._asdict(), "detail": json.loads(self.detail)})


class AuditLog:
    """The audit log, as it is written by the user who opened `slot`."""

    def __init__(self, store: Encrypted, slot: Unlocked) -> None:
        self._store = store
        self.slot = slot

    def roles(self) -> tuple[str, ...]:
        """Return the user's roles, read afresh so that a change reaches a vault that is open."""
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
        """Open a transaction that commits together with its log entry."""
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
            entry = _StoredEntry(head.length + 1, now(), self.slot.name, action, canonical(detail))
            db.execute(
                "INSERT INTO audit VALUES (:number, :time, :user, :action, :detail, :hash)",
                entry._replace(hash=entry.hash_after(head))._asdict(),
            )

    def head(self) -> Head:
        """Return the head that the last entry states, without verifying the chain."""
        last = self._store.row("SELECT number, hash FROM audit ORDER BY number DESC LIMIT 1")
        return Head(last["number"], last["hash"]) if last else Head()

    def latest(self, *actions: str) -> LogEntry | None:
        """Return the last entry with one of these actions, if there is one."""
        row = self._store.row(
            "SELECT * FROM audit WHERE action IN (SELECT value FROM json_each(?)) "
            "ORDER BY number DESC LIMIT 1",
            json.dumps(actions),
        )
        return _StoredEntry(**row).as_entry() if row else None

    def happened(self, *actions: str, since: str) -> bool:
        """Return whether any of `actions` was logged with no `since` action after it."""
        return self.latest(*actions, since) != self.latest(since)

    def days_since(self, action: str) -> list[str]:
        """Return each day with an entry, in the log's order, from the last such action if any."""
        rows = self._store.rows(
            "SELECT substr(time, 1, 10) AS day FROM audit WHERE number >= "
            "(SELECT coalesce(max(number), 0) FROM audit WHERE action = ?) ORDER BY number",
            action,
        )
        return [day for day, _ in groupby(row["day"] for row in rows)]

    def run_in_progress(self) -> str | None:
        """Return the run that was started or resumed last, unless it has finished or stopped."""
        row = self._store.row(
            "SELECT action, detail ->> 'run' AS run FROM audit WHERE action LIKE 'run.%' "
            "ORDER BY number DESC LIMIT 1"
        )
        return row["run"] if row and row["action"] in ("run.start", "run.resume") else None

    def entries(self) -> Iterator[LogEntry]:
        return (entry.as_entry() for entry in self._stored())

    def verify(self) -> Head:
        """Return the head of an unbroken chain, or raise `CheckFailed`."""
        return _verify_chain(self._stored())

    def _stored(self) -> Iterator[_StoredEntry]:
        rows = self._store.rows("SELECT * FROM audit ORDER BY number")
        return (_StoredEntry(**row) for row in rows)


def verify_entries(entries: Iterable[LogEntry]) -> Head:
    """Return the head of an unbroken chain, or raise `CheckFailed`. It needs no vault."""
    return _verify_chain(
        _StoredEntry(e.number, e.time, e.user, e.action, canonical(e.detail), e.hash)
        for e in entries
    )


def broken_at(number: int) -> CheckFailed:
    return CheckFailed(
        f"The audit log is broken at entry {number}.",
        remedy="Keep it as evidence, and compare it with a backup's or an earlier export.",
    )


def _verify_chain(entries: Iterable[_StoredEntry]) -> Head:
    head = Head()
    for entry in entries:
        if entry.number != head.length + 1 or entry.hash != entry.hash_after(head):
            raise broken_at(head.length + 1)
        head = Head(entry.number, entry.hash)
    return head
