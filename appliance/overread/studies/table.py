"""A CSV file or a workbook as rows of text, numbered as a spreadsheet shows them."""

import csv
import io
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import charset_normalizer
import openpyxl

from overread.core.errors import LabelError

_SEPARATORS = ",;\t|"


@dataclass(frozen=True, slots=True)
class Row:
    number: int
    cells: Sequence[str] = field(repr=False)

    def __getitem__(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def read_tables(path: Path) -> list[list[Row]]:
    """Each worksheet's rows, or each way to split a text file. Empty rows are left out."""
    content = path.read_bytes()
    try:
        if content.startswith(b"PK\x03\x04"):
            with warnings.catch_warnings(action="ignore"):
                book = openpyxl.load_workbook(io.BytesIO(content), data_only=True)
            return [_rows(sheet.iter_rows(values_only=True)) for sheet in book.worksheets]
        text = str(charset_normalizer.from_bytes(content).best() or "")
        return [
            _rows(csv.reader(io.StringIO(text, newline=""), delimiter=separator))
            for separator in _SEPARATORS
        ]
    except Exception:  # a parser's message could quote a cell
        raise LabelError(
            "The label sheet cannot be read.",
            remedy="Save it again as CSV or XLSX, without a password.",
        ) from None


def _rows(records: Iterable[Sequence[object]]) -> list[Row]:
    rows = (Row(number, list(map(_text, cells))) for number, cells in enumerate(records, start=1))
    return [row for row in rows if any(row.cells)]


def _text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    return "" if cell is None else str(cell).strip()
