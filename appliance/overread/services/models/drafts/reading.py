"""Reads what may be drafts, and finds the study of each. Nothing is stored."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from overread.core.errors import LabelError
from overread.core.instance import Identity
from overread.core.progress import Progress
from overread.core.study_report import ReportSettings, ReportStatus, Standing, StoredVersion
from overread.ingest.reports.draft_columns import draft_headings, marks_a_draft
from overread.ingest.reports.reading import holds_messages, read_reports, redacted
from overread.ingest.reports.sheets import holds_versions, is_a_status
from overread.ingest.reports.text_files import may_be_text
from overread.ingest.reports.version import (
    ACCESSION,
    ReportPatient,
    ReportVersion,
    Skipped,
    SkipReason,
    says_unsigned,
    status_named,
)
from overread.ingest.sheets.columns import KEY_KINDS, ColumnRole, role_by_heading
from overread.ingest.sheets.label_row import LabelRow
from overread.ingest.sheets.labels import Hints, read_sheet
from overread.ingest.sheets.table import Table, Where, read_tables
from overread.ingest.sheets.wording import read_wording
from overread.ingest.sources import Source, find
from overread.services.cohorts import labelling
from overread.services.cohorts.reports.keys import pseudonymous, without_patient_of
from overread.services.cohorts.reports.matching import Matcher
from overread.services.models.drafts.choosing import Offered
from overread.services.models.drafts.released import Cells, released_identity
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
        released_identity: Returns the hash that the first release gave these drafts, if any.
    """

    offered: dict[str, list[Offered]] = field(default_factory=lambda: defaultdict(list))
    unmatched: int = 0
    of_others: int = 0
    passed_over: Counter[SkipReason] = field(default_factory=Counter)
    is_one_studys: bool = False
    released_identity: Callable[[], str] = str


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
    if path.is_file() and _is_a_sheet(path, sources):
        try:
            return _from_sheet(vault, path, images)
        except LabelError:
            if not _may_hold_versions(path):
                raise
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


def _is_a_sheet(path: Path, sources: Sequence[Source]) -> bool:
    """Return whether a file is for the reader of sheets, which also says what is wrong with one."""
    headers = _headers(path)
    with suppress(LabelError):
        if headers and all(map(draft_headings, headers)):
            return True
    source = sources[0]
    if source.entry or source.fault or holds_messages(source):
        return False
    return bool(headers) or not may_be_text(path.name)


def _may_hold_versions(sheet: Path) -> bool:
    return any(
        holds_versions(header) and not any(map(marks_a_draft, draft_headings(header)))
        for header in _headers(sheet)
    )


def _headers(sheet: Path) -> list[Sequence[str]]:
    try:
        return [table.header.cells for table in _tables(sheet)]
    except (LabelError, OSError):
        return []


def _from_sheet(
    vault: Vault, sheet: Path, images: Sequence[tuple[Identity, str | None]]
) -> DraftsRead:
    """Read a sheet that gives each study one text, and so may have any key of a label sheet."""
    tables = _tables(sheet)
    roles, cells = _roles(tables), _cells(tables)
    drafted = {heading for heading, role in roles.items() if role is ColumnRole.REPORT}
    is_headed = any(map(marks_a_draft, drafted))
    labels = read_sheet(sheet, read_wording(), Hints(roles))
    entries = labels.entries
    joined = labelling.join(vault, entries, [image for image, _ in images], "sheet of reports")
    rows = joined.by_image([case for _, case in images])
    texts = {case: text for case, about in rows.items() if (text := _one_report(about))}
    written = {case: [cells.get(row.where, ()) for row in about] for case, about in rows.items()}
    columns = (each for own in labels.columns.values() for each in own)
    private = {each.heading for each in columns if each.role is ColumnRole.PRIVATE}
    read = DraftsRead(
        unmatched=len(labelling.unmatched(entries, rows, rows)),
        released_identity=partial(released_identity, written, drafted, private),
    )
    statuses = set(filter(is_a_status, roles))
    studies = {case: image.study for image, case in images}
    for case, text in texts.items():
        filled = (cells.get(row.where, ()) for row in rows[case] if row.report)
        stated = [cell for row in filled for heading, cell in row if heading in statuses]
        is_marked = is_headed or any(map(says_unsigned, stated))
        is_final = any(status_named(e) not in (None, ReportStatus.PRELIMINARY) for e in stated)
        status = ReportStatus.PRELIMINARY if is_marked else ReportStatus.FINAL
        patient = ReportPatient(tuple(row.patient for row in rows[case] if row.patient))
        found = redacted(ReportVersion({ACCESSION: ""}, status, text, patient=patient))
        if not isinstance(found, Skipped):
            version = StoredVersion(status, {}, text=found.text)
            version = without_patient_of(vault, studies[case], version)
            offered = Offered(version, is_marked or is_final, is_a_row=True, is_headed=is_headed)
            read.offered[case].append(offered)
    return read


def _cells(tables: Sequence[Table]) -> dict[Where, Cells]:
    """Return each row by its place, which names the worksheet only if several were read."""
    return {
        Where(worksheet, row.number): list(zip(table.header.cells, row.cells, strict=False))
        for table in tables
        for row in table.rows
        for worksheet in {"", table.worksheet}
    }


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


def _roles(tables: Sequence[Table]) -> dict[str, ColumnRole]:
    """Return the columns' roles. Only the report, the keys and the patient IDs are read."""
    if not tables:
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
