"""A worksheet as any spreadsheet format gives it, before its header is known."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from overread.core.errors import LabelError

UNCALCULATED = "#UNCALCULATED!"
"""This stands in a cell whose formula has no stored result."""


class Merged(NamedTuple):
    """A range of merged cells, with both ends included. Rows count from 1, and columns from 0."""

    top: int
    bottom: int
    left: int
    right: int


@dataclass(slots=True)
class Grid:
    """A worksheet's cells, and what its file says about them.

    Attributes:
        may_be_stale: It has formulas, and the workbook is set not to calculate them by itself.
    """

    records: Iterable[Sequence[object]] = field(repr=False)
    merged: Sequence[Merged] = ()
    hidden_rows: Collection[int] = ()
    hidden_columns: Collection[int] = ()
    may_be_stale: bool = False


@dataclass(frozen=True, slots=True)
class Row:
    """A row's cells as text. Rows that share a merged key cell have its first row as `block`."""

    number: int
    cells: Sequence[str] = field(repr=False)
    block: int = 0

    def __getitem__(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def too_large(limit: str) -> LabelError:
    return LabelError(
        f"The file is past the limit of {limit}.",
        remedy="Keep only the cohort's rows and the columns that it needs.",
    )


def uncalculated(where: object, heading: str) -> LabelError:
    cell = f"the cell under {heading!r}" if heading else "a heading"
    return LabelError(
        f"Row {where}: {cell} holds a formula that was never calculated.",
        remedy="Open the sheet in Excel or LibreOffice, recalculate it (Ctrl+Alt+F9 in Excel, "
        "Ctrl+Shift+F9 in LibreOffice) and save it. Or write values in place of the formulas.",
    )
