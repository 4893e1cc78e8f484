"""This module reads a sheet with a report in each row. One in CSV is read as a stream."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO, TypeAlias

from overread.core.errors import LabelError
from overread.core.study_report import ReportStatus
from overread.ingest.reports.draft_columns import draft_headings, marks_a_draft
from overread.ingest.reports.payloads import decode, lines_of, plain
from overread.ingest.reports.sections import ADDENDUM, assemble, section_named, status_in_banner
from overread.ingest.reports.version import (
    ACCESSION,
    UID,
    ReportPatient,
    ReportVersion,
    Skipped,
    SkipReason,
    guarded,
    modality_named,
    moment,
    says_unsigned,
    status_named,
)
from overread.ingest.sheets.columns import ColumnRole, role_by_heading, squashed
from overread.ingest.sheets.dates import Moment, read_dates
from overread.ingest.sheets.joining import is_rounded
from overread.ingest.sheets.table import SEPARATORS, TITLE_ROWS, cell_text, read_tables

_HEADINGS = {
    "text": r"(radiology|radiologists?|final|full|signed|result)?"
    r"(reports?|narrative|text|befund)(text|body|content)?|(report)?(findings?|impressions?"
    r"|conclusions?|addend(ums?|a)|amendments?)\d{0,2}(text|body|content|notes?)?\d{0,2}",
    "status": r"(report|result)?status",
    "issued": r"(report|result|signed|finali[sz]ed|final|verified|issued)(date|time|datetime|at|on)"
    r"|issued|signed",
    "born": r"(patients?)?(dob|birthdate|dateofbirth|born)",
    "family": r"(patients?)?(last|family|sur)name",
    "given": r"(patients?)?(first|given|fore|middle)names?",
    "name": r"(patients?|pt|full)?name|patient",
    "modality": r"modality",
    "procedure": r"(procedure|exam|examination|study)(name|description)|procedure|exam",
    "date": r"date",
}
_BY_ROLE = {
    ColumnRole.ACCESSION: "accession",
    ColumnRole.STUDY: "study",
    ColumnRole.PATIENT: "patient",
    ColumnRole.DATE: "date",
    ColumnRole.INDICATION: "indication",
}
_NO_SECTION = r"^report|^.*(?=finding|impression|conclusion)|text|body|content|notes?|draft|\d"
_WORDS = re.compile(r"[^\W\d]{2,} +[^\W\d]{2,}")
_FOOTER = re.compile(r"(?i)\W*(?:(?:grand )?total\b|\d[\d,]* (?:rows?|records?)\b)")

_Record: TypeAlias = tuple[list[str] | None, bool]
"""A row, or None for a damaged one, and whether a quotation mark closes it."""


def separator_in(start: bytes, encoding: str | None, drafts: bool = False) -> str | None:
    """Return the separator of a text file, if that opens as a sheet of reports."""
    lines = decode(start, encoding).splitlines()[:TITLE_ROWS]
    for line in lines:
        for separator in SEPARATORS:
            if _is_header([cell.strip('" ') for cell in line[:5000].split(separator)], drafts):
                return separator
    return None


def read_delimited(
    stream: BinaryIO, separator: str, encoding: str | None = None, drafts: bool = False
) -> Iterator[ReportVersion | Skipped]:
    rows = (row for row, _ in _records(stream, separator, encoding))
    for above, row in enumerate(islice(rows, TITLE_ROWS), 1):
        if row is not None and _is_header(row, drafts):
            layout = _layout(row, rows, drafts)
            body = islice(_records(stream, separator, encoding), above, None)
            yield from _versions(layout, _unbroken(layout, body))
            return
    yield Skipped(SkipReason.UNKNOWN_FORMAT)


def read_workbook(path: Path, drafts: bool = False) -> Iterator[ReportVersion | Skipped]:
    try:
        tables = read_tables(path, lambda heading: _kind(heading) in ("accession", "study"))
    except LabelError as error:
        is_large = "past the limit" in error.cause
        raise Skipped(SkipReason.TOO_LARGE if is_large else SkipReason.DAMAGED) from None
    if not (tables := [table for table in tables if _is_header(table.header.cells, drafts)]):
        raise Skipped(SkipReason.UNKNOWN_FORMAT)
    for table in tables:
        width = len(table.header.cells)
        layout = _layout(table.header.cells, (row.cells for row in table.rows), drafts)
        yield from _versions(layout, (row.cells[:width] for row in table.rows))


def holds_versions(header: Sequence[str]) -> bool:
    """Return whether a sheet's rows are versions of reports, each with its status or its time."""
    return _is_header(header, False) and bool({"status", "issued"} & set(map(_kind, header)))


