"""This module keeps a way back from an ingest or a pull that fills the disk."""

from collections.abc import Iterator
from contextlib import contextmanager

from overread.vault import rotation
from overread.vault.errors import DiskFull
from overread.vault.store import Vault


@contextmanager
def undoable(vault: Vault, cohort: str) -> Iterator[None]:
    """See that the vault can give back the room that the block takes, and say how if it is full."""
    rotation.make_shrinkable(vault.database)
    try:
        yield
    except DiskFull as error:
        if not vault.cohorts.ingesting(cohort):
            raise
        raise DiskFull(
            error.cause,
            remedy="Make room, and run the command again. Or undo it, even on a full disk, with "
            f"`overread vault erase --cohort {cohort} --unfinished`.",
        ) from error
