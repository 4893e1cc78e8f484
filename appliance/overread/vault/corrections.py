"""Caches runs' figures as corrected by grades, because they are slow to compute."""

from typing import NamedTuple

from overread.core.hashing import digest
from overread.vault.database import Encrypted


class CachedCorrection(NamedTuple):
    """A correction as JSON, and the `state` of the vault's reviews when it was last up to date."""

    state: str
    document: str


class Corrections:
    def __init__(self, store: Encrypted) -> None:
        self._store = store

    def state(self) -> str:
        """Return a digest that changes whenever a sample is drawn or a grade is given."""
        grades = self._store.rows(
            "SELECT exchange, reviewer, answer FROM grades WHERE answer IS NOT NULL ORDER BY 1, 2"
        )
        drawn = self._store.rows("SELECT exchange, stratum FROM review_strata ORDER BY 1, 2")
        return digest([list(grades), list(drawn)])

    def get(self, run: str) -> CachedCorrection | None:
        row = self._store.row("SELECT state, document FROM corrections WHERE run = ?", run)
        return CachedCorrection(**row) if row else None

    def keep(self, run: str, kept: CachedCorrection) -> None:
        with self._store.transaction() as db:
            db.execute("INSERT OR REPLACE INTO corrections VALUES (?, ?, ?)", [run, *kept])
