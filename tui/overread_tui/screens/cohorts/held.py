"""This screen reviews the images that may show identifiers."""

import re
from collections.abc import Sequence
from typing import ClassVar

from PIL import Image, ImageDraw
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical

from overread.analysis.overview.words import several
from overread.core.errors import OverreadError
from overread.ingest.burned_in.lettering import Box
from overread.services.cohorts import held
from overread_tui.frame.dialogs import AskDialog, Confirm
from overread_tui.frame.page import Page
from overread_tui.frame.working import latest, once, opens
from overread_tui.frame.zoom import Zoom
from overread_tui.session import apart
from overread_tui.widgets.panels import Prose
from overread_tui.widgets.picture import PictureView
from overread_tui.widgets.rows import RowTable, TableColumn
from overread_tui.widgets.text import MUTED, joined, safe

_BOX = re.compile(r"(\d{1,6}),(\d{1,6}),(\d{1,6}),(\d{1,6})")


class HeldScreen(Page):
    TITLE = "Held images"
    ABOUT = (
        "These images may show a patient's name, so no model sees them. Writing that was found is "
        "outlined. Zoom in to read it before you release an image. Each view is logged."
    )
    COMMAND = "overread held list|show|release|mask|discard --cohort NAME"
    NEEDS: ClassVar = {name: f"image.{name}" for name in ("release", "mask", "discard")}
    BINDINGS: ClassVar[list[BindingType]] = [
        opens("Zoom", "Show the image at full size."),
        Binding("r", "release", "Release", tooltip="Make it a case as it is."),
        Binding("m", "mask", "Mask", tooltip="Black out its writing, and make it a case."),
        Binding("d", "discard", "Discard", tooltip="Erase it, for good."),
    ]

    def __init__(self, cohort: str) -> None:
        super().__init__()
        self._cohort = cohort
        self._shown: tuple[str, Image.Image, Sequence[Box]] | None = None
        self._picture = PictureView()
        self._waiting = RowTable[held.HeldImage](
            "Waiting",
            (TableColumn("Image", 8), TableColumn("Kind", 4), TableColumn("Held for", 8, grow=1)),
            lambda line: (line.id, line.modality, line.hold.replace("_", " ")),
        )

    def body(self) -> ComposeResult:
        with Horizontal():
            with Vertical(id="side"):
                yield self._waiting
                yield Prose("Why", id="detail")
            yield self._picture

    @latest
    async def on_mount(self) -> None:
        await self._load()

    async def _load(self) -> None:
        self._waiting.show(await self.session.do(held.list_held, self._cohort), "No image is held.")

    def on_row_table_highlighted(self) -> None:
        self._show_current()

    @latest
    async def _show_current(self) -> None:
        line, self._shown = self._waiting.current, None
        self._picture.show(None, "Loading…" if line else "")
        self.query_one(Prose).show(safe(""))
        if line:
            image, boxes = await self.session.do(held.view_image, self._cohort, line.id)
            self._picture.show(await apart(_outline_boxes, image, boxes))
            self._shown = line.id, image, boxes
            found = safe(f"Found: {several(len(boxes), 'line')} of writing.", MUTED)
            self.query_one(Prose).show(joined([f"{line.why.capitalize()}.", found]))

    @property
    def _in_view(self) -> tuple[str, Image.Image, Sequence[Box]] | None:
        """Return the image on the screen, or None once the cursor has moved to another."""
        line = self._waiting.current
        return self._shown if self._shown and line and line.id == self._shown[0] else None

    def action_open(self) -> None:
        if self._shown and self._picture.image:
            self.go(Zoom((self._picture.image, self._shown[0])))

    @once
    async def action_release(self) -> None:
        if (shown := self._in_view) and await self._confirm(
            "Release", "I have seen that it names no one."
        ):
            await self.session.do(held.release, self._cohort, [shown[0]])
            await self._load()

    @once
    async def action_discard(self) -> None:
        if (shown := self._in_view) and await self._confirm(
            "Discard", "Its pixels are erased for good."
        ):
            await self.session.do(held.discard, self._cohort, [shown[0]])
            await self._load()

    @once
    async def action_mask(self) -> None:
        if not self._in_view:
            return
        name, image, found = self._in_view
        size = f"{image.width} x {image.height}"
        how = f"Boxes as LEFT,TOP,RIGHT,BOTTOM, with spaces between. The image is {size}."
        ask = AskDialog("Mask", how, " ".join(",".join(map(str, box)) for box in found))
        if (typed := await self.app.push_screen_wait(ask)) is None:
            return
        edges = [_BOX.fullmatch(word) for word in typed.split()]
        if not all(edges):
            raise OverreadError("That is not a list of boxes.", remedy=how)
        boxes = [Box(*map(int, box.groups())) for box in edges if box]
        self._picture.show((await apart(held.apply_mask, image, boxes)).image)
        if await self._confirm("Mask", "What the boxes hide is erased for good."):
            await self.session.do(held.mask, self._cohort, name, boxes)
        await self._load()

    async def _confirm(self, doing: str, text: str) -> bool:
        confirm = Confirm(f"{doing} this image?", text)
        confirm.add_class("-aside")
        return bool(await self.app.push_screen_wait(confirm))


def _outline_boxes(image: Image.Image, boxes: Sequence[Box]) -> Image.Image:
    marked = image.convert("RGB")
    for box in boxes:
        ImageDraw.Draw(marked).rectangle(box, outline="orange", width=max(image.width // 200, 1))
    return marked
