"""This module opens XLSX, XLS and ODS workbooks, and names the formats that it cannot read."""

import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import openpyxl
import xlrd
from defusedxml.ElementTree import iterparse
from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries
from openpyxl.utils.escape import unescape

from overread.core.errors import LabelError
from overread.ingest import limits
from overread.ingest.sheets.grid import UNCALCULATED, Grid, Merged, too_large
from overread.ingest.sheets.opendocument import read_opendocument

WORKBOOK_SIGNATURES = _ZIP, _COMPOUND = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_MARKUP = re.compile(
    rb"(?i)(\xef\xbb\xbf)?\s*(<\?xml|<!doctype html|<html|<table|<meta|mime-version:)"
)
_MORE_THAN_VALUES = re.compile(rb"<(\w+:)?(f|mergeCell)[ />]|hidden=.(1|true)")
_TRUE = ("1", "true")


class Worksheet(NamedTuple):
    name: str
    is_visible: bool
    read: Callable[[], Grid]


def worksheets(content: bytes) -> list[Worksheet] | None:
    """Return a workbook's worksheets, or None if the file is no workbook."""
    if _MARKUP.match(content):
        raise _other_format("a web page or XML, whatever its name ends in")
    if content.startswith(_COMPOUND):
        return _xls(content)
    if not content.startswith(_ZIP):
        return None
    archive = zipfile.ZipFile(io.BytesIO(content))
    if sum(part.file_size for part in archive.infolist()) > limits.WORKBOOK_BYTES:
        raise too_large(f"{limits.WORKBOOK_BYTES // limits.MIB} MiB, unpacked")
    names = archive.namelist()
    if "content.xml" in names:
        found = read_opendocument(_part(archive, "content.xml"))
        return [Worksheet(name, shown, partial(lambda g: g, grid)) for name, shown, grid in found]
    if "xl/workbook.bin" in names:
        raise _other_format("a binary Excel workbook (XLSB)")
    if any(name.endswith(".iwa") or name == "Index.zip" for name in names):
        raise _other_format("an Apple Numbers document")
    return _xlsx(content, archive)


def _other_format(what: str) -> LabelError:
    return LabelError(
        f"The sheet cannot be read, since it is {what}.",
        remedy="Open it in a spreadsheet program, and save it as an ordinary XLSX or CSV file.",
    )


def _part(archive: zipfile.ZipFile, name: str) -> bytes:
    return archive.open(name).read(archive.getinfo(name).file_size)


def _xlsx(content: bytes, archive: zipfile.ZipFile) -> list[Worksheet]:
    # Parsing would take a minute to find this out.
    names = archive.namelist()
    if sum(_part(archive, name).count(b"</row>") for name in names) > limits.SHEET_ROWS:
        raise too_large(f"{limits.SHEET_ROWS:,} rows")
    settings = _part(archive, "xl/workbook.xml") if "xl/workbook.xml" in names else b""
    if b"purl.oclc.org/ooxml/spreadsheetml" in settings:
        raise _other_format("a Strict Open XML workbook")
    book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    return [
        Worksheet(s.title, s.sheet_state == "visible", partial(_xlsx_grid, s, archive, settings))
        for s in book.worksheets
    ]


def _xlsx_grid(sheet: Any, archive: zipfile.ZipFile, settings: bytes) -> Grid:
    """Read one worksheet. When it streams, openpyxl gives values alone, so the XML is read too."""
    layout = _Layout(_part(archive, sheet._worksheet_path))
    awaits_calculation = re.search(rb"fullCalcOnLoad=.(1|true)", settings)
    missing = layout.without_result(placeholders=bool(awaits_calculation))

    def records() -> Iterator[Sequence[object]]:
        sheet.reset_dimensions()  # the stated size can be wrong
        for number, row in enumerate(sheet.iter_rows(values_only=True), start=1):
            # A cell's carriage return is stored as _x000D_, which openpyxl leaves as it is.
            cells = [unescape(value) if isinstance(value, str) else value for value in row]
            for column in missing.get(number, ()):
                cells[column] = UNCALCULATED
            yield cells

    is_manual = re.search(rb"calcMode=.manual|calcCompleted=.(0|false)", settings)
    may_be_stale = bool(is_manual and layout.results)
    return Grid(records(), layout.merged, layout.hidden_rows, layout.hidden_columns, may_be_stale)


