"""This module reads a CSV file or a workbook as rows of text, numbered as in a spreadsheet."""

import csv
import io
import re
import sys
import unicodedata
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import charset_normalizer
import openpyxl
import xlrd
from openpyxl.utils.escape import unescape

from overread.core.errors import LabelError, join_names
from overread.ingest import limits

EXACT_DIGITS = 15
"""A spreadsheet keeps only this many digits of a number."""

_SEPARATORS = ",;\t|"
# UTF-16 and UTF-32 only with their byte order mark: almost any bytes are valid UTF-16.
_USUAL_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_TITLE_ROWS = 50
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u00ad"))
_XLSX, _XLS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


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
class Row:
    number: int
    cells: Sequence[str] = field(repr=False)

    def __getitem__(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


@dataclass(frozen=True, slots=True)
class Table:
    """A header and its rows. If it is `ragged`, a cell past the header means a stray separator."""

    worksheet: str
    header: Row
    rows: Sequence[Row]
    ragged: bool = False


def read_tables(
    path: Path,
    is_heading: Callable[[str], bool],
    worksheet: str | None = None,
    encoding: str | None = None,
) -> list[Table]:
    """Return each visible worksheet with a header: a row near the top with a known heading."""
    content = read_bounded(path)
    try:
        with warnings.catch_warnings(action="ignore"):
            if content.startswith((_XLSX, _XLS)):
                sheets = _xlsx(content) if content.startswith(_XLSX) else _xls(content)
                return _workbook(sheets, is_heading, worksheet)
            return _delimited(decoded(content, encoding), is_heading)
    except LabelError:
        raise
    except Exception:  # a parser's message could quote a cell
        raise LabelError(
            "The sheet cannot be read.",
            remedy="Save it again as CSV or XLSX, without a password.",
        ) from None


def read_bounded(path: Path) -> bytes:
    with path.open("rb") as stream:
        content = stream.read(limits.SHEET_BYTES + 1)
    if len(content) > limits.SHEET_BYTES:
        raise _too_large(f"{limits.SHEET_BYTES // limits.MIB} MiB")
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


def _too_large(limit: str) -> LabelError:
    return LabelError(
        f"The file is past the limit of {limit}.",
        remedy="Keep only the cohort's rows and the columns that it needs.",
    )


_Sheets = Iterator[tuple[str, bool, Iterable[Sequence[object]]]]
"""This yields each worksheet's name, whether it is visible, and its rows."""


def _xlsx(content: bytes) -> _Sheets:
    archive = zipfile.ZipFile(io.BytesIO(content))
    parts = archive.infolist()
    if sum(part.file_size for part in parts) > limits.WORKBOOK_BYTES:
        raise _too_large(f"{limits.WORKBOOK_BYTES // limits.MIB} MiB, unpacked")
    # Parsing would take a minute to find this out.
    rows = (archive.open(part).read(part.file_size).count(b"</row>") for part in parts)
    if sum(rows) > limits.SHEET_ROWS:
        raise _too_large(f"{limits.SHEET_ROWS:,} rows")
    book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # the stated size can be wrong
        # A cell's carriage return is stored as _x000D_, which openpyxl leaves as it is.
        cells = (
            [unescape(value) if isinstance(value, str) else value for value in row]
            for row in sheet.iter_rows(values_only=True)
        )
        yield sheet.title, sheet.sheet_state == "visible", cells


def _xls(content: bytes) -> _Sheets:
    def value(cell: xlrd.sheet.Cell) -> object:
        if cell.ctype == xlrd.XL_CELL_ERROR:  # its value is a small number, and may be 0
            return xlrd.error_text_from_code[cell.value]
        if cell.ctype == xlrd.XL_CELL_DATE:
            return xlrd.xldate_as_datetime(cell.value, book.datemode)
        return cell.value

    book = xlrd.open_workbook(file_contents=content, logfile=io.StringIO(), ragged_rows=True)
    for sheet in book.sheets():
        yield sheet.name, not sheet.visibility, (list(map(value, r)) for r in sheet.get_rows())


def _workbook(sheets: _Sheets, is_heading: Callable[[str], bool], only: str | None) -> list[Table]:
    names, tables = [], []
    for name, visible, records in sheets:
        names.append(name)
        if visible if only is None else name.strip().casefold() == only.strip().casefold():
            rows = list(_rows(records))
            if header := _header(rows, is_heading):
                tables.append(Table(name, header, rows[rows.index(header) + 1 :]))
    if only is not None and only.strip().casefold() not in [n.strip().casefold() for n in names]:
        raise LabelError(
            f"There is no worksheet {only!r}.", remedy=f"Choose from: {join_names(names)}."
        )
    return tables


def _delimited(text: str, is_heading: Callable[[str], bool]) -> list[Table]:
    text = re.sub(r'\A"?sep=."?\s*?[\r\n]+', "", text)  # a hint to Excel, which hides that line

    if max(map(text.count, _SEPARATORS)) > limits.SHEET_CELLS:
        raise _too_large(f"{limits.SHEET_CELLS:,} cells")

    def records(separator: str, strict: bool) -> Iterator[list[str]]:
        lines = io.StringIO(text, newline="")
        return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)

    def width(separator: str) -> int:
        try:
            top = list(islice(_rows(records(separator, False)), _TITLE_ROWS))
        except csv.Error:
            return 0
        return header.filled if (header := _header(top, is_heading)) else 0

    if not width(separator := max(_SEPARATORS, key=width)):
        return []
    rows: list[Row] = []
    try:  # strictly, or an open quote would swallow the rows below it
        for row in _rows(records(separator, True)):
            rows.append(row)
    except csv.Error:
        raise LabelError(
            f"After row {rows[-1].number if rows else 0}, a quotation mark is out of place.",
            remedy="Close or remove it, or save the sheet again from a spreadsheet.",
        ) from None
    header = _header(rows, is_heading)
    return [Table("", header, rows[rows.index(header) + 1 :], ragged=True)] if header else []


def _header(rows: Sequence[Row], is_heading: Callable[[str], bool]) -> Row | None:
    """Return the fullest row with a known heading, since a title may happen to have one too."""
    candidates = (row for row in rows[:_TITLE_ROWS] if any(map(is_heading, row.cells)))
    return max(candidates, key=lambda row: row.filled, default=None)


def _rows(records: Iterable[Sequence[object]]) -> Iterator[Row]:
    cells = kept = 0
    for number, record in enumerate(records, start=1):
        cells += len(record) or 1
        if cells > limits.SHEET_CELLS:
            raise _too_large(f"{limits.SHEET_CELLS:,} cells")
        if any(record[limits.SHEET_COLUMNS :]):
            raise _too_large(f"{limits.SHEET_COLUMNS:,} columns")
        if any(texts := tuple(map(cell_text, record[: limits.SHEET_COLUMNS]))):
            if (kept := kept + 1) > limits.SHEET_ROWS:
                raise _too_large(f"{limits.SHEET_ROWS:,} rows")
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
    return sys.intern(text) if len(text) < 8 else text
