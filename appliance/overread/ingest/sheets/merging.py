"""This module undoes merged cells and headers of two rows, so that each cell stands alone."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

from overread.ingest import limits
from overread.ingest.sheets.grid import Merged, Row, too_large


def split_header(
    rows: Sequence[Row], at: int, keys: Collection[int], merged: Sequence[Merged]
) -> tuple[Row, Row, list[Row]]:
    """Return the headings over groups of columns, the header, and the rows below it.

    `at` is the place of the row that names the `keys`. A second row of headings may lie above or
    below that one.
    """
    merged = [each for each in merged if each.top <= rows[at].number + 1]
    upper, header = rows[at - 1] if at else None, rows[at]
    if at + 1 < len(rows) and _is_lower_header(header, rows[at + 1], keys, merged):
        upper, header, at = header, rows[at + 1], at + 1
    elif upper and (upper.number < header.number - 1 or _is_title(upper, keys)):
        upper = None
    own = list(header.cells)
    if upper:
        own = [mine or over for mine, over in zip_longest(own, upper.cells, fillvalue="")]
    body = list(rows[at + 1 :])
    width = max(len(row.cells) for row in (header, *body))
    own += [""] * (width - len(own) if merged else 0)
    for each in merged:
        if each.top <= header.number <= each.bottom and each.left < len(own):
            top = next((row for row in rows[: at + 1] if row.number == each.top), header)
            own[each.left] = top[each.left] or own[each.left]
            # A heading may be merged only to widen its column.
            for n in range(each.left + 1, min(each.right + 1, len(own))):
                own[n] = own[each.left] if any(row[n] for row in body) else ""
    above = list(_spread(upper, len(own), merged)) if upper else []
    return Row(header.number - 1, above), Row(header.number, tuple(own)), body


def _is_lower_header(upper: Row, row: Row, keys: Collection[int], merged: Sequence[Merged]) -> bool:
    if row.number != upper.number + 1 or any(row[n] for n in keys):
        return False
    if any(m.top <= upper.number < m.bottom and m.left in keys for m in merged):
        return True
    are_words = all(any(map(str.isalpha, cell)) for cell in row.cells if cell)
    return are_words and any(
        row[n] and row[n - 1] and not upper[n] for n in range(1, len(row.cells))
    )


def _is_title(row: Row, keys: Collection[int]) -> bool:
    """Return whether a row is one text that starts over a key or before it."""
    return row.filled == 1 and any(row.cells[: max(keys) + 1])


def _spread(upper: Row, width: int, merged: Sequence[Merged]) -> Iterator[str]:
    """Yield the heading over each column. CSV keeps a merged heading only in its first column."""
    spans = [each for each in merged if each.top <= upper.number <= each.bottom]
    last = ""
    for n in range(width):
        is_covered = not spans or any(each.left < n <= each.right for each in spans)
        yield (last := upper[n] or (last if is_covered else ""))


def unmerged(rows: Sequence[Row], merged: Sequence[Merged], keys: Collection[int]) -> list[Row]:
    """Give each merged cell's value to all that it covers, unless it is a note across the sheet."""
    result, numbers, budget = list(rows), [row.number for row in rows], limits.SHEET_CELLS
    for each in merged:
        covered = range(bisect_left(numbers, each.top), bisect_right(numbers, each.bottom))
        if not covered or each.left >= limits.SHEET_COLUMNS:
            continue
        first = rows[covered[0]]
        value = first[each.left] if first.number == each.top else ""
        if not value or (first.filled == 1 and len(covered) == 1):
            continue
        # A key that runs on under other headings says nothing of them.
        end = each.left + 1 if each.left in keys else min(each.right + 1, limits.SHEET_COLUMNS)
        if (budget := budget - len(covered) * end) < 0:
            raise too_large(f"{limits.SHEET_CELLS:,} cells")
        for position in covered:
            row = result[position]
            cells = [*row.cells, *[""] * (end - len(row.cells))]
            cells[each.left : end] = [value] * (end - each.left)
            is_shared = each.left in keys and len(covered) > 1
            result[position] = replace(
                row, cells=tuple(cells), block=row.block or (each.top if is_shared else 0)
            )
    return result
