"""This module reads a CSV file or a workbook as rows of text, numbered as in a spreadsheet."""

import csv
import io
import re
import sys
import unicodedata
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import charset_normalizer

from overread.core.errors import LabelError, join_names
from overread.ingest import limits
from overread.ingest.sheets.grid import UNCALCULATED, Grid, Row, too_large, uncalculated
from overread.ingest.sheets.merging import split_header, unmerged
from overread.ingest.sheets.workbooks import Worksheet, worksheets

EXACT_DIGITS = 15
"""A spreadsheet keeps only this many digits of a number."""

SEPARATORS = ",;\t|"
# UTF-16 and UTF-32 only with their byte order mark: almost any bytes are valid UTF-16.
_USUAL_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
TITLE_ROWS = 50
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u00ad"))
_FORMULA = re.compile(r"=([A-Z][A-Z0-9._]*\(.*\)|\$?[A-Z]{1,3}\$?\d+([-+*&=<>].*)?)", re.IGNORECASE)


@dataclass(frozen=True, slots=True, order=True)
class Where:
    """The place of a row. The worksheet is named only where several were read."""

    worksheet: str
    number: int

    @property
    def cited(self) -> int | str:
        return f"{self.number} of {self.worksheet!r}" if self.worksheet else self.number

    def __str__(self) -> str:
        return str(self.cited)


@dataclass(frozen=True, slots=True)
class Table:
    """A header and its rows.

    Attributes:
        above: The heading over each column's group, in a header of two rows.
        ragged: It is delimited text, in which a separator can be out of place.
        has_merged_headings: `above` is the file's own, and was not guessed from blank cells.
        may_be_stale: Its formulas are calculated only on request.
    """

    worksheet: str
    header: Row
    rows: Sequence[Row]
    above: Row
    ragged: bool = False
    has_merged_headings: bool = False
    hidden_rows: Collection[int] = ()
    hidden_columns: Collection[int] = ()
    may_be_stale: bool = False

    def is_overfull(self, row: Row) -> bool:
        """Return whether a stray separator has pushed one of a row's cells past the header."""
        return self.ragged and any(row.cells[len(self.header.cells) :])


def read_tables(
    path: Path,
    is_heading: Callable[[str], bool],
    worksheet: str | None = None,
    encoding: str | None = None,
    *,
    mark_uncalculated: bool = False,
) -> list[Table]:
    """Return each visible worksheet with a header: a row near the top with a known heading.

    A formula with no result is refused under a known heading, and is blank elsewhere. A caller that
    checks its own columns can `mark_uncalculated` cells instead, with `UNCALCULATED`.
    """
    content = read_bounded(path)
    try:
        with warnings.catch_warnings(action="ignore"):
            if (sheets := worksheets(content)) is not None:
                tables = _workbook(sheets, is_heading, worksheet)
            else:
                tables = _delimited(decoded(content, encoding), is_heading)
    except LabelError:
        raise
    except Exception:  # a parser's message could quote a cell
        raise LabelError(
            "The sheet cannot be read.",
            remedy="Save it again as CSV or XLSX, without a password.",
        ) from None
    return tables if mark_uncalculated else [_without_marks(t, is_heading) for t in tables]


def read_bounded(path: Path) -> bytes:
    with path.open("rb") as stream:
        content = stream.read(limits.SHEET_BYTES + 1)
    if len(content) > limits.SHEET_BYTES:
        raise too_large(f"{limits.SHEET_BYTES // limits.MIB} MiB")
    return content


def decoded(content: bytes, encoding: str | None = None) -> str:
    """Decode text, in the given encoding or one of a few usual ones.

    If it may guess among all code pages, the detector garbles a sheet's few accented words.
    """
    among = [encoding] if encoding else _USUAL_ENCODINGS
    if (
        best := charset_normalizer.from_bytes(content, threshold=1, cp_isolation=among).best()
    ) is None:
        raise LabelError(
            f"The file is not text in {encoding or 'Unicode or Windows-1252'}.",
            remedy="Save it as UTF-8 or XLSX, or name its code page with --encoding.",
        )
    return str(best)


def _without_marks(table: Table, is_heading: Callable[[str], bool]) -> Table:
    rows = []
    for row in table.rows:
        if UNCALCULATED in row.cells:
            for n, heading in enumerate(table.header.cells):
                if row[n] == UNCALCULATED and is_heading(heading):
                    raise uncalculated(row.number, heading)
            row = replace(row, cells=tuple("" if c == UNCALCULATED else c for c in row.cells))
        if any(row.cells):
            rows.append(row)
    return replace(table, rows=rows)


