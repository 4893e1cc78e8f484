"""This module replaces the data key, by copying the vault under a new one."""

import secrets
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from overread.core.disk import SPARE_BYTES, DiskError, free_bytes, require_room
from overread.core.files import put_in_place
from overread.vault import reserve
from overread.vault.audit_log import AuditLog
from overread.vault.database import PAGE, Encrypted
from overread.vault.errors import InUse
from overread.vault.users import KEYS, Users, keep_ring

_LOG_BYTES = 2**17
"""The most that the write-ahead log and its index take while the vault is copied."""

_WITHDRAWALS = ("user.remove", "user.reset", "user.recover", "keys.recovery")


def rotate(store: Encrypted, log: AuditLog) -> None:
    """Replace the data key.

    The old key fits until the copy is renamed into place, and the new key from then on.
    """
    log.require("keys.rotate")
    users, data_key = Users(store, log), secrets.token_bytes(32)
    with store.alone(), reserve.spent(store.path):
        before = users.ring()  # not keys.json's, where someone may have added a slot
        after = before.with_data_key(data_key)
        with _replacing(store, data_key) as copy:
            with AuditLog(copy, log.slot).change("keys.rotate") as db:
                keep_ring(db, after)
            copy.check()
            copy.settle()
            before.merged_with(after).write(store.path.with_name(KEYS))
        users.publish()


def make_shrinkable(store: Encrypted) -> None:
    """Copy a vault of the first release into a file that can shrink, if that can be done now.

    Once the vault has filled the disk there is no room for the copy, and so no way to get any.
    """
    if store.can_shrink() or shortfall(store):
        return
    with (
        suppress(InUse, DiskError),
        store.alone(at_once=True),
        reserve.spent(store.path),
        _replacing(store, store.data_key) as copy,
    ):
        copy.check()
        copy.settle()


@contextmanager
def _replacing(store: Encrypted, data_key: bytes) -> Iterator[Encrypted]:
    """Yield a copy, which the block must settle. It replaces the vault if the block succeeds."""
    discard_draft(store.path)
    store.shrink()
    store.settle()
    require_room(store.path.parent, store.used_bytes(), "a copy of the vault")
    try:
        with closing(store.copy(_draft(store.path), data_key)) as copy:
            yield copy
        store.settle()
        put_in_place(copy.path, store.path)
        store.data_key = data_key
    finally:
        discard_draft(store.path)
    store.migrate()


def shortfall(store: Encrypted, *, freed: int = 0, added: int = 0) -> int:
    """Return how many more bytes the disk needs for a rotation, or 0.

    Before it, an erasure will free at least `freed` bytes of pages, and add at most `added`.
    """
    home, left = store.path.parent, store.used_bytes() - freed
    on_disk = sum(each.stat().st_size for each in home.glob(f"{store.path.name}*"))
    afterwards = left if store.can_shrink() else store.pragma("page_count") * PAGE + added
    room = free_bytes(home) + reserve.size(store.path) + on_disk - afterwards
    return max(left + SPARE_BYTES + _LOG_BYTES - room, 0)


def is_due(log: AuditLog) -> bool:
    """Return whether a withdrawn secret would still open the vault, with an old `keys.json`."""
    return log.happened(*_WITHDRAWALS, since="keys.rotate")


def discard_draft(database: Path) -> None:
    for stale in database.parent.glob(f"{_draft(database).name}*"):
        stale.unlink(missing_ok=True)


def _draft(database: Path) -> Path:
    return database.with_name(f".{database.name}-rotated")
