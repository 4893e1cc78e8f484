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
from overread_tui.frame.page import Page
from overread_tui.frame.working import latest, once, opens
from overread_tui.frame.zoom import Zoom
from overread_tui.widgets.picture import PictureView
from overread_tui.widgets.rows import RowTable, TableCell, TableColumn
from overread_tui.widgets.text import BAD, GOOD, MUTED, safe

_SECONDS_BEFORE_LOADING = 0.12
_MARKS = {"accepted": ("✓", GOOD), "rejected": ("✗", BAD), "unreviewed": ("-", MUTED)}


class PairsScreen(Page):
    TITLE = "Pairs"
    ABOUT = (
        "Each pair looks alike to a medical encoder, and has opposite labels. Accept it if both "
        "labels are right and a radiologist could tell the two apart. A rejected pair is left out "
        "of later runs; a finished run keeps the pairs that it had."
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
        self._pictures = PictureView(), PictureView()
        columns = (
            TableColumn("Pair", 5, right=True),
            TableColumn("Review", 12),
            TableColumn("Question", 20, grow=1, most=70),
            TableColumn("Kind", 9),
            TableColumn("Medical", 7, right=True),
            TableColumn("General", 7, right=True),
        )
        self._pairs = RowTable[Pair]("Pairs, with their cosines in two encoders", columns, _cells)

    def body(self) -> ComposeResult:
        yield Horizontal(*self._pictures, classes="beside")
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
            images = await self.session.do(pair_review.view_images, pair)
            for picture, item, image in zip(self._pictures, pair.items, images, strict=True):
                answer = item.choices.get(item.gold, item.gold)
                picture.border_title = safe(f"{item.finding or 'Answer'}: {answer}")
                picture.show(image, "Erased.")
            self._shown = pair.id

    def action_open(self) -> None:
        if shown := [(p.image, str(p.border_title)) for p in self._pictures if p.image]:
            self.go(Zoom(*shown))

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
    cosines = ("-" if each is None else f"{each:.3f}" for each in (pair.medical, pair.general))
    kind = "easy" if pair.easy else "confusing"
    return str(pair.id), safe(f"{mark} {pair.review}", style), pair.first.question, kind, *cosines
