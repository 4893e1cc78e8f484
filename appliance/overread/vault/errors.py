"""This module gives each of SQLCipher's errors its true cause and a remedy."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlcipher3

from overread.core.disk import SPARE_BYTES, DiskError, free_bytes, why_unwritable
from overread.core.errors import OverreadError, VaultError
from overread.vault.reserve import RESERVE
from overread.vault.schema import ERASED_FROM


class Damaged(VaultError):
    """A page does not decrypt: the file has changed, or the key is not its key."""

    def __init__(self) -> None:
        super().__init__(
            "The vault is damaged, or does not belong with its keys.json.",
            remedy="Keep the site folder as it is, and bring a backup into a new one with "
            "`overread vault restore`.",
        )


class InUse(VaultError):
    def __init__(self) -> None:
        super().__init__(
            "Another command has the vault open, and this one needs it to itself.",
            remedy="Let audits and ingests end, close `listen` and the terminal UI, and retry.",
        )


class DiskFull(DiskError):
    """The disk has no room for what was to be stored in the vault."""


@contextmanager
def as_vault_errors(path: Path) -> Iterator[None]:
    """Explain an error of the database, whose file at `path` is the one that is written to."""
    try:
        yield
    except sqlcipher3.OperationalError as error:
        raise _explain(error, path) from error
    except sqlcipher3.DatabaseError as error:
        if str(error) == ERASED_FROM:
            raise erased_from("That run") from None
        if type(error) is not sqlcipher3.DatabaseError:
            raise  # a broken constraint is our bug, not a damaged file
        raise Damaged from error


def _explain(error: Exception, path: Path) -> OverreadError:
    said = str(error)
    # A copy reports damage so. JSON is only malformed where a page of it has been zeroed.
    if said in ("database disk image is malformed", "malformed JSON"):
        return Damaged()
    if said == "database is locked":
        return VaultError(
            "Another command has been writing to the vault for a minute. What was stored is safe.",
            remedy="Wait for it, or stop it if it is stuck, then retry.",
        )
    if refusal := why_unwritable(path.parent, path, Path(f"{path}-wal"), Path(f"{path}-shm")):
        return DiskError(
            f"{refusal.cause} Every command writes to the vault's log, even one that only reads.",
            remedy=refusal.remedy,
        )
    if said == "database or disk is full" or free_bytes(path.parent) < SPARE_BYTES:
        return disk_full(path.parent)
    return VaultError(
        f"The vault could not be used: {said}. What was stored is safe.",
        remedy="Look for disk errors in the kernel's log, and check any quota or limit on files.",
    )


def disk_full(folder: Path) -> DiskFull:
    remedy = "Make room, and run the command again."
    if (folder / RESERVE).exists():
        remedy += (
            " If a cohort is no longer needed, `overread vault erase --cohort NAME` works even on "
            "a full disk."
        )
    return DiskFull(
        f"The disk that holds {folder} is full. What was stored is safe.", remedy=remedy
    )


def erased_from(run: str) -> VaultError:
    return VaultError(
        f"{run} covered images that have since been erased, so it cannot be taken further.",
        remedy="Start a new run. It reuses every stored reply that still applies.",
    )
