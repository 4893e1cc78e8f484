"""The reserve is an empty file that holds room on the disk, so that an erasure can always start."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from overread.core.disk import SPARE_BYTES, free_bytes

RESERVE = "reserve"

_ENOUGH_FOR_STEPS = 4 * 2**20
_GRAIN = 2**18


def size(database: Path) -> int:
    """Return the size of the reserve beside this database file."""
    try:
        return database.with_name(RESERVE).stat().st_size
    except FileNotFoundError:
        return 0


def keep(database: Path, growth: int) -> None:
    """Grow the reserve to suit a vault that is about to grow, if the disk has room for both."""
    spare = free_bytes(database.parent) - 2 * (growth + SPARE_BYTES)
    _grow(database, size(database) + spare, growth)


@contextmanager
def spent(database: Path) -> Iterator[None]:
    """Give the reserve's room to the block, and take it back afterwards."""
    if held := size(database):
        database.with_name(RESERVE).unlink(missing_ok=True)
    try:
        yield
    finally:
        _grow(database, held)


def _grow(database: Path, most: int, growth: int = 0) -> None:
    with suppress(OSError):  # the vault works without a reserve
        vault, held = database.stat().st_size + growth, size(database)
        # One hundredth of the vault is for the list of what an erasure is to delete.
        wanted = min(vault + SPARE_BYTES + 3 * _GRAIN, _ENOUGH_FOR_STEPS) + vault // 100
        if (target := min(wanted, most, held + free_bytes(database.parent))) >= held + _GRAIN:
            handle = os.open(database.with_name(RESERVE), os.O_WRONLY | os.O_CREAT, 0o600)
            try:
                os.posix_fallocate(handle, 0, target)
            finally:
                os.close(handle)
