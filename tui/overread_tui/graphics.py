"""Draws real pixels, through textual-image. Importing it asks the terminal what it can draw."""

import re
from typing import Any

from textual.app import ComposeResult
from textual_image import renderable, widget
from textual_image.widget import sixel

_DEFINITION = re.compile(r"(#\d+);2;\d+;\d+;\d+")


class _Selecting(sixel._ImageSixelImpl):
    """A Sixel image that selects each colour after defining it.

    In xterm 379, defining a colour does not select it, which would speckle a radiograph.
    """

    def _image_to_sixels(self, *args: Any, **kwargs: Any) -> str:
        return _DEFINITION.sub(r"\g<0>\1", super()._image_to_sixels(*args, **kwargs))


class Sixels(sixel.Image, Renderable=sixel._NoopRenderable):
    def compose(self) -> ComposeResult:
        yield _Selecting(self.image, self._sixel_options)


def best() -> type[Any] | None:
    known: dict[object, type[Any]] = {
        renderable.SixelImage: Sixels,
        renderable.TGPImage: widget.TGPImage,
    }
    return known.get(renderable.Image)
