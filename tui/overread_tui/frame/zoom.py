"""A page that shows images as large as the terminal allows. They zoom and move together."""

from typing import ClassVar

from PIL import Image
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal

from overread_tui.frame.page import Page
from overread_tui.widgets.picture import PictureView


class Zoom(Page):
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

    def action_zoom(self, step: int) -> None:
        for picture in self._pictures:
            picture.zoom(step)

    def action_move(self, right: int, down: int) -> None:
        for picture in self._pictures:
            picture.move(right, down)
