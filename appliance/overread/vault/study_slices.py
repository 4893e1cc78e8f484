"""This module stores the slices that a cohort was given, from which its volumes are composed."""

import json
from collections.abc import Iterable

from overread.core.hashing import canonical
from overread.core.instance import Instance, QuarantineReason
from overread.core.slices import PackedValues, SliceValues, StudySlice
from overread.vault.cohort_rows import InstanceRow, record_of
from overread.vault.database import Encrypted
from overread.vault.volumes import Volumes

_ONE = "cohort = ? AND study = ? AND uid = ? AND frame = ?"


class StudySlices:
    def __init__(self, store: Encrypted) -> None:
        self._store = store

    def put(
        self, cohort: str, described: Instance, each: StudySlice, packed: PackedValues | None
    ) -> None:
        """Add or replace a slice. `described` is what its file says of the study and patient."""
        study = described.identity.study
        with self._store.transaction() as db:
            # A deletion frees the values that nothing else has.
            db.execute(
                f"DELETE FROM study_slices WHERE {_ONE}", [cohort, study, each.uid, each.frame]
            )
            db.execute(
                "INSERT INTO study_slices VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                [
                    *(cohort, study, each.uid, each.frame, described.case.patient),
                    Volumes(self._store).keep(packed) if packed else None,
                    *(canonical(each), record_of(described), canonical(described.case)),
                ],
            )
            self.mark(cohort, study)

    def of_study(self, cohort: str, study: str) -> list[StudySlice]:
        query = "SELECT record FROM study_slices WHERE cohort = ? AND study = ?"
        return [_parse(row["record"]) for row in self._store.rows(query, cohort, study)]

    def of_file(self, cohort: str, study: str, uid: str) -> dict[int, StudySlice]:
        query = "SELECT record FROM study_slices WHERE cohort = ? AND study = ? AND uid = ?"
        found = (_parse(row["record"]) for row in self._store.rows(query, cohort, study, uid))
        return {each.frame: each for each in found}

    def described(self, cohort: str, study: str, each: StudySlice) -> Instance:
        """Return what `put` was told of a slice's file. It has no id and no image."""
        [row] = self._store.rows(
            f"SELECT member_record, case_record FROM study_slices WHERE {_ONE}",
            *(cohort, study, each.uid, each.frame),
        )
        records = row["member_record"], row["case_record"]
        return InstanceRow("", "", *records, picked=0, hold=None, kept=0).as_instance()

    def values(self, each: StudySlice) -> SliceValues:
        [row] = self._store.rows("SELECT data FROM slice_values WHERE digest = ?", each.content)
        return SliceValues.unpacked(row["data"])

    def withdraw(self, cohort: str, uids: Iterable[str]) -> None:
        """Delete the slices of these files."""
        with self._store.transaction() as db:
            for uid in uids:
                where = "FROM study_slices WHERE cohort = ? AND uid = ?"
                for row in self._store.rows(f"SELECT DISTINCT study {where}", cohort, uid):
                    self.mark(cohort, row["study"])
                db.execute(f"DELETE {where}", [cohort, uid])

    def discard(self, cohort: str, study: str) -> None:
        with self._store.transaction() as db:
            db.execute("DELETE FROM study_slices WHERE cohort = ? AND study = ?", [cohort, study])

    def mark(self, cohort: str, study: str) -> None:
        """Note that a study's case has yet to be worked out from its latest images."""
        with self._store.transaction() as db:
            db.execute("INSERT OR IGNORE INTO pending_studies VALUES (?, ?)", [cohort, study])

    def unmark(self, cohort: str, study: str) -> None:
        with self._store.transaction() as db:
            db.execute(
                "DELETE FROM pending_studies WHERE cohort = ? AND study = ?", [cohort, study]
            )

    def pending(self, cohort: str) -> list[str]:
        query = "SELECT study FROM pending_studies WHERE cohort = ?"
        return [row["study"] for row in self._store.rows(query, cohort)]


def _parse(record: str) -> StudySlice:
    fields = json.loads(record)
    fields |= {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
    if hold := fields.get("hold"):
        fields["hold"] = QuarantineReason(hold)
    return StudySlice(**fields)