def _table(
    name: str, rows: Sequence[Row], grid: Grid, is_heading: Callable[[str], bool]
) -> Table | None:
    if not (named := _header(rows, is_heading)):
        return None
    keys = [n for n, heading in enumerate(named.cells) if is_heading(heading)]
    above, header, body = split_header(rows, rows.index(named), keys, grid.merged)
    if UNCALCULATED in header.cells:
        raise uncalculated(header.number, "")
    return Table(
        name,
        header,
        unmerged(body, grid.merged, keys),
        above,
        has_merged_headings=any(each.top == above.number for each in grid.merged),
        hidden_rows=grid.hidden_rows,
        hidden_columns=grid.hidden_columns,
        may_be_stale=grid.may_be_stale,
    )


def _workbook(
    sheets: Sequence[Worksheet], is_heading: Callable[[str], bool], only: str | None
) -> list[Table]:
    names, tables = [sheet.name for sheet in sheets], []
    for name, visible, read in sheets:
        if visible if only is None else name.strip().casefold() == only.strip().casefold():
            grid = read()
            if table := _table(name, list(_rows(grid.records)), grid, is_heading):
                tables.append(table)
    if only is not None and only.strip().casefold() not in [n.strip().casefold() for n in names]:
        raise LabelError(
            f"There is no worksheet {only!r}.", remedy=f"Choose from: {join_names(names)}."
        )
    return tables


def _delimited(text: str, is_heading: Callable[[str], bool]) -> list[Table]:
    text = re.sub(r'\A"?sep=."?\s*?[\r\n]+', "", text)  # a hint to Excel, which hides that line

    if max(map(text.count, SEPARATORS)) > limits.SHEET_CELLS:
        raise too_large(f"{limits.SHEET_CELLS:,} cells")

    def records(separator: str, strict: bool) -> Iterator[list[str]]:
        lines = io.StringIO(text, newline="")
        return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)

    def width(separator: str) -> int:
        top: list[Row] = []
        with suppress(csv.Error):  # the rows above a faulty one stay, and it is named below
            top.extend(islice(_rows(records(separator, False)), TITLE_ROWS))
        return header.filled if (header := _header(top, is_heading)) else 0

    if not width(separator := max(SEPARATORS, key=width)):
        return []
    rows: list[Row] = []
    try:  # strictly, or an open quote would swallow the rows below it
        for row in _rows(records(separator, True)):
            rows.append(row)
    except csv.Error as error:
        after = f"After row {rows[-1].number if rows else 0}"
        if "field limit" in str(error):
            raise LabelError(
                f"{after}, a cell has over {csv.field_size_limit():,} characters.",
                remedy="Shorten it, or close the quotation mark that it opens with.",
            ) from None
        raise LabelError(
            f"{after}, a quotation mark is out of place.",
            remedy="Close or remove it, or save the sheet again from a spreadsheet.",
        ) from None
    table = _table("", rows, Grid(()), is_heading)
    return [replace(table, ragged=True)] if table else []


def _header(rows: Sequence[Row], is_heading: Callable[[str], bool]) -> Row | None:
    """Return the fullest row with a known heading, since a title may happen to have one too."""
    candidates = (row for row in rows[:TITLE_ROWS] if any(map(is_heading, row.cells)))
    return max(candidates, key=lambda row: row.filled, default=None)


def _rows(records: Iterable[Sequence[object]]) -> Iterator[Row]:
    cells = kept = 0
    for number, record in enumerate(records, start=1):
        cells += len(record) or 1
        if cells > limits.SHEET_CELLS:
            raise too_large(f"{limits.SHEET_CELLS:,} cells")
        if any(record[limits.SHEET_COLUMNS :]):
            raise too_large(f"{limits.SHEET_COLUMNS:,} columns")
        if any(texts := tuple(map(cell_text, record[: limits.SHEET_COLUMNS]))):
            if (kept := kept + 1) > limits.SHEET_ROWS:
                raise too_large(f"{limits.SHEET_ROWS:,} rows")
            yield Row(number, texts)


def cell_text(cell: object) -> str:
    if isinstance(cell, int | float) and abs(cell) >= 10**EXACT_DIGITS:
        return f"{cell:E}"  # a spreadsheet has lost its last digits, and this shows it
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    text = "" if cell is None else str(cell)
    text = (
        text if text.isascii() else unicodedata.normalize("NFC", text.translate(_INVISIBLE))
    ).strip()
    # Two ways to make Excel keep a number as text.
    if text.startswith(("=", "'")) and (kept := re.fullmatch(r'="([^"]*)"|\'(\d+)', text)):
        text = kept[1] or kept[2] or ""
    elif text.startswith("=") and _FORMULA.fullmatch(text):
        text = UNCALCULATED  # as a script writes a formula into a CSV file
    return sys.intern(text) if len(text) < 8 else text
