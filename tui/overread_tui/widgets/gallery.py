"""A widget that shows images together, above a legend."""

from collections.abc import Mapping, Sequence
from functools import partial
from math import ceil

from PIL import Image
from textual import events
from textual.app import ComposeResult
from textual.containers import Grid, Vertical
from textual.content import Content
from textual.message import Message

from overread.analysis.cases.image_stacks import AS_CURRENT, AS_PRIOR, NOT_SHOWN
from overread.core.cohort import ImageRef
from overread_tui.widgets.panels import Drawing
from overread_tui.widgets.picture import PictureView
from overread_tui.widgets.text import DOUBTFUL, MUTED, flowed, line, safe
from overread_tui.widgets.viewing import ImageSet, InView

Loaded = Mapping[ImageRef, Image.Image | None]

ERASED = "Erased since the run."


class Gallery(Vertical):
    """One image of each stack of a set. It holds no pixels but those in view.

    Attributes:
        images: What it is to show. Its page loads those in view, and hands them to `show`.
        loaded: The images in view.
    """

    class Scrolled(Message):
        def __init__(self, by: int) -> None:
            super().__init__()
            self.by = by

    def __init__(self, images: ImageSet | None = None, *, sizes: bool = False) -> None:
        super().__init__()
        self.images = images or ImageSet()
        self.loaded: Loaded = {}
        self._sizes = sizes
        self._pictures = [PictureView()]
        self._grid, self._legend = Grid(*self._pictures), Drawing()
        self._shown: tuple[ImageSet | None, Sequence[InView]] = None, []

    def compose(self) -> ComposeResult:
        yield self._grid
        yield self._legend

    def show(self, views: Sequence[InView], loaded: Loaded) -> None:
        """Show these images. Stepping through a volume keeps the zoom."""
        if not self._grid.is_attached or self._shown == (self.images, views):
            return
        is_stepping = self._shown[0] == self.images
        self._shown = self.images, views
        self.loaded = {view.image: loaded[view.image] for view in views}
        self._keep_pictures(max(len(views), 1))
        if not views:
            self._pictures[0].border_title = ""
            self._pictures[0].show(None)
        for picture, view in zip(self._pictures, views, strict=False):
            image = loaded[view.image]
            title = ": ".join(filter(None, (self.images.title, view.name)))
            size = f"  {image.width} x {image.height}" if image and self._sizes else ""
            picture.border_title = safe(f"{title}{size}".strip())
            picture.show(image, ERASED, keep_zoom=is_stepping)
        entries = [_entry(view, is_named=len(views) > 1) for view in views if view.details]
        self._legend.display = bool(entries)
        self._legend.show(partial(flowed, entries))

    def on_resize(self) -> None:
        self._arrange()

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self.post_message(self.Scrolled(1))

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self.post_message(self.Scrolled(-1))

    def _keep_pictures(self, count: int) -> None:
        if count != len(self._pictures):
            self._grid.remove_children(self._pictures[count:])
            new = [PictureView() for _ in range(count - len(self._pictures))]
            self._grid.mount_all(new)
            self._pictures = [*self._pictures[:count], *new]
            self._arrange()

    def _arrange(self) -> None:
        """Take as many columns as make the images largest. A cell is twice as tall as wide."""
        count, (width, height) = len(self._pictures), self.size
        self._grid.styles.grid_size_columns = max(
            range(count, 0, -1), key=lambda n: min(width / n, 2 * height / ceil(count / n))
        )


def _entry(view: InView, *, is_named: bool) -> Content:
    is_warning = any(words in view.details for words in (NOT_SHOWN, AS_CURRENT, AS_PRIOR))
    name = safe(f"{view.name}: " if is_named else "", MUTED)
    return line(name, safe(view.details, DOUBTFUL if is_warning else ""))
