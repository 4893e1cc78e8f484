"""This module reads a label sheet: each column's role, and each row's keys, labels and groups."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from overread.core.cohort import UNKNOWN
from overread.core.consensus import DisagreementRule, Label
from overread.core.errors import LabelError, join_names
from overread.ingest import limits
from overread.ingest.images.examination import is_indication
from overread.ingest.images.header import age_group, sex_group, stated_age, whole_years
from overread.ingest.images.views import view_in
from overread.ingest.redaction import Identifiers, without_secrets
from overread.ingest.sheets import layout
from overread.ingest.sheets.cells import (
    Vocabulary,
    is_error,
    is_list,
    is_recorded,
    read_lists,
    word,
)
from overread.ingest.sheets.columns import (
    KEY_KINDS,
    ColumnRole,
    SheetColumn,
    classify_column,
    having,
    role_by_heading,
    squashed,
)
from overread.ingest.sheets.dates import Moment, read_dates
from overread.ingest.sheets.grid import Row
from overread.ingest.sheets.label_row import LabelRow
from overread.ingest.sheets.part import Part, remarks_on
from overread.ingest.sheets.readers import ReaderRow, combine, reader_rows
from overread.ingest.sheets.table import Table, Where, read_tables
from overread.ingest.sheets.wording import Wording

_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum(me)?:?|count:?", re.IGNORECASE)
_SECTION = re.compile(r"findings|impression|conclusion|indication|history|comparison|addendum")


@dataclass(frozen=True, slots=True)
class Hints:
    """The user's instructions for reading a sheet, which override what would be detected.

    Attributes:
        findings: The finding of each column whose heading does not name it.
        disagreement: The rule for readers. With one, rows that name no reader are each a reader's.
    """

    roles: Mapping[str, ColumnRole] = field(default_factory=dict)
    worksheet: str | None = None
    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    encoding: str | None = None
    findings: Mapping[str, str] = field(default_factory=dict)
    disagreement: DisagreementRule | None = None


@dataclass(frozen=True, slots=True)
class Sheet:
    """A label sheet.

    Attributes:
        columns: Those of each worksheet.
        skipped: The rows of totals, notes and repeated headers.
        combined: The number of rows that were joined to an earlier row about their study.
        remarks: What its user should know of how its rows were read.
    """

    columns: Mapping[str, Sequence[SheetColumn]]
    entries: Sequence[LabelRow] = field(repr=False)
    skipped: Sequence[Where]
    combined: int = 0
    remarks: Sequence[str] = ()

    @property
    def findings(self) -> list[str]:
        return list(dict.fromkeys(finding for entry in self.entries for finding in entry.labels))


def read_sheet(path: Path, wording: Wording, hints: Hints | None = None) -> Sheet:
    hints = hints or Hints()
    stated = {squashed(heading): role for heading, role in hints.roles.items()}

    def role_of(heading: str) -> ColumnRole | None:
        return stated.get(squashed(heading)) or role_by_heading(heading)

    def is_key(heading: str) -> bool:
        return role_of(heading) in KEY_KINDS

    read = read_tables(path, is_key, hints.worksheet, hints.encoding, mark_uncalculated=True)
    if not (tables := [table for table in read if table.rows]):
        raise LabelError(
            "The label sheet has no rows under a key column.",
            remedy="Head one AccessionNumber, StudyInstanceUID, SOPInstanceUID or File, "
            "or name it: --column HEADING=accession.",
        )
    headers = [layout.full_headings(table, wording.findings) for table in tables]
    met = {squashed(h) for header in (*headers, *(t.header for t in tables)) for h in header.cells}
    if absent := [heading for heading in hints.roles if squashed(heading) not in met]:
        raise LabelError(
            f"The label sheet has no column {join_names(absent)}.",
            remedy="`overread ingest --dry-run` lists its columns.",
        )

    parts: list[Part] = []
    skipped: list[Where] = []
    meanings = hints.vocabulary.meanings()
    for table, header in zip(tables, headers, strict=True):
        name = table.worksheet if len(tables) > 1 else ""
        non_data = _non_data_rows(table, role_of)
        rows = [row for row in table.rows if row.number not in non_data]
        skipped += [Where(name, number) for number in sorted(non_data)]
        found = _columns(table, header, rows, hints, meanings, wording)
        _check_widths(table, rows, name)
        layout.check_cells(found, rows, name, meanings)
        parts.append(Part(name, table, found, rows))

    lists = {where: cell for part in parts for where, cell in part.lists().items()}
    from_lists = read_lists(lists, hints.vocabulary, lambda name: wording.findings.get(name, name))
    from_lists = _as_columns_name_them(from_lists, parts, wording)
    entries: list[LabelRow] = []
    of_readers: list[ReaderRow] = []
    for part in parts:
        own = [_with_list(e, from_lists.get(e.where)) for e in _entries(part, meanings)]
        if part.has_several_opinions or hints.disagreement:
            of_readers += reader_rows(part, own, meanings, is_ruled=bool(hints.disagreement))
        else:
            entries += own
    combined = combine(of_readers, hints.disagreement or DisagreementRule.MAJORITY)
    return Sheet(
        {part.worksheet: part.columns for part in parts},
        [*combined, *entries],
        skipped,
        len({each.row.where for each in of_readers}) - len(combined),
        list(remarks_on(parts)),
    )


def numbered(cells: Iterable[tuple[ColumnRole, str]]) -> dict[tuple[ColumnRole, int], str]:
    """Return a row's keys, by their role and their place among the columns with that role."""
    met: Counter[ColumnRole] = Counter()
    keys = {}
    for role, cell in cells:
        met[role] += 1
        if cell and role in KEY_KINDS:
            keys[role, met[role]] = cell
    return keys


