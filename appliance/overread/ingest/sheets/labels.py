"""This module reads a label sheet: each column's role, and each row's keys, labels and groups."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from overread.core.cohort import UNKNOWN
from overread.core.errors import LabelError, join_names
from overread.ingest.images.examination import is_indication
from overread.ingest.images.header import age_group, sex_group, stated_age, whole_years
from overread.ingest.images.views import view_in
from overread.ingest.redaction import without_identifiers
from overread.ingest.sheets.cells import Label, Vocabulary, is_list, is_recorded, read_lists, word
from overread.ingest.sheets.columns import (
    KEY_KINDS,
    ColumnRole,
    SheetColumn,
    classify_column,
    role_by_heading,
    squashed,
)
from overread.ingest.sheets.dates import Moment, read_dates
from overread.ingest.sheets.table import Row, Table, Where, read_tables
from overread.ingest.sheets.wording import Wording

_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum(me)?:?|count:?", re.IGNORECASE)
_SECTION = re.compile(r"findings|impression|conclusion|indication|history|comparison|addendum")


@dataclass(frozen=True, slots=True)
class Hints:
    """The user's instructions for reading a sheet, which override what would be detected."""

    roles: Mapping[str, ColumnRole] = field(default_factory=dict)
    worksheet: str | None = None
    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    encoding: str | None = None


@dataclass(frozen=True, slots=True)
class LabelRow:
    """One row of a sheet. `keys` are as `numbered` gives them, and an empty label is unlabelled."""

    where: Where
    keys: Mapping[tuple[ColumnRole, int], str] = field(repr=False)
    labels: Mapping[str, Label] = field(default_factory=dict, repr=False)
    groups: Mapping[str, str] = field(default_factory=dict, repr=False)
    patient: str = field(default="", repr=False)
    report: str = field(default="", repr=False)
    moment: Moment = field(default=Moment(), repr=False)
    age: int | None = field(default=None, repr=False)
    indication: str = field(default="", repr=False)

    @property
    def view(self) -> str:
        """The view that the row states, in a column of views or in CheXpert's Frontal/Lateral."""
        planes = (
            view_in(v) for name, v in self.groups.items() if squashed(name) == "frontallateral"
        )
        return _known(self.groups).get("view") or next(planes, "")

    def without_view(self) -> "LabelRow":
        """Return the row without what it says of one image alone."""
        kept = {
            a: g for a, g in self.groups.items() if squashed(a) not in ("view", "frontallateral")
        }
        return replace(self, groups=kept)

    def merged(self, other: "LabelRow") -> "LabelRow":
        """Merge two rows about one study. Where both have a column, they must agree in it."""
        for what, ours, theirs in (
            ("label one study differently", self.labels, other.labels),
            ("put one study in different groups", _known(self.groups), _known(other.groups)),
            ("give one study two patients", _filled(self.patient), _filled(other.patient)),
            ("give one study two dates", _filled(self.moment.date), _filled(other.moment.date)),
        ):
            if any(theirs.get(name, value) != value for name, value in ours.items()):
                remedy = "Correct or remove one of them"
                if self.where.worksheet != other.where.worksheet:
                    remedy += ", or give --worksheet"
                raise LabelError(
                    f"Rows {self.where} and {other.where} {what}.", remedy=f"{remedy}."
                )
        return replace(
            self,
            labels={**self.labels, **other.labels},
            groups={**other.groups, **self.groups, **_known(other.groups)},
            patient=self.patient or other.patient,
            report=_both(self.report, other.report),
            moment=max(self.moment, other.moment),
            age=other.age if self.age is None else self.age,
            indication=_both(self.indication, other.indication),
        )


