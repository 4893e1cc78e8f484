"""Studies and a label sheet into a cohort."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from overread.core.cohort import Case, View
from overread.core.errors import LabelError, OverreadError
from overread.core.hashing import digest
from overread.core.names import checked_name
from overread.core.progress import Progress, tracked, unwatched
from overread.findings.census import census
from overread.site.folders import Folders
from overread.studies import scan
from overread.studies.exclusion import Excluded, Reason
from overread.studies.header import Header
from overread.studies.labels import Entry, Sheet, read_sheet
from overread.studies.wording import Wording, read_wording
from overread.vault.store import Vault


def ingest(
    folders: Folders,
    vault: Vault,
    cohort: str,
    paths: Sequence[Path],
    *,
    labels: Path | None = None,
    wording: Path | None = None,
    progress: Progress = unwatched,
) -> dict[str, Any]:
    """Add what is new, and describe the whole cohort. A faulty sheet changes nothing."""
    checked_name(cohort, "cohort")
    sheet, questions = read_sheet(labels) if labels else None, read_wording(wording)
    findings = sheet.findings if sheet else ()
    for finding in findings:
        questions.phrasings(finding)
    sources = [source for source in scan.find(paths) if not _is(source.path, labels)]

    with folders.only_one("ingest"):
        intake = _Intake(vault, cohort)
        headers = intake.read_headers(tracked(sources, "Reading headers", progress))
        intake.check(headers.values(), sheet)
        vault.cohorts.begin_ingest(cohort, findings)
        for source in tracked(headers.keys(), "Rendering images", progress):
            intake.take(source)
        matches = intake.label(sheet, questions) if sheet else {"unmatched_rows": 0}
        reasons = {
            vault.pseudonym("file", str(source.path.absolute())): intake.excluded.get(source)
            for source in sources
        }
        vault.cohorts.finish_ingest(cohort, reasons)
        return {
            "cohort": cohort,
            **census(vault.cohorts.load(cohort), vault.cohorts.findings(cohort)),
            "added": intake.counts["added"],
            "windows_ignored": intake.counts["windows_ignored"],
            "excluded": [
                {"file": source.name, "reason": intake.excluded[source]}
                for source in sources
                if source in intake.excluded
            ],
            **matches,
        }


def _is(path: Path, other: Path | None) -> bool:
    return other is not None and path.name == other.name and path.resolve() == other.resolve()


@dataclass(slots=True)
class _Intake:
    vault: Vault
    cohort: str
    excluded: dict[scan.Source, Reason] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    _held: list[tuple[Case, dict[str, str]]] = field(init=False)
    _keys_by_image: dict[View, dict[str, str]] = field(init=False)
    _image_uids: set[str | None] = field(init=False)
    _met: set[View] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._held = self.vault.cohorts.keyed_cases(self.cohort)
        self._keys_by_image = {case.image: keys for case, keys in self._held}
        self._image_uids = {keys.get("image") for _, keys in self._held}

    def read_headers(self, sources: Iterable[scan.Source]) -> dict[scan.Source, Header]:
        headers = {}
        for source in sources:
            try:
                headers[source] = scan.peek(source.path)
            except Excluded as exclusion:
                self.excluded[source] = exclusion.reason
        return headers

    def check(self, headers: Iterable[Header], sheet: Sheet | None) -> None:
        """Refuse, before anything is written, what would leave no case or mislabel one."""
        studies = [(case.patient, keys) for case, keys in self._held]
        studies += [(self._patient(header, ""), self._keys(header)) for header in headers]
        if not studies and not self.excluded:
            raise OverreadError("There are no files there.", remedy="Give a folder of DICOM files.")
        if sheet is None or not studies:
            return
        entries = self._entries(sheet)
        patients: dict[int, set[str]] = defaultdict(set)
        for patient, keys in studies:
            if entry := entries.get(keys.get(sheet.key, "")):
                patients[entry.row].add(patient)
        if not patients:
            raise LabelError(
                f"No row of the label sheet matches a study by its {sheet.key} key.",
                remedy="Check that it is the right sheet, and that the key kept its leading zeros.",
            )
        if shared := [row for row, found in patients.items() if len(found) > 1]:
            raise LabelError(
                f"Row {min(shared)}: the {sheet.key} key belongs to more than one patient.",
                remedy="Key the sheet by StudyInstanceUID or SOPInstanceUID instead.",
            )

    def take(self, source: scan.Source) -> None:
        try:
            header, picture = scan.load(source.path)
            view, keys = picture.view(), self._keys(header)
            if view in self._met or self._keys_by_image.get(view, keys) != keys:
                raise Excluded(Reason.DUPLICATE)
            if view not in self._keys_by_image and keys.get("image", "") in self._image_uids:
                raise Excluded(Reason.UID_CONFLICT)
        except Excluded as exclusion:
            self.excluded[source] = exclusion.reason
            return
        self._met.add(view)
        if view not in self._keys_by_image:
            patient = self._patient(header, view.digest)
            case = Case(digest([self.cohort, patient, view])[:32], patient, view, header.groups)
            self.vault.cohorts.add(self.cohort, case, keys, picture.image)
            self._held.append((case, keys))
            self._image_uids.add(keys.get("image"))
            self.counts.update(added=1, windows_ignored=picture.window_ignored)

    def label(self, sheet: Sheet, wording: Wording) -> dict[str, Any]:
        entries = self._entries(sheet)
        matched = [
            (case, entry)
            for case, keys in self._held
            if (entry := entries.get(keys.get(sheet.key, "")))
        ]
        items = (wording.item(c, *label) for c, entry in matched for label in entry.labels.items())
        self.vault.cohorts.label(self.cohort, [case for case, _ in matched], sheet.findings, items)
        unmatched = {entry.row for entry in entries.values()} - {entry.row for _, entry in matched}
        return {
            "unmatched_rows": len(unmatched),
            "unmatched_row_numbers": sorted(unmatched),
            "unmatched_images": len(self._held) - len(matched),
            "ignored_columns": sheet.ignored,
        }

    def _entries(self, sheet: Sheet) -> Mapping[str, Entry]:
        return {self.vault.pseudonym(sheet.key, key): row for key, row in sheet.entries.items()}

    def _keys(self, header: Header) -> dict[str, str]:
        return {kind: self.vault.pseudonym(kind, key) for kind, key in header.keys.items()}

    def _patient(self, header: Header, otherwise: str) -> str:
        return self.vault.pseudonym("patient", header.patient or otherwise)
