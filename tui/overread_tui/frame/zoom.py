"""The pages that show images as large as the terminal allows. They zoom and move together."""

from collections.abc import Sequence
from typing import ClassVar

from PIL import Image
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical

from overread_tui.frame.image_page import ImagePage
from overread_tui.frame.page import Page
from overread_tui.widgets.gallery import Gallery
from overread_tui.widgets.picture import PictureView
from overread_tui.widgets.viewing import ImageSet, Viewing


class _ZoomPage(Page):
    TITLE = "Image"
    ABOUT = (
        "A terminal is not for diagnosis. With Sixel or Kitty graphics it shows real pixels; "
        "elsewhere it shows two to a character, so zoom in to see detail."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("plus,equals_sign,z", "zoom(1)", "Closer", tooltip="Zoom in."),
        Binding("minus", "zoom(-1)", "Further", tooltip="Zoom out."),
        Binding("left", "move(-1, 0)", "Move", key_display="←↑↓→", tooltip="Move the view."),
        Binding("right", "move(1, 0)", show=False),
        Binding("up", "move(0, -1)", show=False),
        Binding("down", "move(0, 1)", show=False),
    ]

    def action_zoom(self, step: int) -> None:
        for picture in self.query(PictureView):
            picture.zoom(step)

    def action_move(self, right: int, down: int) -> None:
        for picture in self.query(PictureView):
            picture.move(right, down)


class Zoom(_ZoomPage):
    """Images that are already in memory."""

    def __init__(self, *captioned: tuple[Image.Image, str]) -> None:
        super().__init__()
        self._pictures = {
            PictureView(f"{caption}  {image.width} x {image.height}".strip()): image
            for image, caption in captioned
        }

    def body(self) -> ComposeResult:
        yield Horizontal(*self._pictures, classes="beside")

    def on_mount(self) -> None:
        for picture, image in self._pictures.items():
            picture.show(image)


class StudyZoom(_ZoomPage, ImagePage):
    """Sets of a study's images. It shares `viewing` with the page that opens it."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("o", "one", "One", tooltip="Each image alone in turn, and then all again."),
    ]

    def __init__(self, sets: Sequence[ImageSet], viewing: Viewing, title: str = "") -> None:
        super().__init__()
        self.viewing, self._sets, self._alone = viewing, sets, 0
        self._galleries = [Gallery(each, sizes=True) for each in sets]
        self.title = title or self.title

    @property
    def galleries(self) -> list[Gallery]:
        return self._galleries

    def body(self) -> ComposeResult:
        is_rows = any(len(each.stacks) > 1 for each in self._sets)
        yield (Vertical if is_rows else Horizontal)(*self._galleries)

    def offers(self, action: str) -> bool:
        if action == "one":
            return sum(len(each.stacks) for each in self._sets) > 1
        return super().offers(action)

    def action_one(self) -> None:
        each = [(n, stack) for n, images in enumerate(self._sets) for stack in images.stacks]
        self._alone = (self._alone + 1) % (len(each) + 1)
        for number, (gallery, images) in enumerate(zip(self._galleries, self._sets, strict=True)):
            if self._alone:
                owner, stack = each[self._alone - 1]
                images = images._replace(stacks=[stack] if owner == number else [])
            gallery.images, gallery.display = images, bool(images.stacks)
        self.refresh_bindings()
        self.redraw_images()


class ZoomingPage(ImagePage):
    """A page whose images can be enlarged, and seen among all of their study's."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(
            "v",
            "study",
            "Study",
            tooltip="Every film and slice as stored, with any that the model was not shown.",
        ),
    ]

    def offers(self, action: str) -> bool:
        if action == "study":
            return any(gallery.images.study for gallery in self.galleries)
        return super().offers(action)

    def action_zoom(self) -> None:
        if sets := [gallery.images for gallery in self.galleries if gallery.images.stacks]:
            self.go(StudyZoom(sets, self.viewing))

    def action_study(self) -> None:
        titles = {tuple(g.images.study): g.images.title for g in self.galleries if g.images.study}
        sets = [ImageSet(title if len(titles) > 1 else "", each) for each, title in titles.items()]
        self.viewing.step(self.stacks, 0)  # it opens at the very slice that is in view
        self.go(StudyZoom(sets, self.viewing, "Whole study"))