def is_a_status(heading: str) -> bool:
    return _kind(heading) == "status"


def _records(stream: BinaryIO, separator: str, encoding: str | None) -> Iterator[_Record]:
    last = ""

    def lines() -> Iterator[str]:
        nonlocal last
        for line in lines_of(stream):
            yield (last := decode(line or b"", encoding))

    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        try:
            yield [cell_text(cell) for cell in next(reader)], last.rstrip().endswith('"')
        except StopIteration:
            return
        except csv.Error:
            yield None, False


def _kind(heading: str) -> str:
    if (role := role_by_heading(heading)) in _BY_ROLE:
        return _BY_ROLE[role]
    spelt = squashed(heading)
    return next((kind for kind, usual in _HEADINGS.items() if re.fullmatch(usual, spelt)), "")


def _is_header(cells: Sequence[str], drafts: bool) -> bool:
    cells = [cell for cell in cells if len(cell) < 60]
    kinds = set(map(_kind, cells))
    has_text = "text" in kinds or (drafts and any(map(marks_a_draft, cells)))
    return has_text and bool(kinds & {"accession", "study"})


@dataclass(frozen=True, slots=True)
class _Layout:
    """The positions of each kind of column, and a date that shows which number is the month."""

    header: Sequence[str]
    columns: Mapping[str, Sequence[int]]
    examples: Mapping[str, Sequence[str]]
    seeks_drafts: bool = False
    is_of_drafts: bool = False

    def cells(self, row: Sequence[str], kind: str) -> list[str]:
        return [row[n] for n in self.columns.get(kind, ()) if n < len(row) and row[n]]

    def cell(self, row: Sequence[str], kind: str) -> str:
        return next(iter(self.cells(row, kind)), "")

    def moment(self, row: Sequence[str], kind: str) -> Moment:
        if not (cell := self.cell(row, kind)):
            return Moment()
        return (read_dates([cell, *self.examples[kind]]) or {}).get(cell, Moment())


def _layout(header: Sequence[str], rows: Iterable[Sequence[str] | None], drafts: bool) -> _Layout:
    """Return a sheet's layout. The first date that shows its month may lie far down."""
    columns: dict[str, list[int]] = defaultdict(list)
    for position, heading in enumerate(header):
        columns[_kind(heading)].append(position)
    if drafts:
        try:
            columns["text"] = list(map(header.index, draft_headings(header)))
        except LabelError:
            raise Skipped(SkipReason.UNKNOWN_FORMAT) from None
    bare = _Layout(header, columns, {})
    examples: dict[str, list[str]] = {kind: [] for kind in ("date", "issued", "born")}
    for row in filter(None, rows):
        if not (sought := [kind for kind in examples if kind in columns and not examples[kind]]):
            break
        for kind in sought:
            examples[kind] += filter(_shows_the_month, [bare.cell(row, kind)])
    return _Layout(header, columns, examples, drafts, drafts and any(map(marks_a_draft, header)))


