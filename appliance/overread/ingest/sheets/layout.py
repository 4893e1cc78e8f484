"""This module settles the roles that depend on a table's other columns, and checks its cells."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from overread.core.consensus import Label
from overread.core.errors import LabelError
from overread.ingest.sheets import headings
from overread.ingest.sheets.cells import is_error, listed, word
from overread.ingest.sheets.columns import (
    KEY_KINDS,
    LIST_UNREAD,
    SIIM_MASKS,
    STATED,
    UNNAMED,
    ColumnRole,
    SheetColumn,
    having,
    role_by_heading,
    squashed,
)
from overread.ingest.sheets.grid import UNCALCULATED, Row, uncalculated
from overread.ingest.sheets.table import Table, Where

_UNUSED = (ColumnRole.IGNORE, ColumnRole.PRIVATE, ColumnRole.BOX)
_OPTIONAL = (ColumnRole.GROUP, ColumnRole.INDICATION)
"""In these an error is only an unknown value, as is an age computed from a blank birth date."""
_NOT_AFFIRMED = ("absent", "negative", "negated", "neg", "uncertain", "possible")
_OF_THE_REFERRER = re.compile(r"diagnos[ie]s|patholog(y|ies)")


def full_headings(table: Table, known: Collection[str]) -> Row:
    """Return a table's header, with what a second row of headings adds to each."""
    own = table.header.cells
    # What lies over a key is a title, or a name for the keys.
    titles = {table.above[n] for n, each in enumerate(own) if role_by_heading(each) in KEY_KINDS}
    cells = [
        heading
        if role_by_heading(heading) not in (None, ColumnRole.LIST) or table.above[n] in titles
        else headings.under(table.above[n], heading, known, is_certain=table.has_merged_headings)
        for n, heading in enumerate(own)
    ]
    return Row(table.header.number, cells)


def settle(
    columns: Sequence[SheetColumn], rows: Sequence[Row], known: Collection[str]
) -> list[SheetColumn]:
    """Return the columns, each with the role that it has beside the others."""
    found = {column.position: column for column in columns}
    for step in (_masks, _repeats, _readers_columns, _lists):
        changed = list(step(list(found.values()), rows, known))
        found |= {c.position: c for c in changed if found[c.position].why != STATED}
    met: dict[tuple[ColumnRole, str, str], SheetColumn] = {}
    for column in having(found.values(), ColumnRole.FINDING, ColumnRole.LIST, ColumnRole.GROUP):
        first = met.setdefault((column.role, column.name, column.reader), column)
        is_continued = column.role is ColumnRole.LIST and _stem(first) == _stem(column)
        if first is not column and not is_continued:
            raise LabelError(
                f"Two columns, {first.heading!r} and {column.heading!r}, stand for the same thing.",
                remedy="Remove one of them, or give --column HEADING=ignore.",
            )
    return list(found.values())


def _stem(column: SheetColumn) -> str:
    return squashed(column.heading).rstrip("0123456789")


def _ignored(column: SheetColumn, why: str) -> SheetColumn:
    return replace(column, role=ColumnRole.IGNORE, name="", reader="", why=why)


def _masks(
    columns: Sequence[SheetColumn], rows: Sequence[Row], _: Collection[str]
) -> Iterator[SheetColumn]:
    """Recognise the SIIM-ACR sheet, which has two columns and writes -1 for no pneumothorax."""
    is_headed_so = [squashed(each.heading) for each in columns] == ["imageid", "encodedpixels"]
    if is_headed_so and any(word(row[columns[1].position]) == "-1" for row in rows):
        yield replace(columns[1], role=ColumnRole.FINDING, name="pneumothorax", why=SIIM_MASKS)


def _repeats(
    columns: Sequence[SheetColumn], rows: Sequence[Row], _: Collection[str]
) -> Iterator[SheetColumn]:
    """Where a study has several rows, find the columns that tell those rows apart."""
    keys, studies = having(columns, *KEY_KINDS), defaultdict(list)
    for row in rows:
        studies[tuple(row[key.position].casefold() for key in keys)].append(row)
    if not (repeated := [own for key, own in studies.items() if any(key) and own[1:]]):
        return

    def varies(column: SheetColumn) -> bool:
        return any(len({row[column.position] for row in own} - {""}) > 1 for own in repeated)

    boxes = headings.box_headings([column.heading for column in columns])
    readers = [c for c in columns if headings.is_reader(c.heading) and c.why != STATED]
    reader = None if having(columns, ColumnRole.READER) else max(readers, key=varies, default=None)
    for column in columns:
        if column is reader:
            yield replace(column, role=ColumnRole.READER, name="", why="studies have several rows")
        elif column.heading in boxes:
            yield replace(column, role=ColumnRole.BOX, name="", why="studies have several rows")
        elif column.is_guessed_group and varies(column):
            yield _ignored(column, "it varies within a study")


def _readers_columns(
    columns: Sequence[SheetColumn], *_: Sequence[Row] | Collection[str]
) -> Iterator[SheetColumn]:
    findings = having(columns, ColumnRole.FINDING)
    settled = {column.name for column in findings if not column.reader}
    by_readers = {column.name for column in findings if column.reader} - settled
    for column in findings:
        if column.reader and column.name in settled:
            yield _ignored(column, "the finding has a column of its own")
        elif (name := headings.adjudicated(column.heading)) in by_readers:
            yield replace(column, name=name, reader="adjudicator", why="it overrules the readers")


