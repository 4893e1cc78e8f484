"""A widget that shows an image in the terminal's graphics, or else half cells or characters."""

from typing import Any

import numpy as np
from PIL import Image
from rich.color import Color
from rich.segment import Segment
from rich.style import Style
from textual.app import ComposeResult
from textual.strip import Strip
from textual.widget import Widget

from overread_tui.terminal import terminal_of
from overread_tui.widgets.text import safe

_SHADES = " .:-=+*#%@"
_MOST_ZOOM = 32
_MOST_PIXELS = 1600


class PictureView(Widget):
    """An image that can be zoomed and moved, since a terminal shows few of its pixels at once."""

    ALLOW_SELECT = False

    def __init__(self, caption: str = "") -> None:
        super().__init__(classes="panel")
        self.border_title = safe(caption)
        self.image: Image.Image | None = None
        self._absent = ""
        self._zoom, self._centre = 1, (0.5, 0.5)
        self._drawn: tuple[object, list[Strip]] = None, []
        self._pixels: Any = None

    def compose(self) -> ComposeResult:
        if graphics := terminal_of(self.app).graphics:
            self._pixels = graphics(classes="pixels")
            yield self._pixels

    def on_mount(self) -> None:
        self._redraw()

    def on_unmount(self) -> None:
        self.cover(True)

    def cover(self, covered: bool) -> None:
        """Hide or show the image. A terminal with graphics keeps one until told to forget it."""
        if not covered:
            self._redraw()
        elif self._pixels:
            self._pixels.image = None

    def show(self, image: Image.Image | None, absent: str = "", *, keep_zoom: bool = False) -> None:
        self.image, self._absent = image, absent
        if not keep_zoom:
            self._zoom, self._centre = 1, (0.5, 0.5)
        self._redraw()

    def zoom(self, step: int) -> None:
        self._zoom = max(1, min(int(self._zoom * 2.0**step), _MOST_ZOOM))
        self.move(0, 0)

    def move(self, right: int, down: int) -> None:
        half = 0.5 / self._zoom
        x, y = (
            min(max(at + step * half / 2, half), 1 - half)
            for at, step in zip(self._centre, (right, down), strict=True)
        )
        self._centre = x, y
        self._redraw()

    def render_line(self, y: int) -> Strip:
        state = self.size, self.app.theme
        if self._drawn[0] != state:
            self._drawn = state, self._strips()
        strips, plain = self._drawn[1], self.rich_style
        top = (self.size.height - len(strips)) // 2
        if not 0 <= y - top < len(strips):
            return Strip.blank(self.size.width, plain)
        margin = Strip.blank(max(self.size.width - strips[0].cell_length, 0) // 2, plain)
        return Strip.join([margin, strips[y - top]]).adjust_cell_length(self.size.width, plain)

    def _redraw(self) -> None:
        self._drawn = None, []
        self.border_subtitle = f"{self._zoom}x" if self._zoom > 1 else ""
        if self._pixels:
            self._pixels.image = self.image and self._part(_MOST_PIXELS, _MOST_PIXELS)
            self._pixels.display = self.image is not None
        self.refresh()

    def _part(self, width: int, height: int, squash: float = 1) -> Image.Image:
        """Return the part of the image that is in view, fitted within that many pixels."""
        assert self.image
        scale = min(width / self.image.width, height / self.image.height) * self._zoom
        seen = min(width / scale, self.image.width), min(height / scale, self.image.height)
        left, top = (
            max(min(at * whole - part / 2, whole - part), 0)
            for at, whole, part in zip(self._centre, self.image.size, seen, strict=True)
        )
        box = (
            left,
            top,
            min(left + seen[0], self.image.width),
            min(top + seen[1], self.image.height),
        )
        size = max(round(seen[0] * scale), 1), max(round(seen[1] * scale * squash), 1)
        return self.image.resize(size, Image.Resampling.BILINEAR, box, reducing_gap=2)

    def _strips(self) -> list[Strip]:
        width, height = self.size
        if self.image is None or self._pixels or not (width and height):
            text = self._absent if self.image is None else ""
            return [Strip([Segment(text, self.rich_style)])]
        if terminal_of(self.app).ascii or self.app.native_ansi_color:
            grey = np.asarray(self._part(width, 2 * height, 0.5).convert("L"), dtype=int)
            shades = _SHADES if self.app.current_theme.dark else _SHADES[::-1]
            rows = ("".join(shades[v] for v in row) for row in grey * len(shades) // 256)
            return [Strip([Segment(row, self.rich_style)]) for row in rows]
        pixels = np.asarray(self._part(width, 2 * height).convert("RGB")).tolist()
        return [
            Strip(
                Segment("▀", Style.from_color(Color.from_rgb(*top), Color.from_rgb(*bottom)))
                for top, bottom in zip(upper, lower, strict=True)
            )
            for upper, lower in zip(pixels[::2], pixels[1::2], strict=False)
        ]
