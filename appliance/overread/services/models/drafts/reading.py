"""Reads what may be drafts, and finds the study of each. Nothing is stored."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from overread.core.errors import LabelError
from overread.core.instance import Identity
from overread.core.progress import Progress
from overread.core.study_report import ReportSettings, ReportStatus, Standing, StoredVersion
from overread.ingest.reports.draft_columns import draft_headings, marks_a_draft
from overread.ingest.reports.reading import holds_messages, read_reports, redacted
from overread.ingest.reports.sheets import holds_versions
from overread.ingest.reports.text_files import may_be_text
from overread.ingest.reports.version import (
    ACCESSION,
    ReportPatient,
    ReportVersion,
    Skipped,
    SkipReason,
)
from overread.ingest.sheets.columns import KEY_KINDS, ColumnRole, role_by_heading
from overread.ingest.sheets.label_row import LabelRow
from overread.ingest.sheets.labels import Hints, read_sheet
from overread.ingest.sheets.table import Table, read_tables
from overread.ingest.sheets.wording import read_wording
from overread.ingest.sources import Source, find
from overread.services.cohorts import labelling
from overread.services.cohorts.reports.keys import pseudonymous, without_patient_of
from overread.services.cohorts.reports.matching import Matcher
from overread.services.models.drafts.choosing import Offered
from overread.services.settings import site_settings
from overread.vault.store import Vault


@dataclass(slots=True)
class DraftsRead:
    """What a vendor's files hold.

    Attributes:
        offered: The versions about each case, by the digest of its main image.
        unmatched: How many rows or studies are about no case. `of_others` are among them.
        of_others: How many studies have a case's number, but another patient.
        is_one_studys: It is a file about one study, so its name may identify the patient.
    """

    offered: dict[str, list[Offered]] = field(default_factory=lambda: defaultdict(list))
    unmatched: int = 0
    of_others: int = 0
    passed_over: Counter[SkipReason] = field(default_factory=Counter)
    is_one_studys: bool = False


def read_drafts(
    vault: Vault,
    cohort: str,
    path: Path,
    images: Sequence[tuple[Identity, str | None]],
    progress: Progress,
) -> DraftsRead:
    """Read a file or a folder. `images` has each of the cohort's, with its case if any."""
    if not path.exists():
        raise LabelError("The drafts are not where they were.", remedy="Give --drafts their path.")
    sources = find([path])
    if path.is_file() and _is_one_sheet(sources[0]):
        return _from_sheet(vault, path, images)
    read, versions, is_stated = DraftsRead(), [], []
    for _, each in read_reports(sources, progress=progress, drafts=True):
        if isinstance(each, Skipped):
            read.passed_over[each.reason] += 1
        else:
            versions.append(pseudonymous(vault, each, 0))
            is_stated.append(each.states_status)
    matcher = _matcher(vault, cohort, [image for image, _ in images], versions)
    cases: dict[str, set[str]] = defaultdict(set)
    for image, case in images:
        cases[image.study].update(filter(None, [case]))
    unmatched: dict[str, Standing | None] = {}
    for version, states_status in zip(versions, is_stated, strict=True):
        link = matcher.link(version)
        for study in link.studies:
            version = without_patient_of(vault, study, version)
        for case in (own := {case for study in link.studies for case in cases[study]}):
            read.offered[case].append(Offered(version, states_status))
        if not own:
            unmatched[link.key] = link.fault
    read.unmatched = len(unmatched)
    read.of_others = sum(fault is Standing.OTHER_PATIENT for fault in unmatched.values())
    read.is_one_studys = path.is_file() and len(read.offered) + len(unmatched) == 1
    return read


def _matcher(
    vault: Vault, cohort: str, images: Sequence[Identity], versions: Sequence[StoredVersion]
) -> Matcher:
    """Return the cohort's matcher. A vendor may keep the accession number in a field of its own."""
    settings = vault.study_reports.settings(cohort) or ReportSettings()
    by_site = site_settings(vault.database.path.parent).accession_field.upper()
    for stated in dict.fromkeys([by_site or settings.accession_field, ""]):
        matcher = Matcher(vault, images, settings.replace(accession_field=stated))
        matcher.survey(versions)
        if any(matcher.link(each).studies for each in versions):
            break
    return matcher


def _is_one_sheet(source: Source) -> bool:
    """Return whether a file has a row for each study, and so may have any key of a label sheet."""
    if source.entry or source.fault or holds_messages(source):
        return False
    try:
        headers = [table.header.cells for table in _tables(source.path)]
    except LabelError:
        headers = []
    if not headers:  # the reader of sheets says what is wrong with it
        return not may_be_text(source.path.name)
    return not any(
        holds_versions(header) and not any(map(marks_a_draft, draft_headings(header)))
        for header in headers
    )


def _from_sheet(
    vault: Vault, sheet: Path, images: Sequence[tuple[Identity, str | None]]
) -> DraftsRead:
    roles = _roles(sheet)
    is_marked = any(marks_a_draft(h) for h, role in roles.items() if role is ColumnRole.REPORT)
    status = ReportStatus.PRELIMINARY if is_marked else ReportStatus.FINAL
    entries = read_sheet(sheet, read_wording(), Hints(roles)).entries
    joined = labelling.join(vault, entries, [image for image, _ in images], "sheet of reports")
    rows = joined.by_image([case for _, case in images])
    read = DraftsRead(unmatched=len(labelling.unmatched(entries, rows, rows)))
    studies = {case: image.study for image, case in images}
    for case, about in rows.items():
        patient = ReportPatient(tuple(row.patient for row in about if row.patient))
        found = redacted(
            ReportVersion({ACCESSION: ""}, status, _one_report(about), patient=patient)
        )
        if not isinstance(found, Skipped):
            version = StoredVersion(status, {}, text=found.text)
            version = without_patient_of(vault, studies[case], version)
            read.offered[case].append(Offered(version, is_marked))
    return read


def _one_report(rows: Sequence[LabelRow]) -> str:
    first: dict[str, LabelRow] = {}
    for row in rows:
        if row.report:
            first.setdefault(" ".join(row.report.split()), row)
    if len(first) > 1:
        one, other, *_ = first.values()
        raise LabelError(
            f"Rows {one.where} and {other.where} give one study different reports.",
            remedy="Keep the one that the product drafted first, and remove the other.",
        )
    return next((row.report for row in first.values()), "")


def _tables(sheet: Path) -> list[Table]:
    read = read_tables(sheet, lambda h: role_by_heading(h) in KEY_KINDS, mark_uncalculated=True)
    return [table for table in read if table.rows]


def _roles(sheet: Path) -> dict[str, ColumnRole]:
    """Return the columns' roles. Only the report, the keys and the patient IDs are read."""
    if not (tables := _tables(sheet)):
        raise LabelError(
            "The sheet of reports has no rows under a key column.",
            remedy="Give it the columns AccessionNumber and Report.",
        )
    roles: dict[str, ColumnRole] = {}
    for table in tables:
        kept = (*KEY_KINDS, ColumnRole.PATIENT)
        roles |= {
            h: ColumnRole.IGNORE for h in table.header.cells if h and role_by_heading(h) not in kept
        }
        roles |= dict.fromkeys(draft_headings(table.header.cells), ColumnRole.REPORT)
    return roles