def _lists(
    columns: Sequence[SheetColumn], rows: Sequence[Row], known: Collection[str]
) -> Iterator[SheetColumn]:
    """Beside the findings' own columns, leave out a list that may be something else."""
    own = {column.name for column in having(columns, ColumnRole.FINDING)}
    lists = having(columns, ColumnRole.LIST)
    cells = {row[column.position] for column in lists for row in rows} if own else ()
    names_findings = any(name in known or name in own for cell in cells for name in listed(cell))
    is_faulty = any(cell == UNCALCULATED or is_error(cell) for cell in cells)
    is_read = names_findings or is_faulty or own.isdisjoint(known)
    for column in lists if own else ():
        if not is_read or _OF_THE_REFERRER.fullmatch(_stem(column)):
            yield _ignored(column, LIST_UNREAD)


def check_cells(
    columns: Sequence[SheetColumn],
    rows: Sequence[Row],
    worksheet: str,
    meanings: Mapping[str, Label],
) -> None:
    """Refuse a used column's errors and formulas with no result, and rows that could mislead."""
    for column in (each for each in columns if each.role not in _UNUSED):
        for row in rows:
            if (cell := row[column.position]) == UNCALCULATED:
                raise uncalculated(Where(worksheet, row.number), column.heading)
            if is_error(cell) and word(cell) not in meanings and column.role not in _OPTIONAL:
                raise LabelError(
                    f"Row {Where(worksheet, row.number)}: the cell under {column.heading!r} holds "
                    "a spreadsheet's error in place of a value.",
                    remedy="Repair its formula and save the sheet again, or give --column "
                    "HEADING=ignore.",
                )
    _check_continued_rows(columns, rows, worksheet, meanings)
    _check_listed_findings(columns, rows, worksheet, meanings)
    _check_legends(columns, meanings)


def _check_legends(columns: Sequence[SheetColumn], meanings: Mapping[str, Label]) -> None:
    """Refuse a heading such as `Effusion (1=no, 2=yes)`, whose codes would be read otherwise."""
    for column in having(columns, ColumnRole.FINDING):
        for code, said in headings.legend_in(column.heading):
            if meanings.get(code) and meanings.get(word(said)) not in (None, meanings[code]):
                raise LabelError(
                    f"The heading {column.heading!r} gives {code} another meaning than it is read "
                    "with.",
                    remedy="Write 1 for present and 0 for absent. If all findings are coded alike, "
                    "you can instead say how, as in --word 1=negative --word 2=positive.",
                )


def _check_continued_rows(
    columns: Sequence[SheetColumn],
    rows: Sequence[Row],
    worksheet: str,
    meanings: Mapping[str, Label],
) -> None:
    """Refuse a blank that would be negative only because CSV has split a merged key cell."""
    keys, findings = having(columns, *KEY_KINDS), having(columns, ColumnRole.FINDING)
    keyed = None
    for row in rows if meanings[""] == "no" else ():
        if any(row[key.position] for key in keys):
            keyed = row
        elif keyed and any(
            meanings.get(word(row[c.position])) == "yes" and not keyed[c.position] for c in findings
        ):
            raise LabelError(
                f"Row {Where(worksheet, row.number)} has a finding and no key. If it goes on from "
                f"row {keyed.number}, as under a merged cell, that row's blank is no negative.",
                remedy="Give each study one row, with its key and all its findings.",
            )


def _check_listed_findings(
    columns: Sequence[SheetColumn],
    rows: Sequence[Row],
    worksheet: str,
    meanings: Mapping[str, Label],
) -> None:
    """Refuse a list beside a column such as `Present`, where that denies what the row lists."""
    for names, answer in ((n, a) for n in having(columns, ColumnRole.LIST) for a in columns):
        denials = _denials(answer, {row[answer.position] for row in rows}, meanings)
        for row in rows if denials else ():
            if row[answer.position] in denials and listed(row[names.position]):
                raise LabelError(
                    f"Row {Where(worksheet, row.number)} lists a finding under {names.heading!r}, "
                    f"and {answer.heading!r} may say that it is absent.",
                    remedy="Give each finding a column of its own. If every listed finding is "
                    "present, give --column HEADING=ignore for the second column.",
                )


def _denials(column: SheetColumn, cells: set[str], meanings: Mapping[str, Label]) -> set[str]:
    """Return those of a column's cells that may deny the finding that their row lists."""
    heading = column.heading
    if column.why == UNNAMED and headings.is_answer(heading):
        masks = {cell for cell in cells if " " in cell} if headings.is_mask(heading) else set()
        return {cell for cell in cells - masks if meanings.get(word(cell)) != "yes"}
    if column.why == STATED:
        return set()
    if squashed(heading) in ("negated", "isnegated", "negation"):
        return {cell for cell in cells if meanings.get(word(cell)) == "yes"}
    return (
        {c for c in cells if word(c) in _NOT_AFFIRMED} if headings.is_assertion(heading) else set()
    )
