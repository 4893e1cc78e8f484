"""Reading the audit log, exporting it, and verifying its chain."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from overread.core.errors import CheckFailed
from overread.core.files import atomic_file
from overread.vault.audit_log import Head, verify_entries
from overread.vault.store import Vault

_LONGEST_LINE = 2**20


def entries_of(vault: Vault) -> list[dict[str, Any]]:
    """As they are stored, so that a broken log can be read too."""
    vault.log.record("log.view")
    return list(vault.log.entries())


def check(entries: Sequence[dict[str, Any]], anchor: str | None = None) -> dict[str, Any]:
    """`anchor` is a head, from a report or a backup, that the log must hold."""
    return _checked(lambda: entries, anchor)


def read(vault: Vault, anchor: str | None = None) -> dict[str, Any]:
    """The verified log, with its entries."""
    entries = entries_of(vault)
    return {**check(entries, anchor), "entries": entries}


def export(vault: Vault, out: Path, anchor: str | None = None) -> dict[str, Any]:
    """Write the log as JSON Lines, and verify what was written. A broken one is written too."""
    with atomic_file(out) as draft, draft.open("w") as stream:
        vault.log.record("log.export")
        stream.writelines(f"{json.dumps(entry)}\n" for entry in vault.log.entries())
    return check_exported(out, anchor)


def check_exported(path: Path, anchor: str | None = None) -> dict[str, Any]:
    def entries() -> Iterator[dict[str, Any]]:
        with path.open("rb") as stream:
            while line := stream.readline(_LONGEST_LINE):
                try:
                    yield dict(json.loads(line, parse_constant=int))
                except (ValueError, TypeError, RecursionError):
                    yield {}

    return _checked(entries, anchor)


def _checked(entries: Callable[[], Iterable[dict[str, Any]]], anchor: str | None) -> dict[str, Any]:
    if (head := verify_entries(entries())) == Head():
        raise CheckFailed("The audit log is empty.", remedy="Export it again.")
    if anchor is not None and all(e["hash"] != anchor.strip().lower() for e in entries()):
        raise CheckFailed(
            "The audit log does not pass through that head: it has been rewritten or cut, or it "
            "is another vault's or an older backup's.",
            remedy="Check that the hash was copied whole. If so, keep the log as evidence.",
        )
    setbacks = [b["number"] for a, b in pairwise(entries()) if str(b["time"]) < str(a["time"])]
    return {"length": head.length, "head": head.hash, "clock_set_back_at": setbacks}
