"""Prints a draft beside its signed report."""

from collections.abc import Sequence

from overread.analysis.cases.marked_drafts import MarkedDraft, Piece
from overread.cli.output import paragraph, print_line, table


def show_draft(draft: MarkedDraft, *, piped: int = 100) -> None:
    headings, sides = zip(*draft.sides, strict=True)
    print_line()
    table(headings, [list(map(_marked, sides))], left=2, piped=piped)
    print_line()
    paragraph(draft.summary, "bold")
    for error in draft.errors:
        paragraph(error.words)


def _marked(pieces: Sequence[Piece]) -> str:
    """Put the words behind each error between guillemets, with its mark after them."""
    text = "".join(
        (f"«{words}»" if weight else words) + "".join(f" {error.mark}" for error in marks)
        for words, weight, marks in pieces
    )
    return text.replace("\r\n", "\n").strip() or "(empty)"