def _unbroken(layout: _Layout, records: Iterable[_Record]) -> Iterator[list[str] | None]:
    """Yield the rows, with None for one whose text runs on, unquoted, in the lines below it.

    Database tools save text so, and its first line alone would seem to lack the other findings.
    """
    held: list[list[str] | None] = []
    is_open = False
    for row, is_closed in records:
        if row is not None and not any(row):
            continue
        if row and is_open and _goes_on(layout, row):
            held = [None]
        else:
            yield from held
            held = [row]
            is_open = bool(row and not is_closed and len(row) - 1 in layout.columns["text"])
    yield from held


def _goes_on(layout: _Layout, row: Sequence[str]) -> bool:
    """Return whether a line is more of a report's text, and has no key of its own."""
    if _FOOTER.match(row[0]) or list(row) == list(layout.header):
        return False
    key = layout.cell(row, "accession") or layout.cell(row, "study")
    is_short = len(row) < len(layout.header)
    has_number = re.search(r"\d", key) and len(row) > 1
    return bool(_WORDS.search(key)) or (is_short and not has_number)


def _versions(
    layout: _Layout, rows: Iterable[Sequence[str] | None]
) -> Iterator[ReportVersion | Skipped]:
    header = layout.header
    for row in rows:
        if row is None or any(row[len(header) :]):  # a separator has cut its text
            yield Skipped(SkipReason.DAMAGED)
        elif any(map(is_rounded, layout.cells(row, "accession"))):
            yield Skipped(SkipReason.ROUNDED_KEY)
        elif any(row) and list(row) != list(header):
            yield from guarded(_in_row(row, layout))


def _shows_the_month(cell: str) -> bool:
    found = re.match(r"(\d\d?)[-/](\d\d?)[-/]\d{4}", cell)
    return bool(found and max(int(found[1]), int(found[2])) > 12 and read_dates([cell]))


def _in_row(row: Sequence[str], layout: _Layout) -> Iterator[ReportVersion]:
    positions = [n for n in layout.columns["text"] if n < len(row)]
    sections = (re.sub(_NO_SECTION, "", squashed(layout.header[n])) for n in positions)
    pieces = [(section_named(s), plain(row[n])) for s, n in zip(sections, positions, strict=True)]
    # A column of whole reports repeats those of their sections.
    whole = [text for section, text in pieces if not section]
    pieces = [p for p in pieces if p[0] in ("", ADDENDUM) or not any(p[1] in w for w in whole)]
    text, addenda = assemble(pieces)
    study = layout.cell(row, "study")
    uid = study if UID.fullmatch(study) else ""
    written = layout.cell(row, "accession") or ("" if uid else study)
    numbers = re.split(r" *[;|] *|, +|,(?=\D|\d{4})", written) if written else []
    parts = (" ".join(layout.cells(row, kind)) for kind in ("family", "given"))
    names = ["^".join(parts).strip("^"), *layout.cells(row, "name")]
    issued, stated = layout.moment(row, "issued"), status_named(layout.cell(row, "status"))
    if layout.seeks_drafts and stated is ReportStatus.PRELIMINARY:
        stated = stated if says_unsigned(layout.cell(row, "status")) else None
    # Beside a column of drafts, a status is the signed report's.
    stated = ReportStatus.PRELIMINARY if layout.is_of_drafts else stated or status_in_banner(text)
    for number in numbers or [""]:
        yield ReportVersion(
            accessions={ACCESSION: number} if number else {},
            status=stated or ReportStatus.FINAL,
            states_status=bool(stated),
            text=text,
            addenda=addenda,
            study_uid=uid,
            patient=ReportPatient(
                tuple(layout.cells(row, "patient")),
                tuple(filter(None, names)),
                layout.moment(row, "born").date,
                (*numbers, *layout.cells(row, "born")),
            ),
            issued=moment(issued.date.replace("-", "") + issued.time),
            date=layout.moment(row, "date").date or issued.date,
            modality=modality_named(layout.cell(row, "modality")),
            procedure=layout.cell(row, "procedure"),
            indication="; ".join(layout.cells(row, "indication")),
        )