def group_value(attribute: str, cell: str) -> str:
    """Return a cell's group. Age, sex and view take the same values as from a DICOM header."""
    if attribute == "age":
        return age_group(stated_age(cell))
    if attribute == "sex":
        return sex_group(cell)
    if attribute == "view":
        return "LATERAL" if cell.upper() == "L" else view_in(cell) or UNKNOWN
    plain = " ".join(unicodedata.normalize("NFKC", cell).split())
    return plain if is_recorded(cell) or word(cell) == "none" else UNKNOWN


def _non_data_rows(table: Table, role_of: Callable[[str], ColumnRole | None]) -> set[int]:
    """Return the numbers of the rows that are totals, repeated headers or notes.

    A note is a few words alone in their row. A key or a list of findings can look the same, and is
    kept, since to skip its row would change a label.
    """
    roles = dict(enumerate(map(role_of, table.header.cells)))
    keys = [n for n, role in roles.items() if role in KEY_KINDS]
    full = (row for row in table.rows if row.filled > 1 and row.cells != table.header.cells)
    spacings = {(n, row[n].count(" ")) for row in full for n in keys}

    def is_non_data(row: Row) -> bool:
        n, first = next((n, cell) for n, cell in enumerate(row.cells) if cell)
        if _TOTAL.fullmatch(first) or row.cells == table.header.cells:
            return True
        if row.filled > 1 or row.block or " " not in first or re.search(r"\.\w{3,4}$", first):
            return False
        lists_findings = roles.get(n) is ColumnRole.LIST and is_list(first)
        return not lists_findings and (n, first.count(" ")) not in spacings

    return {row.number for row in table.rows if is_non_data(row)}


def _columns(
    table: Table,
    header: Row,
    rows: Sequence[Row],
    hints: Hints,
    meanings: Mapping[str, Label],
    wording: Wording,
) -> list[SheetColumn]:
    stated = {squashed(heading): role for heading, role in hints.roles.items()}
    names = {squashed(heading): name for heading, name in hints.findings.items()}
    found = []
    for n in range(max(len(row.cells) for row in (header, *rows))):
        heading, cells = header[n], [row[n] for row in rows]
        if heading or any(cells):
            spelt = squashed(heading if squashed(heading) in stated else table.header[n])
            role, name = stated.get(spelt), names.get(spelt, "")
            found.append(classify_column(n, heading, cells, role, meanings, wording.findings, name))
    return layout.settle(found, rows, wording.findings)


def _check_widths(table: Table, rows: Sequence[Row], worksheet: str) -> None:
    for row in rows:
        if table.is_overfull(row):
            raise LabelError(
                f"Row {Where(worksheet, row.number)} has more cells than the header.",
                remedy="Put quotation marks around any cell that holds the separator.",
            )


