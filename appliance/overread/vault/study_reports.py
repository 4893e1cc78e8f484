"""This module stores the radiologists' reports of each cohort, whether or not it has their images.

Long lists are read a page at a time, so memory stays flat and their reader can write meanwhile.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

from overread.core.hashing import canonical
from overread.core.study_report import (
    AccessionKey,
    FindingReading,
    Mention,
    PatientKeys,
    ReportSettings,
    ReportStatus,
    Standing,
    StoredVersion,
    StudyPatient,
    StudyReport,
)
from overread.vault.audit_log import AuditLog
from overread.vault.database import Encrypted

_STANDINGS = {each.value: each for each in Standing}

_PAGE = 500


class Link(NamedTuple):
    """How a version fits the cohort.

    Attributes:
        key: What it is filed under, with the other versions of its study's report.
        studies: The studies with images that it is about.
        fault: Why it can be nobody's report, if so.
    """

    key: str
    accession: str = ""
    studies: tuple[str, ...] = ()
    fault: Standing | None = None


class FiledVersion(NamedTuple):
    id: int
    digest: str
    link: Link
    version: StoredVersion


class StudyReports:
    def __init__(self, store: Encrypted, log: AuditLog) -> None:
        self._store = store
        self._log = log

    def settings(self, cohort: str) -> ReportSettings | None:
        """Return how the cohort's reports are read, or None if it was never given any."""
        row = self._store.row("SELECT record FROM report_settings WHERE cohort = ?", cohort)
        return ReportSettings.model_validate_json(row["record"]) if row else None

    def begin(self, cohort: str, settings: ReportSettings) -> int:
        """Store the settings, and return the number of the batch of reports that may follow."""
        stated = {**settings.model_dump(exclude={"vocabulary"}), "findings": [*settings.findings]}
        with self._log.change("ingest.reports", cohort=cohort, **stated) as db:
            [[batch]] = db.execute(
                "INSERT INTO report_settings VALUES (?, ?, 1) ON CONFLICT (cohort) "
                "DO UPDATE SET record = ?2, batches = batches + 1 RETURNING batches",
                [cohort, settings.model_dump_json()],
            ).fetchall()
        return int(batch)

    def add(self, cohort: str, versions: Iterable[tuple[str, Link, StoredVersion]]) -> int:
        """Store each version under its digest, and return how many of them are new."""
        added = 0
        with self._store.transaction() as db:
            self._log.require("ingest.reports")
            for digest, link, version in versions:
                known = db.conn.execute(
                    "UPDATE report_versions SET batch = ? WHERE cohort = ? AND digest = ?",
                    [version.batch, cohort, digest],
                )
                if not known.rowcount:
                    added += 1
                    db.conn.execute(
                        "INSERT INTO report_versions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
                        [
                            cohort,
                            digest,
                            version.batch,
                            link.key,
                            canonical(link),
                            *_split(version),
                        ],
                    )
        return added

    def revise(self, filed: Sequence[FiledVersion]) -> None:
        """Store these versions' texts, from which more has been cut."""
        with self._store.transaction() as db:
            db.conn.executemany(
                "UPDATE report_versions SET record = ?, texts = ? WHERE id = ?",
                ((*_split(each.version), each.id) for each in filed),
            )

    def relink(self, links: Iterable[tuple[int, Link]]) -> None:
        with self._store.transaction() as db:
            db.conn.executemany(
                "UPDATE report_versions SET key = ?, link = ? WHERE id = ?",
                ((link.key, canonical(link), version) for version, link in links),
            )

    def versions(self, cohort: str) -> Iterator[FiledVersion]:
        """Yield every version without its texts, in an order that their arrival does not affect."""
        query = (
            "SELECT id, digest, batch, link, record FROM report_versions "
            "WHERE cohort = ? AND digest > ? ORDER BY digest"
        )
        return map(_filed, self._paged(query, cohort, ("digest",), ("",)))

    def by_study(self, cohort: str) -> Iterator[tuple[str, list[FiledVersion]]]:
        """Yield each study's versions, after the basis of the report that is stored for them."""
        query = (
            "SELECT id, key, digest, batch, link, versions.record, texts, basis "
            "FROM report_versions AS versions LEFT JOIN study_reports USING (cohort, key) "
            "WHERE cohort = ? AND (key, id) > (?, ?) ORDER BY key, id"
        )
        rows = self._paged(query, cohort, ("key", "id"), ("", 0))
        for _, group in groupby(rows, key=lambda row: row["key"]):
            own = list(group)
            yield own[0]["basis"] or "", list(map(_filed, own))

    def put(self, cohort: str, reports: Iterable[tuple[str, StudyReport]]) -> None:
        """Store each study's report, which comes after its basis."""
        with self._store.transaction() as db:
            db.conn.executemany(
                "INSERT OR REPLACE INTO study_reports VALUES (?, ?, ?, ?, ?)",
                (
                    (cohort, each.key, basis, canonical(replace(each, text="")), each.text)
                    for basis, each in reports
                ),
            )

    def drop_stale(self, cohort: str) -> None:
        """Delete the reports whose versions have all been filed elsewhere since."""
        with self._store.transaction() as db:
            db.execute(
                "DELETE FROM study_reports WHERE cohort = ?1 AND NOT EXISTS ("
                " SELECT 1 FROM report_versions WHERE cohort = ?1 AND key = study_reports.key)",
                [cohort],
            )

    def all(self, cohort: str, *, with_text: bool = False) -> Iterator[StudyReport]:
        """Yield each study's report, usable or not. With no `with_text`, its text is empty."""
        text = "text" if with_text else "'' AS text"
        query = (
            f"SELECT key, record, {text} FROM study_reports "
            "WHERE cohort = ? AND key > ? ORDER BY key"
        )
        return map(_study_report, self._paged(query, cohort, ("key",), ("",)))

    def get(self, cohort: str, key: str) -> StudyReport | None:
        query = "SELECT record, text FROM study_reports WHERE cohort = ? AND key = ?"
        return _study_report(row) if (row := self._store.row(query, cohort, key)) else None

    def uses(self, cohort: str) -> dict[str, str]:
        """Return the indication, if any, that each instance got together with its report."""
        rows = self._store.rows(
            "SELECT member, indication FROM report_uses JOIN members ON id = member "
            "WHERE cohort = ?",
            cohort,
        )
        return {row["member"]: row["indication"] for row in rows}

    def note_use(self, instance: str, indication: str | None) -> None:
        """Record that an instance has its report from here, or with None that it has no longer."""
        with self._store.transaction() as db:
            db.execute("DELETE FROM report_uses WHERE member = ?", [instance])
            if indication is not None:
                db.execute("INSERT INTO report_uses VALUES (?, ?)", [instance, indication])

    def patient_of(self, study: str) -> StudyPatient | None:
        """Return who a study's header names, unless an earlier release took it in."""
        if not (row := self._store.row("SELECT record FROM study_patients WHERE study = ?", study)):
            return None
        keys, secrets = json.loads(row["record"])
        return StudyPatient(_patient_keys(keys), frozenset(secrets.split()))

    def note_patient(self, study: str, patient: StudyPatient) -> None:
        record = canonical([patient.keys, " ".join(sorted(patient.secrets))])
        with self._store.transaction() as db:
            db.execute("INSERT OR REPLACE INTO study_patients VALUES (?, ?)", [study, record])

    def patients_with(self, accession: str) -> set[str]:
        """Return what erases the patient of the reports with this accession number's pseudonym."""
        rows = self._store.rows(
            "SELECT key, record ->> '$.patient.ids[0]' AS patient FROM report_versions "
            "WHERE link ->> 1 = ?",
            accession,
        )
        return {row["patient"] or row["key"] for row in rows}

    def _paged(
        self, query: str, cohort: str, order: Sequence[str], after: Sequence[object]
    ) -> Iterator[dict[str, Any]]:
        while page := list(self._store.rows(f"{query} LIMIT {_PAGE}", cohort, *after)):
            yield from page
            after = [page[-1][column] for column in order]


