"""This module remembers which accession numbers a pull has fetched whole, so that it can resume."""

from collections.abc import Iterable

from overread.vault.audit_log import AuditLog
from overread.vault.database import Encrypted


class Pulls:
    def __init__(self, store: Encrypted, log: AuditLog) -> None:
        self._store = store
        self._log = log

    def done(self, cohort: str) -> set[str]:
        rows = self._store.rows("SELECT request FROM pulls WHERE cohort = ?", cohort)
        return {row["request"] for row in rows}

    def mark_done(self, cohort: str, request: str, studies: Iterable[tuple[str, str]]) -> None:
        """Record a request, with the pseudonyms of each study that it brought and its patient."""
        with self._log.change("pull.fetch", cohort=cohort) as db:
            db.conn.executemany(
                "INSERT OR IGNORE INTO pulls VALUES (?, ?, ?, ?)",
                ((cohort, request, study, patient) for study, patient in studies),
            )

    def forget(self, cohort: str, requests: Iterable[str]) -> None:
        with self._store.transaction() as db:
            db.conn.executemany(
                "DELETE FROM pulls WHERE cohort = ? AND request = ?",
                ((cohort, request) for request in requests),
            )

    def mark_partial(self, cohort: str, study: str, patient: str) -> None:
        """Record that a study has begun to come. It counts as partial until `mark_whole`."""
        with self._store.transaction() as db:
            db.execute(
                "INSERT OR IGNORE INTO partial_studies VALUES (?, ?, ?)", [cohort, study, patient]
            )

    def mark_whole(self, cohort: str, studies: Iterable[str]) -> None:
        with self._store.transaction() as db:
            db.conn.executemany(
                "DELETE FROM partial_studies WHERE cohort = ? AND study = ?",
                ((cohort, study) for study in studies),
            )

    def partial_studies(self, cohort: str) -> int:
        query = "SELECT count(*) AS n FROM partial_studies WHERE cohort = ?"
        [row] = self._store.rows(query, cohort)
        return int(row["n"])