def _entries(part: Part, meanings: Mapping[str, Label]) -> Iterator[LabelRow]:
    """Yield each row's entry. It lacks the labels of any reader who has columns of their own."""
    columns, rows = part.columns, part.rows
    findings = part.meanings(meanings).get("", {})
    groups = [(column, _spellings(column, rows)) for column in having(columns, ColumnRole.GROUP)]
    keys, patients, reports = (
        having(columns, *r) for r in (KEY_KINDS, [ColumnRole.PATIENT], [ColumnRole.REPORT])
    )
    private, reasons = having(columns, ColumnRole.PRIVATE), having(columns, ColumnRole.INDICATION)
    private += [c for c in having(columns, ColumnRole.READER) if "name" in squashed(c.heading)]
    ages = [column for column, _ in groups if column.name == "age"]
    dates = having(columns, ColumnRole.DATE)
    moments = (read_dates([row[dates[0].position] for row in rows]) if dates else None) or {}
    for row in rows:
        known = Identifiers(
            tuple(row[column.position] for column in private),
            tuple(row[column.position] for column in (*keys, *patients)),
        )
        indication = "; ".join(
            filter(is_indication, (_value(row[each.position]) for each in reasons))
        )
        report, where = _report_in(row, reports), part.where(row)
        limits.require_short(indication, limits.PROMPT_TEXT, f"The indication in row {where}")
        own = {column.name: spelt[row[column.position]] for column, spelt in groups}
        for group in own.values():
            limits.require_short(group, limits.NAME_TEXT, f"A group in row {where}")
        yield LabelRow(
            where,
            numbered((column.role, row[column.position]) for column in keys),
            part.labels(row, findings),
            own,
            _value(row[patients[0].position]) if patients else "",
            report and without_secrets(report, known.secrets().__contains__),
            moments[row[dates[0].position]] if dates else Moment(),
            whole_years(stated_age(_value(row[ages[0].position]))) if ages else None,
            indication and known.cut_from(indication),
        )


def _report_in(row: Row, columns: Sequence[SheetColumn]) -> str:
    """Join a row's report columns. Of several, each that is one section gets its heading."""
    pieces = []
    for column in columns:
        if text := _value(row[column.position]):
            section = _SECTION.search(squashed(column.heading)) if columns[1:] else None
            pieces.append(f"{section[0].capitalize()}:\n{text}" if section else text)
    return "\n".join(pieces)


def _value(cell: str) -> str:
    """Return a cell's text, of which a failed look-up, such as #N/A, has none."""
    return "" if is_error(cell) else cell


def _spellings(column: SheetColumn, rows: Sequence[Row]) -> dict[str, str]:
    """Return each cell's group. Spellings that differ only in case become the commonest."""
    cells = Counter(row[column.position] for row in rows)
    values = {cell: group_value(column.name, _value(cell)) for cell in cells}
    usual: dict[str, str] = {}
    for cell, _ in cells.most_common():
        usual.setdefault(word(values[cell]), re.sub(r"^(\d+)[.,]0+$", r"\1", values[cell]))
    return {cell: usual[word(value)] for cell, value in values.items()}


def _as_columns_name_them(
    from_lists: dict[Where, dict[str, Label]], parts: Sequence[Part], wording: Wording
) -> dict[Where, dict[str, Label]]:
    """Give a listed finding the name that it has in a column of its own, if it has one."""
    own = (c.name for part in parts for c in having(part.columns, ColumnRole.FINDING))
    by_question = {wording.findings[name]: name for name in own if name in wording.findings}
    names = {n: by_question[asked] for n, asked in wording.findings.items() if asked in by_question}
    if not names:
        return from_lists
    return {
        where: {names.get(name, name): label for name, label in labels.items()}
        for where, labels in from_lists.items()
    }


def _with_list(entry: LabelRow, labels: Mapping[str, Label] | None) -> LabelRow:
    if labels is None:
        return entry
    if not entry.keys:  # under merged cells, it would make the row above look negative
        raise LabelError(
            f"Row {entry.where} lists findings and has no key.",
            remedy="Give each study one row, with its key and all its findings.",
        )
    if any(
        label and labels.get(name, "") not in ("", label) for name, label in entry.labels.items()
    ):
        raise LabelError(
            f"Row {entry.where}: the list of findings contradicts a finding's own column.",
            remedy="Correct one of them, or give --column HEADING=ignore.",
        )
    # A list's silence does not overrule a column that is blank or uncertain.
    own: dict[str, Label] = {
        n: label or ("yes" if labels.get(n) == "yes" else "") for n, label in entry.labels.items()
    }
    return replace(entry, labels={**labels, **own} if own else labels)
