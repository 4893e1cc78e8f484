"""This screen lets a clinician review the confusing pairs that were mined from a cohort."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal

from overread.core.pair import Pair, PairReview
from overread.services.review import pair_review
from overread_tui.frame.working import latest, once, opens
from overread_tui.frame.zoom import ZoomingPage
from overread_tui.widgets.gallery import Gallery
from overread_tui.widgets.rows import RowTable, TableCell, TableColumn
from overread_tui.widgets.text import BAD, GOOD, MUTED, safe
from overread_tui.widgets.viewing import ImageSet

_SECONDS_BEFORE_LOADING = 0.12
_MARKS = {"accepted": ("✓", GOOD), "rejected": ("✗", BAD), "unreviewed": ("-", MUTED)}


class PairsScreen(ZoomingPage):
    TITLE = "Pairs"
    ABOUT = (
        "Each pair has opposite labels, and looks alike to a medical encoder, or if it is neutral "
        "to the general one. Accept it if both labels are right and a radiologist could tell the "
        "two apart. A rejected pair is left out of later runs; a finished run keeps the pairs that "
        "it had."
    )
    COMMAND = "overread pairs list|show|mark"
    NEEDS: ClassVar = dict.fromkeys(("accept", "reject"), "pairs.review")
    BINDINGS: ClassVar[list[BindingType]] = [
        opens("Zoom", "Look closely at both."),
        Binding("a", "accept", "Accept", tooltip="Accept this pair, and go to the next."),
        Binding("r", "reject", "Reject", tooltip="Reject this pair, and go to the next."),
    ]

    def __init__(self, cohort: str) -> None:
        super().__init__()
        self._cohort = cohort
        self._shown: int | None = None
        self._sides = Gallery(), Gallery()
        columns = (
            TableColumn("Pair", 5, right=True),
            TableColumn("Review", 12),
            TableColumn("Question", 20, grow=1, most=70),
            TableColumn("Kind", 18),
            TableColumn("Medical", 7, right=True),
            TableColumn("General", 7, right=True),
        )
        self._pairs = RowTable[Pair]("Pairs, with their cosines in two encoders", columns, _cells)

    def body(self) -> ComposeResult:
        yield Horizontal(*self._sides, classes="beside")
        yield self._pairs

    @once
    async def on_mount(self) -> None:
        found = await self.session.do(pair_review.list_pairs, self._cohort)
        self._pairs.show(found, "None has been mined. An audit with the pairs probe mines them.")

    @latest
    async def on_row_table_highlighted(self) -> None:
        if (pair := self._pairs.current) and pair.id != self._shown:
            self._shown = None
            await asyncio.sleep(_SECONDS_BEFORE_LOADING)
            studies = await self.session.do(pair_review.view_studies, pair)
            for side, item, stacks in zip(self._sides, pair.items, studies, strict=True):
                answer = item.choices.get(item.gold, item.gold)
                side.images = ImageSet(f"{item.finding or 'Answer'}: {answer}", stacks)
            await self.show_new_images()
            self._shown = pair.id

    def action_open(self) -> None:
        self.action_zoom()

    def action_accept(self) -> None:
        self._decide("accepted")

    def action_reject(self) -> None:
        self._decide("rejected")

    @once
    async def _decide(self, review: PairReview) -> None:
        """Record a decision, but only about the pair whose images are on the screen."""
        if (pair := self._pairs.current) and pair.id is not None and pair.id == self._shown:
            await self.session.do(pair_review.mark, [pair.id], review)
            decided = [replace(p, review=review) if p is pair else p for p in self._pairs.items]
            if self._pairs.current is pair:  # the user may have moved on meanwhile
                self._pairs.cursor += 1
            self._pairs.show(decided)


def _cells(pair: Pair) -> Sequence[TableCell]:
    mark, style = _MARKS[pair.review]
    both = None if pair.is_neutral else pair.medical, pair.general
    cosines = ("-" if each is None else f"{each:.3f}" for each in both)
    kind = ("easy" if pair.easy else "confusing") + (", neutral" if pair.is_neutral else "")
    return str(pair.id), safe(f"{mark} {pair.review}", style), pair.first.question, kind, *cosines
