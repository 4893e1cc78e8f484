"""Drafts beside their signed report, with each error marked in the text."""

from collections.abc import Sequence

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.content import Content

from overread.analysis.cases.marked_drafts import MarkedDraft, Piece
from overread.core.draft_errors import Weight
from overread_tui.widgets.panels import Prose
from overread_tui.widgets.text import BAD, DOUBTFUL, STRONG, joined, line, safe

_TONES = {Weight.URGENT: BAD, Weight.ACTIONABLE: DOUBTFUL}


class DraftView(Vertical):
    """The report on the left, the draft on the right, and the list of errors below them."""

    def __init__(self) -> None:
        super().__init__()
        self._sides, self._errors = (Prose(), Prose()), Prose().add_class("errors")

    def compose(self) -> ComposeResult:
        yield Horizontal(*self._sides, classes="beside")
        yield self._errors

    def show(self, draft: MarkedDraft) -> None:
        for side, (heading, pieces) in zip(self._sides, draft.sides, strict=True):
            side.show(marked(pieces), heading)
        self._errors.show(errors_of(draft), "Errors")


def marked(pieces: Sequence[Piece]) -> Content:
    if not any(piece.text.strip() for piece in pieces):
        return safe("(empty)", DOUBTFUL)
    return line(
        *(
            line(
                safe(text, f"underline {_tone(weight)}" if weight else ""),
                *(safe(f" {error.mark}", f"bold {_tone(error.weight)}") for error in marks),
            )
            for text, weight, marks in pieces
        )
    )


def errors_of(draft: MarkedDraft) -> Content:
    listed = (safe(error.words, _tone(error.weight)) for error in draft.errors)
    return joined([safe(draft.summary, STRONG), *listed])


def _tone(weight: Weight) -> str:
    return _TONES.get(weight, "$text-primary")
