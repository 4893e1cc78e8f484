"""This module reads the tables of an OpenDocument spreadsheet (ODF 1.3, part 3, section 9)."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from xml.etree.ElementTree import Element

from defusedxml.ElementTree import iterparse

from overread.ingest import limits
from overread.ingest.sheets.grid import UNCALCULATED, Grid, Merged, too_large

_OFFICE, _STYLE, _TABLE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}"
    for name in ("office", "style", "table", "text")
)
_CALC = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}"
_SPACES = {f"{_TEXT}s": " ", f"{_TEXT}tab": "\t", f"{_TEXT}line-break": "\n"}


def read_opendocument(xml: bytes) -> list[tuple[str, bool, Grid]]:
    """Return each table's name, whether it is visible, and its cells."""
    if xml.count(b"</table:table-row>") > limits.SHEET_ROWS:
        raise too_large(f"{limits.SHEET_ROWS:,} rows")
    tables, hidden_styles, table, cells = [], set(), _Table(), 0
    for _, element in iterparse(io.BytesIO(xml)):
        if element.tag == f"{_STYLE}style":
            if any(each.get(f"{_TABLE}display") == "false" for each in element):
                hidden_styles.add(element.get(f"{_STYLE}name"))
        elif element.tag == f"{_TABLE}table-column":
            table.add_column(element)
        elif element.tag == f"{_TABLE}table-row":
            if (cells := cells + table.add_row(element)) > limits.SHEET_CELLS:
                raise too_large(f"{limits.SHEET_CELLS:,} cells")
            element.clear()
        elif element.tag == f"{_TABLE}table":
            is_visible = element.get(f"{_TABLE}style-name", "") not in hidden_styles
            grid = Grid(table.records(), table.merged, table.hidden_rows, table.hidden_columns)
            tables.append((element.get(f"{_TABLE}name", ""), is_visible, grid))
            table = _Table()
    return tables


@dataclass(slots=True)
class _Table:
    """A table while it is read. A file gives a run of equal rows or cells once, with a count."""

    filled: dict[int, Sequence[object]] = field(default_factory=dict, repr=False)
    merged: list[Merged] = field(default_factory=list)
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)
    rows: int = 0
    columns: int = 0

    def add_column(self, column: Element) -> None:
        first, self.columns = self.columns, self.columns + _count(column, "columns-repeated")
        if _is_hidden(column):
            self.hidden_columns.update(range(first, min(self.columns, limits.SHEET_COLUMNS)))

    def add_row(self, row: Element) -> int:
        """Take in a run of rows, and return how many cells it has."""
        first, self.rows = self.rows + 1, self.rows + _count(row, "rows-repeated")
        cells: list[object] = []
        column = 0
        for cell in row:
            times, value = _count(cell, "columns-repeated"), _value(cell)
            down, across = _count(cell, "rows-spanned"), _count(cell, "columns-spanned")
            if down * across > 1:
                self.merged.append(Merged(first, first + down - 1, column, column + across - 1))
            if value != "":
                if column + times > limits.SHEET_COLUMNS:
                    raise too_large(f"{limits.SHEET_COLUMNS:,} columns")
                cells += [*repeat("", column - len(cells)), *repeat(value, times)]
            column += times
        if not cells:
            return 0
        numbers = range(first, self.rows + 1)
        if len(self.filled) + len(numbers) > limits.SHEET_ROWS:
            raise too_large(f"{limits.SHEET_ROWS:,} rows")
        self.filled |= dict.fromkeys(numbers, cells)
        self.hidden_rows.update(numbers if _is_hidden(row) else ())
        return len(cells) * len(numbers)

    def records(self) -> Iterator[Sequence[object]]:
        return (self.filled.get(n, ()) for n in range(1, max(self.filled, default=0) + 1))


def _count(element: Element, what: str) -> int:
    return max(int(element.get(f"{_TABLE}number-{what}", 1)), 1)


def _is_hidden(element: Element) -> bool:
    return element.get(f"{_TABLE}visibility", "visible") != "visible"


def _value(cell: Element) -> object:
    paragraphs = cell.findall(f"{_TEXT}p")
    shown, kind = "\n".join(map(_text, paragraphs)), cell.get(f"{_OFFICE}value-type")
    if cell.get(f"{_CALC}value-type") == "error" or shown.startswith(("#", "Err:")):
        return shown  # its value may be stored as 0
    if kind in ("float", "percentage", "currency") and (number := cell.get(f"{_OFFICE}value")):
        return float(number)
    if kind in ("date", "boolean"):
        return cell.get(f"{_OFFICE}{kind}-value", shown).replace("T", " ")
    stored = cell.get(f"{_OFFICE}string-value")
    if cell.get(f"{_TABLE}formula") and not paragraphs and stored is None:
        return UNCALCULATED
    return stored or shown


def _text(element: Element) -> str:
    pieces = (f"{_SPACES.get(each.tag) or _text(each)}{each.tail or ''}" for each in element)
    return (element.text or "") + "".join(pieces)
