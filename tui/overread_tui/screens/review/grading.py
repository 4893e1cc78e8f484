"""The screen on which a reviewer grades one reply after another, blinded."""

from functools import partial
from itertools import count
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
from overread_tui.widgets.panels import Drawing, Excerpt
from overread_tui.widgets.text import HEADING, KEY, MUTED, STRONG, flowed, joined, line, safe
from overread_tui.widgets.viewing import ImageSet

_MARKED = "bold reverse"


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
        self._graded: list[tuple[ReviewItem, str]] = []
        self._typed = ""
        self._asked, self._reply = Excerpt(id="asked"), Excerpt(id="reply")

    def body(self) -> ComposeResult:
        with Horizontal(classes="beside"):
            yield Gallery()
            yield Vertical(self._asked, self._reply)
        with Vertical(id="answers", classes="panel"):
            yield Drawing(id="choices")

    def on_mount(self) -> None:
        self.query_one("#choices").auto_links = False
        self._reply.focus()
        self._advance()

    def on_key(self, event: events.Key) -> None:
        self._take(event)

    def _take(self, event: events.Key) -> None:
        """Take an answer's key. A number that may go on, as 1 may to 10, waits for Enter."""
        if self._item is None:
            return
        keys, typed, self._typed = _keys(self._item), self._typed, ""
        if event.key.isdecimal():
            typed += event.key
            if any(key != typed and key.startswith(typed) for key in keys):
                self._typed = typed
                self.show_message(f"{typed}: press Enter for that, or type the next digit.")
            elif typed in keys:
                self._advance(keys[typed])
            else:
                self.show_message(f"{typed} is not an answer. Nothing was stored.")
        elif event.key == "enter" and typed:
            self._advance(keys[typed])
        elif event.key in keys:
            self._advance(keys[event.key])
        elif not typed:
            return
        else:
            self.show_message()
        event.stop()

    def action_answer(self, key: str) -> None:
        if self._item and (answer := _keys(self._item).get(key)):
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
            self._graded.append((self._item, self._words(self._item, answer)))
        self._item, self._typed, tasks = None, "", [self._kind]
        item: ReviewItem | None
        if back:
            item, words = self._graded.pop()
            given = f"You answered: {words}"
        else:
            item = await self.session.do(grading.next_item, self._run, tasks)
            given = f"Last answer: {self._graded[-1][1]}" if self._graded else ""
        if item is None:
            return self.action_back()
        left = len(await self.session.do(sampling.waiting, self._run, tasks=tasks))
        gallery = self.query_one(Gallery)
        gallery.images, gallery.display = ImageSet("", item.stacks, item.study), bool(item.stacks)
        await self.show_new_images()
        self._show(item, left)
        self.query_one("#answers").border_title = safe(given)
        self._item = item

    def _words(self, item: ReviewItem, answer: str) -> str:
        return answer if answer.isdecimal() else item.answers[answer]

    def _show(self, item: ReviewItem, left: int) -> None:
        """Show the reply in a panel of its own, so that no long prompt can push it out of sight."""
        *before, (heading, _) = item.shown
        parts = [joined([safe(name, HEADING), text]) for name, text in before]
        if item.no_image:
            parts.insert(0, safe(item.no_image, MUTED))
        self._asked.show_from(joined(parts), Content(), f"{left:,} left")
        pieces = item.passages
        passages = [safe(text, _MARKED if marked else "") for text, marked in pieces]
        first = next((n for n, (_, marked) in enumerate(pieces) if marked), 0)
        if any(marked for _, marked in pieces):
            heading += ", with the deciding sentence marked"
        self._reply.show_from(line(*passages[:first]), line(*passages[first:]), heading)
        self.query_one("#choices", Drawing).show(partial(_choices, item))


def _keys(item: ReviewItem) -> dict[str, str]:
    """Map what is typed to answers: Y and N, or else numbers, and U for "I cannot tell"."""
    *answers, cannot_tell = item.answers
    keys = "yn" if answers == ["yes", "no"] else map(str, count(1))
    return {**dict(zip(keys, answers, strict=False)), "u": cannot_tell}


def _choices(item: ReviewItem, width: int) -> Content:
    def choice(key: str, answer: str) -> Content:
        text = line(safe(key, KEY), f" {item.answers[answer]}".rstrip())
        return text.stylize(Style.from_meta({"@click": f"screen.answer({key!r})"}))

    offered = (choice(*both) for both in _keys(item).items())
    return joined([safe(item.ask, STRONG), flowed(offered, width)])
