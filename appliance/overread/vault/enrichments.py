"""This module stores the list of studies that was drawn from each cohort's reports."""

import json
from collections.abc import Mapping
from typing import NamedTuple

from overread.core.enrichment import Enrichment
from overread.core.hashing import canonical
from overread.vault.audit_log import AuditLog
from overread.vault.database import Encrypted


class Listed(NamedTuple):
    """A study's place in the random order, and its labels as they were read when it was drawn."""

    place: int
    labels: Mapping[str, str]


class Enrichments:
    def __init__(self, store: Encrypted, log: AuditLog) -> None:
        self._store = store
        self._log = log

    def get(self, cohort: str) -> Enrichment | None:
        """Return the list that the cohort's audits go by."""
        return design if (design := self.latest(cohort)) and not design.is_dropped else None

    def latest(self, cohort: str) -> Enrichment | None:
        row = self._store.row("SELECT record FROM enrichments WHERE cohort = ?", cohort)
        return Enrichment.model_validate_json(row["record"]) if row else None

    def put(
        self, cohort: str, design: Enrichment, studies: Mapping[str, Listed], sha256: str
    ) -> None:
        """Replace the cohort's list. `studies` are keyed by their accession numbers' pseudonyms."""
        stated = design.model_dump(include={"seed", "number", "reports", "listed"})
        with self._log.change("cohort.draw", cohort=cohort, sha256=sha256, **stated) as db:
            db.execute("DELETE FROM enrichments WHERE cohort = ?", [cohort])
            db.execute("INSERT INTO enrichments VALUES (?, ?)", [cohort, design.model_dump_json()])
            db.conn.executemany(
                "INSERT INTO listed_studies VALUES (?, ?, ?, ?)",
                (
                    (key, cohort, each.place, canonical(each.labels))
                    for key, each in studies.items()
                ),
            )

    def forget(self, cohort: str) -> None:
        with self._log.change("cohort.forget", cohort=cohort) as db:
            db.execute(
                "UPDATE enrichments SET record = json_set(record, '$.is_dropped', json('true')) "
                "WHERE cohort = ?",
                [cohort],
            )

    def numbers(self, cohort: str) -> list[str]:
        """Return the accession numbers of the cohort's latest list, in its order."""
        rows = self._store.rows(
            "SELECT number FROM listed_studies JOIN accession_numbers ON key = accession "
            "WHERE cohort = ? ORDER BY place",
            cohort,
        )
        return [row["number"] for row in rows]

    def overlaps(self, cohort: str) -> dict[str, int]:
        """Count this cohort's cases on the latest list of each cohort, itself included."""
        if not self._store.row("SELECT 1 FROM enrichments"):
            return {}
        rows = self._store.rows(
            "SELECT listed.cohort, count(DISTINCT members.id) AS cases FROM members "
            "CROSS JOIN json_each(members.record, '$.identity.keys') AS keys "
            "CROSS JOIN listed_studies AS listed ON accession = keys.value "
            "WHERE members.cohort = ? AND picked AND hold IS NULL GROUP BY listed.cohort",
            cohort,
        )
        return {row["cohort"]: row["cases"] for row in rows}

    def cases(self, cohort: str) -> dict[str, Listed]:
        """Return the listed studies whose images the cohort holds, by their cases' ids."""
        rows = self._store.rows(
            "WITH own AS MATERIALIZED ("
            " SELECT studies.value AS study, place, labels FROM study_reports AS reports"
            " CROSS JOIN listed_studies AS listed ON listed.cohort = ?1"
            "  AND accession = reports.record ->> 'accession'"
            " CROSS JOIN json_each(reports.record, '$.studies') AS studies"
            " WHERE reports.cohort = ?1) "
            "SELECT case_id, place, labels FROM own JOIN members USING (study) WHERE cohort = ?1",
            cohort,
        )
        return {row["case_id"]: Listed(row["place"], json.loads(row["labels"])) for row in rows}

    def labels_as_read(self, cohort: str, run: str) -> dict[str, str]:
        """Return the label that each of a run's items was listed under, or else its report's."""
        rows = self._store.rows(
            "WITH own AS MATERIALIZED ("
            " SELECT studies.value AS study, labels, reports.record -> 'readings' AS readings"
            " FROM study_reports AS reports"
            " CROSS JOIN json_each(reports.record, '$.studies') AS studies"
            " LEFT JOIN listed_studies AS listed ON listed.cohort = ?1"
            "  AND accession = reports.record ->> 'accession'"
            " WHERE reports.cohort = ?1) "
            "SELECT items.id, finding, labels, readings FROM own JOIN members USING (study) "
            "CROSS JOIN items ON member = members.id "
            "CROSS JOIN run_subjects ON run = ?2 AND subject = items.id "
            "WHERE cohort = ?1 ORDER BY labels IS NOT NULL",
            *(cohort, run),
        )
        found = {}
        for row in rows:
            read = json.loads(row["readings"] or "{}").get(row["finding"], {}).get("label")
            found[row["id"]] = json.loads(row["labels"] or "{}").get(row["finding"], read)
        return {item: label for item, label in found.items() if label}