@dataclass(frozen=True, slots=True)
class Sheet:
    """A label sheet.

    `columns` are by worksheet, and `skipped` are the rows of totals, notes and repeated headers.
    """

    columns: Mapping[str, Sequence[SheetColumn]]
    entries: Sequence[LabelRow] = field(repr=False)
    skipped: Sequence[Where]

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

    tables = [t for t in read_tables(path, is_key, hints.worksheet, hints.encoding) if t.rows]
    if not tables:
        raise LabelError(
            "The label sheet has no rows under a key column.",
            remedy="Head one AccessionNumber, StudyInstanceUID, SOPInstanceUID or File, "
            "or name it: --column HEADING=accession.",
        )
    headings = {squashed(heading) for table in tables for heading in table.header.cells}
    if absent := [heading for heading in hints.roles if squashed(heading) not in headings]:
        raise LabelError(
            f"The label sheet has no column {join_names(absent)}.",
            remedy="`overread ingest --dry-run` lists its columns.",
        )

    columns: dict[str, list[SheetColumn]] = {}
    skipped: list[Where] = []
    entries: list[LabelRow] = []
    lists: dict[Where, str] = {}
    meanings = hints.vocabulary.meanings()
    for table in tables:
        name = table.worksheet if len(tables) > 1 else ""
        non_data = _non_data_rows(table, role_of)
        rows = [row for row in table.rows if row.number not in non_data]
        skipped += [Where(name, number) for number in sorted(non_data)]
        columns[name] = found = _columns(table.header, rows, stated, meanings, wording)
        _check_widths(table, rows, name)
        entries += _entries(rows, found, name, meanings)
        for column in _having(found, ColumnRole.LIST):
            lists |= {Where(name, row.number): row[column.position] for row in rows}

    from_lists = read_lists(lists, hints.vocabulary, lambda name: wording.findings.get(name, name))
    entries = [_with_list(entry, from_lists.get(entry.where)) for entry in entries]
    return Sheet(columns, entries, skipped)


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


def _known(groups: Mapping[str, str]) -> dict[str, str]:
    return {attribute: group for attribute, group in groups.items() if group != UNKNOWN}


def _filled(text: str) -> dict[str, str]:
    return {"": text} if text else {}


def _both(one: str, other: str) -> str:
    return one if other in one else f"{one}\n{other}".strip()


def _having(columns: Sequence[SheetColumn], *roles: ColumnRole) -> list[SheetColumn]:
    return [column for column in columns if column.role in roles]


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
        if row.filled > 1 or " " not in first or re.search(r"\.\w{3,4}$", first):
            return False
        lists_findings = roles.get(n) is ColumnRole.LIST and is_list(first)
        return not lists_findings and (n, first.count(" ")) not in spacings

    return {row.number for row in table.rows if is_non_data(row)}


def _columns(
    header: Row,
    rows: Sequence[Row],
    stated: Mapping[str, ColumnRole],
    meanings: Mapping[str, Label],
    wording: Wording,
) -> list[SheetColumn]:
    found = []
    for n in range(max(len(row.cells) for row in (header, *rows))):
        heading, cells = header[n], [row[n] for row in rows]
        if heading or any(cells):
            role = stated.get(squashed(heading))
            found.append(classify_column(n, heading, cells, role, meanings, wording.findings))
    # Beside the findings' own columns, "Diagnosis" is more likely the referrer's than the image's.
    for n, column in enumerate(found if _having(found, ColumnRole.FINDING) else ()):
        if column.role is ColumnRole.LIST and squashed(column.heading) not in stated:
            found[n] = replace(
                column, role=ColumnRole.IGNORE, why="findings have columns of their own"
            )
    _check_columns(found)
    return found


def _check_columns(columns: Sequence[SheetColumn]) -> None:
    met: dict[tuple[ColumnRole, str], SheetColumn] = {}
    for column in _having(columns, ColumnRole.FINDING, ColumnRole.LIST, ColumnRole.GROUP):
        if (first := met.setdefault((column.role, column.name), column)) is not column:
            raise LabelError(
                f"Two columns, {first.heading!r} and {column.heading!r}, stand for the same thing.",
                remedy="Remove one of them, or give --column HEADING=ignore.",
            )


