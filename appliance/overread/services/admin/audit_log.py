"""This module reads the audit log, exports it, and verifies its chain."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from overread.core.errors import CheckFailed
from overread.core.files import atomic_file
from overread.core.records import SparseRecord
from overread.vault.audit_log import Head, LogEntry, broken_at, verify_entries
from overread.vault.store import Vault

_LONGEST_LINE = 2**20


class VerifiedLog(SparseRecord):
    """An audit log whose chain of hashes is unbroken.

    Attributes:
        head: The hash of the last entry.
        clock_set_back_at: The number of each entry whose time is before that of the previous one.
        entries: The entries themselves. They are absent for a log that is in a file.
    """

    length: int
    head: str
    clock_set_back_at: list[int]
    entries: Sequence[LogEntry] = ()


def view_entries(vault: Vault) -> list[LogEntry]:
    """Return the entries without verifying them, so that a broken log can be read too."""
    vault.log.record("log.view")
    return list(vault.log.entries())


def check(entries: Sequence[LogEntry], anchor: str | None = None) -> VerifiedLog:
    """Verify the entries. `anchor` is a head, from a report or a backup, that they must include."""
    return _verify(lambda: entries, anchor)


def read(vault: Vault, anchor: str | None = None) -> VerifiedLog:
    """Return the verified log, with its entries."""
    entries = view_entries(vault)
    return check(entries, anchor).replace(entries=entries)


def export(vault: Vault, out: Path, anchor: str | None = None) -> VerifiedLog:
    """Write the log as JSON Lines, and verify what was written. A broken one is written too."""
    with atomic_file(out) as draft, draft.open("w") as stream:
        vault.log.record("log.export")
        stream.writelines(f"{json.dumps(dict(entry))}\n" for entry in vault.log.entries())
    return check_exported(out, anchor)


def check_exported(path: Path, anchor: str | None = None) -> VerifiedLog:
    """Verify a log that `export` wrote. It needs no vault."""

    def entries() -> Iterator[LogEntry]:
        with path.open("rb") as stream:
            for number, line in enumerate(iter(lambda: stream.readline(_LONGEST_LINE), b""), 1):
                try:
                    entry = LogEntry.model_validate(json.loads(line, parse_constant=int))
                except (ValueError, RecursionError):
                    raise broken_at(number) from None
                yield entry

    return _verify(entries, anchor)


def _verify(entries: Callable[[], Iterable[LogEntry]], anchor: str | None) -> VerifiedLog:
    if (head := verify_entries(entries())) == Head():
        raise CheckFailed("The audit log is empty.", remedy="Export it again.")
    if anchor is not None and all(e.hash != anchor.strip().lower() for e in entries()):
        raise CheckFailed(
            "The audit log does not pass through that head: it has been rewritten or cut, or it "
            "is another vault's or an older backup's.",
            remedy="Check that the hash was copied whole. If so, keep the log as evidence.",
        )
    setbacks = [b.number for a, b in pairwise(entries()) if b.time < a.time]
    return VerifiedLog(length=head.length, head=head.hash, clock_set_back_at=setbacks)