class _Layout:
    """The merged ranges, hidden rows and columns, and formulas of a worksheet (ECMA-376, 18.3).

    Attributes:
        results: For each column, the stored result of each row's formula, or None if it has none.
    """

    def __init__(self, xml: bytes) -> None:
        self.merged: list[Merged] = []
        self.hidden_rows: set[int] = set()
        self.hidden_columns: set[int] = set()
        self.results: dict[int, dict[int, str | None]] = defaultdict(dict)
        number = 0
        for _, element in iterparse(io.BytesIO(xml)) if _MORE_THAN_VALUES.search(xml) else ():
            namespace, _, tag = element.tag.rpartition("}")
            if tag == "row":
                number = int(float(element.get("r", number + 1)))
                self._read_row(element, number, namespace + "}")
                element.clear()
            elif tag == "col" and element.get("hidden") in _TRUE:
                last = min(int(element.get("max")), limits.SHEET_COLUMNS)
                self.hidden_columns.update(range(max(int(element.get("min")) - 1, 0), last))
            elif tag == "mergeCell":
                left, top, right, bottom = range_boundaries(element.get("ref"))
                if left and top and right and bottom:
                    self.merged.append(Merged(top, bottom, left - 1, right - 1))

    def _read_row(self, row: Any, number: int, namespace: str) -> None:
        if row.get("hidden") in _TRUE:
            self.hidden_rows.add(number)
        column = -1
        for cell in row:
            column = coordinate_to_tuple(cell.get("r"))[1] - 1 if cell.get("r") else column + 1
            if cell.find(f"{namespace}f") is not None and cell.get("t") != "inlineStr":
                result = cell.findtext(f"{namespace}v")
                # Only a formula that gives text can have an empty result.
                is_missing = not result and cell.get("t") != "str"
                self.results[column][number] = None if is_missing else result

    def without_result(self, *, placeholders: bool) -> dict[int, list[int]]:
        """Return the columns of each row whose formulas were never calculated.

        XlsxWriter, and so pandas, stores 0 for every formula and asks for a calculation on loading.
        With `placeholders`, a column whose results are all 0 or empty counts as uncalculated.
        """
        missing = defaultdict(list)
        for column, results in self.results.items():
            are_made_up = placeholders and {*results.values()} <= {None, "", "0", "0.0"}
            for number, result in results.items():
                if result is None or are_made_up:
                    missing[number].append(column)
        return missing


def _xls(content: bytes) -> list[Worksheet]:
    if "EncryptedPackage".encode("utf-16-le") in content:
        raise LabelError(
            "The sheet cannot be read, since it has a password.",
            remedy="Save a copy as CSV or XLSX, without a password.",
        )
    book = xlrd.open_workbook(
        file_contents=content, logfile=io.StringIO(), ragged_rows=True, formatting_info=True
    )
    return [
        Worksheet(sheet.name, not sheet.visibility, partial(_xls_grid, sheet, book.datemode))
        for sheet in book.sheets()
    ]


def _xls_grid(sheet: Any, date_mode: int) -> Grid:
    # A library that writes XLS stores empty text as each formula's result. So does Excel for a
    # formula that gives "", but then the column has other results too.
    awaited: set[int] = set()
    calculated: set[int] = set()
    for row in sheet.get_rows():
        for column, cell in enumerate(row):
            if cell.ctype == xlrd.XL_CELL_TEXT and not cell.value:
                awaited.add(column)
            elif cell.value != "" and (column in awaited or cell.ctype != xlrd.XL_CELL_TEXT):
                calculated.add(column)

    def value(column: int, cell: xlrd.sheet.Cell) -> object:
        if cell.ctype == xlrd.XL_CELL_ERROR:  # its value is a small number, and may be 0
            return xlrd.error_text_from_code[cell.value]
        if cell.ctype == xlrd.XL_CELL_DATE:
            return xlrd.xldate_as_datetime(cell.value, date_mode)
        if cell.ctype == xlrd.XL_CELL_TEXT and not cell.value and column not in calculated:
            return UNCALCULATED
        return cell.value

    return Grid(
        ([value(*each) for each in enumerate(row)] for row in sheet.get_rows()),
        [Merged(top + 1, end, left, past - 1) for top, end, left, past in sheet.merged_cells],
        {number + 1 for number, row in sheet.rowinfo_map.items() if row.hidden},
        {number for number, column in sheet.colinfo_map.items() if column.hidden},
    )
