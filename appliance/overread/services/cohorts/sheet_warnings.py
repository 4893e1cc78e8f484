"""This module words what was guessed or passed over in a label sheet. It quotes no cell."""

from collections.abc import Callable, Iterator, Mapping

from overread.core.cohort_counts import LabelCounts
from overread.core.errors import LabelError, join_names
from overread.ingest.sheets import headings
from overread.ingest.sheets.columns import (
    BY_ITS_CELLS,
    LIST_UNREAD,
    SIIM_MASKS,
    UNNAMED,
    UNREAD_DATES,
    ColumnRole,
    SheetColumn,
)
from overread.ingest.sheets.labels import Sheet

_NAME_IT = "--column HEADING=finding:NAME"


def require_named_findings(sheet: Sheet) -> None:
    """Refuse a sheet whose only labels are under headings such as `Target` or `Left`."""
    unnamed = _headings(sheet, lambda c: c.why == UNNAMED and headings.is_vague(c.heading))
    if unnamed and not sheet.findings:
        raise LabelError(
            f"The labels are under headings that name no finding: {join_names(unnamed)}.",
            remedy=f"Head each column with its finding, or name that: {_NAME_IT}. If a column "
            "holds something else, give --column HEADING=ignore.",
        )


def sheet_warnings(sheet: Sheet, counts: Mapping[str, LabelCounts]) -> Iterator[str]:
    if len(sheet.columns) > 1:
        yield f"Worksheets read together: {join_names(sheet.columns)}. --worksheet picks one."
    if not counts:
        yield "The label sheet has no finding column, so it gives no questions."
    one_sided = (f for f, n in counts.items() if n.positive and not n.negative)
    if ticked := [finding for finding in one_sided if counts[finding].unlabelled]:
        yield (
            f"No study is negative for: {join_names(ticked)}. "
            "If a blank means absent, give --blank negative."
        )
    yield from _of_columns(sheet)
    yield from sheet.remarks


def _of_columns(sheet: Sheet) -> Iterator[str]:
    for why, words in (
        (UNREAD_DATES, f"The column {{}} was not used, since {UNREAD_DATES}."),
        (
            UNNAMED,
            "These columns hold labels but name no finding, and were not used: {}. "
            f"To use one, give {_NAME_IT}, or --column HEADING=group.",
        ),
        (
            BY_ITS_CELLS,
            "These columns were taken for findings by their cells alone, so a model will be asked "
            "whether an image shows: {}. To change that, give --column HEADING=ROLE.",
        ),
        (
            LIST_UNREAD,
            "The column {} was not read as a list of findings, since findings have columns of "
            "their own. To read it too, give --column HEADING=list.",
        ),
        (
            SIIM_MASKS,
            "The sheet has the SIIM-ACR form, so a mask under {} was taken for a pneumothorax, and "
            f"-1 for none. If the masks show another finding, give {_NAME_IT}.",
        ),
    ):
        if found := {c.heading for own in sheet.columns.values() for c in own if c.why == why}:
            yield words.format(join_names(found))
    if guessed := _headings(sheet, lambda column: column.is_guessed_group):
        yield (
            "These columns were taken for subgroups, so reports will show their values: "
            f"{join_names(guessed)}. To change that, give --column HEADING=ROLE."
        )
    vague = _headings(sheet, lambda c: c.role is ColumnRole.FINDING and headings.is_vague(c.name))
    if vague:
        yield (
            "A model will be asked about these columns by their headings, which name no finding: "
            f"{join_names(vague)}. Name each one's finding: {_NAME_IT}."
        )


def _headings(sheet: Sheet, fits: Callable[[SheetColumn], bool]) -> set[str]:
    return {c.heading for columns in sheet.columns.values() for c in columns if fits(c)}
