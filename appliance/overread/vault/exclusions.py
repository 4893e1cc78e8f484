"""This module remembers what each cohort left out, and why."""

from collections import Counter
from collections.abc import Iterable

from overread.vault.database import Encrypted

# These rows of `exclusions` hold the pseudonym of an image's UID or of a study, and not a file's.
_WITHDRAWN, _UNDIAGNOSTIC = "withdrawn", "undiagnostic_study"


class Exclusions:
    def __init__(self, store: Encrypted) -> None:
        self._store = store

    def record(self, cohort: str, files: Iterable[tuple[str, str | None]]) -> None:
        """Record why each file was left out, by its pseudonym. None clears an earlier reason."""
        with self._store.transaction() as db:
            for file, reason in files:
                db.execute("DELETE FROM exclusions WHERE cohort = ? AND file = ?", [cohort, file])
                if reason:
                    db.execute("INSERT INTO exclusions VALUES (?, ?, ?)", [cohort, file, reason])

    def withdraw(self, cohort: str, uids: Iterable[str]) -> None:
        """Remember the images that a rejection note lists, which may not have arrived yet."""
        self.record(cohort, ((uid, _WITHDRAWN) for uid in uids))

    def is_withdrawn(self, cohort: str, uid: str) -> bool:
        query = "SELECT 1 FROM exclusions WHERE cohort = ? AND file = ? AND reason = ?"
        return bool(self._store.row(query, cohort, uid, _WITHDRAWN))

    def note_undiagnostic(self, cohort: str, studies: Iterable[str]) -> None:
        """Remember the studies that were given with no image that can be a case."""
        self.record(cohort, ((study, _UNDIAGNOSTIC) for study in studies))

    def studies_without_a_case(self, cohort: str) -> int:
        """Return how many of the studies that `note_undiagnostic` was told of still have none."""
        [row] = self._store.rows(
            "SELECT count(*) AS n FROM exclusions WHERE cohort = ?1 AND reason = ?2 "
            "AND NOT EXISTS (SELECT 1 FROM members WHERE cohort = ?1 AND study = file AND picked)",
            cohort,
            _UNDIAGNOSTIC,
        )
        return int(row["n"])

    def counts(self, cohort: str) -> Counter[str]:
        """Count the files and images that are no case, by the reason."""
        rows = self._store.rows(
            "SELECT reason FROM exclusions WHERE cohort = ?1 AND reason NOT IN (?2, ?3) UNION ALL "
            "SELECT iif(picked OR kept, 'burned_in', 'not_picked') FROM members "
            "WHERE cohort = ?1 AND (hold IS NOT NULL OR NOT (picked OR kept))",
            *(cohort, _WITHDRAWN, _UNDIAGNOSTIC),
        )
        return Counter(row["reason"] for row in rows)