def _check_widths(table: Table, rows: Sequence[Row], worksheet: str) -> None:
    for row in rows if table.ragged else ():
        if any(row.cells[len(table.header.cells) :]):
            raise LabelError(
                f"Row {Where(worksheet, row.number)} has more cells than the header.",
                remedy="Put quotation marks around any cell that holds the separator.",
            )


def _entries(
    rows: Sequence[Row],
    columns: Sequence[SheetColumn],
    worksheet: str,
    meanings: Mapping[str, Label],
) -> Iterator[LabelRow]:
    findings = [(c, _meanings_in(c, rows, meanings)) for c in _having(columns, ColumnRole.FINDING)]
    groups = [(column, _spellings(column, rows)) for column in _having(columns, ColumnRole.GROUP)]
    keys, patients, reports = (
        _having(columns, *r) for r in (KEY_KINDS, [ColumnRole.PATIENT], [ColumnRole.REPORT])
    )
    private, reasons = _having(columns, ColumnRole.PRIVATE), _having(columns, ColumnRole.INDICATION)
    ages = [column for column, _ in groups if column.name == "age"]
    dates = _having(columns, ColumnRole.DATE)
    moments = (read_dates([row[dates[0].position] for row in rows]) if dates else None) or {}
    for row in rows:
        where, labels = Where(worksheet, row.number), {}
        for column, meant in findings:
            if (label := meant.get(row[column.position])) is None:
                raise LabelError(
                    f"Row {where}: the cell under {column.heading!r} is not a label.",
                    remedy="Write 1 or 0, yes or no, or leave it blank. Or say what it means, with "
                    "--word WORD=positive, or what the column is, with --column HEADING=ROLE.",
                )
            labels[column.name] = label
        personal = [row[column.position] for column in private]
        numbers = [row[column.position] for column in (*keys, *patients)]
        indication = "; ".join(filter(is_indication, (row[each.position] for each in reasons)))
        report = _report_in(row, reports)
        yield LabelRow(
            where,
            numbered((column.role, row[column.position]) for column in keys),
            labels,
            {column.name: spelt[row[column.position]] for column, spelt in groups},
            row[patients[0].position] if patients else "",
            report and without_identifiers(report, personal, numbers),
            moments[row[dates[0].position]] if dates else Moment(),
            whole_years(stated_age(row[ages[0].position])) if ages else None,
            indication and without_identifiers(indication, personal, numbers, in_any_case=True),
        )


def _report_in(row: Row, columns: Sequence[SheetColumn]) -> str:
    """Join a row's report columns. Of several, each that is one section gets its heading."""
    pieces = []
    for column in columns:
        if text := row[column.position]:
            section = _SECTION.search(squashed(column.heading)) if columns[1:] else None
            pieces.append(f"{section[0].capitalize()}:\n{text}" if section else text)
    return "\n".join(pieces)


def _meanings_in(
    column: SheetColumn, rows: Sequence[Row], meanings: Mapping[str, Label]
) -> dict[str, Label | None]:
    cells = {row[column.position] for row in rows}
    found = {cell: meanings.get(word(cell)) for cell in cells}
    if "+" in cells:
        found |= dict.fromkeys(cells & {"-", "\u2013", "\u2212"}, "no")
    return found


def _spellings(column: SheetColumn, rows: Sequence[Row]) -> dict[str, str]:
    """Return each cell's group. Spellings that differ only in case become the commonest."""
    cells = Counter(row[column.position] for row in rows)
    values = {cell: group_value(column.name, cell) for cell in cells}
    usual: dict[str, str] = {}
    for cell, _ in cells.most_common():
        usual.setdefault(word(values[cell]), re.sub(r"^(\d+)[.,]0+$", r"\1", values[cell]))
    return {cell: usual[word(value)] for cell, value in values.items()}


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
    return replace(entry, labels={**labels, **entry.labels} if entry.labels else labels)