def _split(version: StoredVersion) -> tuple[str, str]:
    bare = replace(version, text="", addenda=(), batch=0)
    return canonical(bare), json.dumps([version.text, *version.addenda], ensure_ascii=False)


def _patient_keys(fields: dict[str, Any]) -> PatientKeys:
    return PatientKeys(tuple(fields.get("ids", ())), fields.get("person", ""))


def _filed(row: dict[str, Any]) -> FiledVersion:
    fields, (text, *addenda) = json.loads(row["record"]), json.loads(row.get("texts", '[""]'))
    fields |= {
        "status": ReportStatus(fields["status"]),
        "accessions": {name: AccessionKey(*key) for name, key in fields["accessions"].items()},
        "patient": _patient_keys(fields.get("patient", {})),
    }
    key, accession, studies, fault = json.loads(row["link"])
    link = Link(key, accession, tuple(studies), fault and _STANDINGS[fault])
    version = StoredVersion(**fields, text=text, addenda=tuple(addenda), batch=row["batch"])
    return FiledVersion(row["id"], row["digest"], link, version)


def _study_report(row: dict[str, Any]) -> StudyReport:
    fields = json.loads(row["record"])
    readings = {
        finding: FindingReading(
            Mention(each["mention"]),
            each.get("label", ""),
            tuple(map(tuple, each.get("marks", ()))),
        )
        for finding, each in fields.get("readings", {}).items()
    }
    parsed = {
        "standing": _STANDINGS[fields["standing"]],
        "studies": tuple(fields.get("studies", ())),
    }
    return StudyReport(**{**fields, **parsed, "readings": readings, "text": row["text"]})
