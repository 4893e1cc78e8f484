"""Looking after the vault: what is due, its keys and its backups."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from overread.vault import backup, erasure, rotation, store
from overread.vault.keys import RECOVERY
from overread.vault.store import Vault


def check(vault: Vault) -> dict[str, Any]:
    """Read every page and the whole log, and say what is due."""
    vault.require("vault.check")
    vault.check()
    head, due = vault.log.verify(), []
    times = {
        name: entry["time"] if (entry := vault.log.latest(action)) else None
        for name, action in (("backed_up", "vault.backup"), ("rotated", "keys.rotate"))
    }
    if not times["backed_up"]:
        due.append("There is no backup yet. Run `overread vault backup`.")
    elif vault.log.happened(*erasure.ACTIONS, since="vault.backup"):
        due.append("Every backup still holds what was last erased. Make one, and destroy the rest.")
    if vault.log.happened(*erasure.ACTIONS, since="keys.rotate"):
        due.append("An erasure was cut off before its last step. Run `overread vault rotate`.")
    elif rotation.is_due(vault.log):
        due.append("A withdrawn secret still fits the data key. Run `overread vault rotate`.")
    vault.log.record("vault.check")
    return {
        "bytes": vault.database.path.stat().st_size,
        "audit_log": {"length": head.length, "head": head.hash},
        **times,
        "due": due,
    }


def rotate(vault: Vault) -> None:
    """Replace the data key. Every passphrase, and the recovery key, still work."""
    vault.rotate()


def replace_recovery_key(vault: Vault) -> str:
    return vault.users.replace_recovery_key()


def back_up(vault: Vault, out: Path) -> dict[str, Any]:
    return backup.write(vault, out.resolve())


def restore(
    folder: Path, home: Path, user: str | None, secret: Callable[[], str], *, recovery: bool = False
) -> dict[str, Any]:
    """Make a backup the vault of `home`, which must have none, and return its manifest."""
    store.ensure_absent(home)
    ring = backup.ring_of(folder)
    slot, manifest = backup.unlock(
        folder, ring, RECOVERY if recovery else ring.user(user), secret()
    )
    backup.restore(folder, slot, manifest, home)
    return manifest


@contextmanager
def spare_site() -> Iterator[Path]:
    """A folder to rehearse a restore in. All that goes into it is encrypted."""
    with tempfile.TemporaryDirectory(prefix="overread-") as folder:
        yield Path(folder)
