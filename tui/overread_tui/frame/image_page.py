"""What pages with a study's images share: loading those in view, and stepping through volumes."""

from typing import ClassVar

from textual.binding import Binding, BindingType

from overread.analysis.cases.image_stacks import Stack
from overread.services.audit.image_loading import load_images
from overread_tui.frame.page import Page
from overread_tui.frame.working import once
from overread_tui.widgets.gallery import Gallery
from overread_tui.widgets.viewing import InView, Viewing, greys


class ImagePage(Page):
    """A page with galleries. It logs nothing: whoever gave it the images has logged the view."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(
            "full_stop",
            "slice(1)",
            "Slice",
            key_display=",.",
            tooltip="The slice before, and the next. The mouse's wheel does the same.",
        ),
        Binding("comma", "slice(-1)", show=False),
        Binding(
            "greater_than_sign", "slice(10)", show=False, key_display="<>", tooltip="Ten slices."
        ),
        Binding("less_than_sign", "slice(-10)", show=False),
        Binding("w", "window", "Grey", tooltip="Each window alone in grey, and then as sent."),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.viewing = Viewing()

    @property
    def galleries(self) -> list[Gallery]:
        return list(self.query(Gallery))

    @property
    def stacks(self) -> list[Stack]:
        return [stack for gallery in self.galleries for stack in gallery.images.stacks]

    def offers(self, action: str) -> bool:
        if action == "slice":
            return any(len(stack.images) > 1 for stack in self.stacks)
        return action != "window" or any(map(greys, self.stacks))

    def on_screen_resume(self) -> None:
        self.redraw_images()

    def on_gallery_scrolled(self, event: Gallery.Scrolled) -> None:
        self.action_slice(event.by)

    def action_slice(self, by: int) -> None:
        self.viewing.step(self.stacks, by)
        self.redraw_images()

    def action_window(self) -> None:
        self.viewing.next_window(self.stacks)
        self.redraw_images()

    @once
    async def redraw_images(self) -> None:
        await self.show_images()

    async def show_images(self) -> None:
        """Load the images in view, and show them. Slices that are passed meanwhile are skipped."""
        wanted, shown = self._in_view(), None
        while wanted != shown:
            sets = [gallery.images for gallery in wanted]
            loaded = {ref: image for gallery in wanted for ref, image in gallery.loaded.items()}
            refs = [view.image for views in wanted.values() for view in views]
            if new := [ref for ref in refs if ref not in loaded]:
                loaded |= await self.session.do(load_images, new)
            if sets == [gallery.images for gallery in wanted]:  # it is still the same case
                for gallery, views in wanted.items():
                    gallery.show(views, loaded)
                shown = wanted
            wanted = self._in_view()

    async def show_new_images(self) -> None:
        """Show the galleries' images once they have been changed, and offer the keys that apply."""
        self.refresh_bindings()
        await self.show_images()

    def _in_view(self) -> dict[Gallery, list[InView]]:
        return {g: list(map(self.viewing.in_view, g.images.stacks)) for g in self.galleries}
