"""The screen on which a reviewer grades one reply after another, blinded."""

from functools import partial
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.style import Style

from overread.services.review import grading, sampling
from overread.services.review.grading import ReviewItem
from overread_tui.frame.working import once
from overread_tui.frame.zoom import ZoomingPage
from overread_tui.widgets.gallery import Gallery
from overread_tui.widgets.panels import Drawing, Prose
from overread_tui.widgets.text import (
    HEADING,
    KEY,
    STRONG,
    flowed,
    joined,
    line,
    safe,
)
from overread_tui.widgets.viewing import ImageSet


class GradingScreen(ZoomingPage):
    ABOUT = (
        "You see neither the model's name nor the judge's verdict. Each grade is stored at once, "
        "so you can stop at any time. Grade what the reply says: the images are there for context. "
        "Each is named for what it truly is, even where the model was told otherwise."
    )
    COMMAND = "overread review grade RUN"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("backspace", "undo", "Regrade last", tooltip="Go back to the reply before."),
        Binding("z", "zoom", "Zoom", tooltip="Look closely at the images."),
    ]

    def __init__(self, run: str, task: str) -> None:
        super().__init__()
        self.title, self._run, self._kind = task, run, task
        self._item: ReviewItem | None = None
        self._graded: list[ReviewItem] = []

    def body(self) -> ComposeResult:
        with Horizontal(classes="beside"):
            yield Gallery(empty="It was shown no image.")
            yield Prose()
        with Vertical(id="answers", classes="panel"):
            yield Drawing(id="choices")

    def on_mount(self) -> None:
        self.query_one("#choices").auto_links = False
        self._advance()

    def on_key(self, event: events.Key) -> None:
        if self._item and (answer := _keys(self._item).get(event.key)):
            event.stop()
            self._advance(answer)

    def action_undo(self) -> None:
        if self._graded:
            self._advance(back=True)

    @once
    async def _advance(self, answer: str | None = None, *, back: bool = False) -> None:
        """Store any answer and show the next reply. A key pressed before it shows is ignored."""
        self.show_message()
        if answer and self._item:
            await self.session.do(grading.grade, self._item.id, answer)
            self._graded.append(self._item)
        self._item, tasks = None, [self._kind]
        item = (
            self._graded.pop()
            if back
            else await self.session.do(grading.next_item, self._run, tasks)
        )
        if item is None:
            return self.action_back()
        left = len(await self.session.do(sampling.waiting, self._run, tasks=tasks))
        self.query_one(Gallery).images = ImageSet("", item.stacks, item.study)
        await self.show_new_images()
        parts = (joined([safe(heading, HEADING), text]) for heading, text in item.shown)
        self.query_one(Prose).show(joined(parts, "\n\n"), f"{left:,} left")
        self.query_one("#choices", Drawing).show(partial(_choices, item))
        self._item = item


def _keys(item: ReviewItem) -> dict[str, str]:
    """Map keys to answers: Y and N, or else numbers with 0 for ten, and U for "I cannot tell"."""
    *answers, cannot_tell = item.answers
    keys = "yn" if answers == ["yes", "no"] else "1234567890abcdefghijklmnopqr"
    return {**dict(zip(keys, answers, strict=False)), "u": cannot_tell}


def _choices(item: ReviewItem, width: int) -> Content:
    def choice(key: str, answer: str) -> Content:
        label = item.answers[answer]
        label = f"{answer}: {label}" if answer.isdecimal() and label else label
        text = line(safe(key, KEY), f" {label}".rstrip())
        return text.stylize(Style.from_meta({"@click": f"app.simulate_key({key!r})"}))

    offered = (choice(*both) for both in _keys(item).items())
    return joined([safe(item.ask, STRONG), flowed(offered, width)])
