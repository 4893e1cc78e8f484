"""This module checks the vault, replaces its keys, backs it up and restores it."""

from collections.abc import Callable
from pathlib import Path

from overread.core.disk import megabytes
from overread.core.log_anchor import LogAnchor
from overread.core.records import Record
from overread.services.admin import retention
from overread.services.admin.retention import RetentionStatus
from overread.services.cohorts.reports.keys import keeps_accessions
from overread.vault import backup, erasure, rotation, store
from overread.vault.backup import BackupManifest
from overread.vault.keys import RECOVERY
from overread.vault.store import Vault


class VaultStatus(Record):
    """The state of a vault that has passed its check.

    Attributes:
        backed_up: The time of the last backup, if there was one.
        rotated: The time when the data key was last replaced, if it ever was.
        retention: The retention period, if one is set.
        due: The maintenance that an admin should do, as sentences.
    """

    bytes: int
    audit_log: LogAnchor
    backed_up: str | None
    rotated: str | None
    retention: RetentionStatus | None
    due: list[str]


def check(vault: Vault) -> VaultStatus:
    """Read every page and the whole log, and return what maintenance is due."""
    vault.require("vault.check")
    vault.check()
    head, due = vault.log.verify(), []
    last_backup, last_rotation = vault.log.latest("vault.backup"), vault.log.latest("keys.rotate")
    if not last_backup:
        due.append("There is no backup yet. Run `overread vault backup`.")
    elif vault.log.happened(*erasure.ACTIONS, since="vault.backup"):
        due.append("Every backup still holds what was last erased. Make one, and destroy the rest.")
    if vault.erasures.awaits_rotation():
        due.append(
            "An erasure was cut off, or lacked room, before its last step. "
            "Run `overread vault rotate`."
        )
    elif rotation.is_due(vault.log):
        due.append("A withdrawn secret still fits the data key. Run `overread vault rotate`.")
    if _has_unwanted_numbers(vault):
        due.append(
            "The vault still holds accession numbers, which settings.toml says not to keep. "
            "`overread vault rotate` deletes them."
        )
    if lacking := rotation.shortfall(vault.database):
        due.append(
            f"The disk lacks {megabytes(lacking)} for the copy of the vault that a rotation or an "
            "erasure makes. Make that room."
        )
    if kept := retention.status(vault):
        due += kept.due()
    vault.log.record("vault.check")
    return VaultStatus(
        bytes=vault.database.path.stat().st_size,
        audit_log=head.as_anchor(),
        backed_up=last_backup.time if last_backup else None,
        rotated=last_rotation.time if last_rotation else None,
        retention=kept,
        due=due,
    )


def rotate(vault: Vault) -> None:
    """Replace the data key. Every passphrase, and the recovery key, still work.

    Accession numbers go with the old key, if the site has turned them off since they were stored.
    """
    if _has_unwanted_numbers(vault):
        with vault.log.change("erase.accessions", numbers=vault.accessions.count()):
            vault.accessions.forget()
    vault.rotate()


def _has_unwanted_numbers(vault: Vault) -> bool:
    return not keeps_accessions(vault) and bool(vault.accessions.count())


def replace_recovery_key(vault: Vault) -> str:
    return vault.users.replace_recovery_key()


def back_up(vault: Vault, out: Path) -> BackupManifest:
    return backup.write(vault, out.resolve())


def restore(
    folder: Path, home: Path, user: str | None, secret: Callable[[], str], *, recovery: bool = False
) -> BackupManifest:
    """Make a backup the vault of `home`, which must have none, and return its manifest."""
    store.ensure_absent(home)
    ring = backup.read_key_ring(folder)
    slot, manifest = backup.unlock(
        folder, ring, RECOVERY if recovery else ring.user(user), secret()
    )
    backup.restore(folder, slot, manifest, home)
    return manifest
