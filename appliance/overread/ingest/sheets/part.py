"""One worksheet of a label sheet, once the roles of its columns are known."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from overread.core.consensus import Label
from overread.core.errors import LabelError, join_names
from overread.ingest.sheets import headings
from overread.ingest.sheets.cells import is_unsure, word
from overread.ingest.sheets.columns import KEY_KINDS, ColumnRole, SheetColumn, having
from overread.ingest.sheets.grid import Row
from overread.ingest.sheets.table import Table, Where

CellMeanings: TypeAlias = Mapping[SheetColumn, Mapping[str, Label | None]]
"""This gives, for some findings' columns, the label of each cell, or None if it is no label."""

_RUN_LENGTHS = re.compile(r"\d+(\s+\d+)+")


@dataclass(frozen=True, slots=True)
class Part:
    """A worksheet's columns and its rows of data. It is named only where several were read."""

    worksheet: str
    table: Table = field(repr=False)
    columns: Sequence[SheetColumn]
    rows: Sequence[Row] = field(repr=False)

    @property
    def has_several_opinions(self) -> bool:
        """Whether its layout shows that a study's labels may come in several rows or columns."""
        findings = having(self.columns, ColumnRole.FINDING)
        return bool(
            having(self.columns, ColumnRole.READER, ColumnRole.BOX)
            or any(column.reader or headings.is_mask(column.heading) for column in findings)
            or any(row.block for row in self.rows)
        )

    def where(self, row: Row) -> Where:
        return Where(self.worksheet, row.number)

    def lists(self) -> dict[Where, str]:
        """Return each row's list of findings, which may run over several columns."""
        columns = having(self.columns, ColumnRole.LIST)
        return {
            self.where(row): "|".join(filter(None, (row[each.position] for each in columns)))
            for row in (self.rows if columns else ())
        }

    def meanings(self, meanings: Mapping[str, Label]) -> dict[str, CellMeanings]:
        """Return the findings' columns by the reader that their headings name, if any."""
        found: dict[str, dict[SheetColumn, dict[str, Label | None]]] = defaultdict(dict)
        for column in having(self.columns, ColumnRole.FINDING):
            cells = {row[column.position] for row in self.rows}
            found[column.reader][column] = own = {cell: meanings.get(word(cell)) for cell in cells}
            if "+" in cells:
                own |= dict.fromkeys(cells & {"-", "\u2013", "\u2212"}, "no")
            if headings.is_mask(column.heading):
                own |= dict.fromkeys(filter(_RUN_LENGTHS.fullmatch, cells), "yes")
                own |= dict.fromkeys((cell for cell in cells if word(cell) == "-1"), "no")
        return dict(found)

    def labels(self, row: Row, columns: CellMeanings) -> dict[str, Label]:
        labels = {}
        for column, meant in columns.items():
            if (label := meant[row[column.position]]) is None:
                raise LabelError(
                    f"Row {self.where(row)}: the cell under {column.heading!r} is not a label.",
                    remedy="Write 1 or 0, yes or no, or leave it blank. Or say what it means, with "
                    "--word WORD=positive, or what the column is, with --column HEADING=ROLE.",
                )
            labels[column.name] = label
        return labels


def remarks_on(parts: Sequence[Part]) -> Iterator[str]:
    """Yield a warning for each thing that someone who looks at the sheet could miss."""
    hidden, keyless, unsure, columns = [], [], [], set()
    for part in parts:
        keys, findings = having(part.columns, *KEY_KINDS), having(part.columns, ColumnRole.FINDING)
        for row in part.rows:
            if row.number in part.table.hidden_rows:
                hidden.append(part.where(row))
            if not any(row[c.position] for c in keys) and any(row[c.position] for c in findings):
                keyless.append(part.where(row))
        unsure += [where for where, cell in part.lists().items() if is_unsure(cell)]
        labelling = having(part.columns, ColumnRole.FINDING, ColumnRole.LIST)
        columns |= {c.heading for c in labelling if c.position in part.table.hidden_columns}
    for rows, what, advice in (
        (hidden, "Hidden or filtered rows that were read", "To leave them out, delete them."),
        (
            keyless,
            "Rows with labels and no key, which were not used",
            "If one goes on from the row above, as under a merged cell, repeat the key in it.",
        ),
        (
            unsure,
            "Rows that list a word such as unchanged, suboptimal or exclude",
            "Such a word is no finding, and its row is not negative for what it does not list.",
        ),
    ):
        if rows:
            yield f"{what}: {len(rows):,}. The first is row {rows[0]}. {advice}"
    if columns:
        yield (
            f"Hidden columns that were read: {join_names(columns)}. To leave one out, give "
            "--column HEADING=ignore."
        )
    if any(part.table.may_be_stale for part in parts):
        yield (
            "The workbook calculates its formulas only on request, so their results may be out of "
            "date. Recalculate it and save it, if you have not."
        )
