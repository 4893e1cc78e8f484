"""One case: its images, each beside what was asked with it and what came back."""

from collections.abc import Iterator, Mapping
from functools import partial

from PIL import Image
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.widget import Widget

from overread.analysis.case_detail import CaseDetail, ImageConversation, Step
from overread.analysis.case_list import tag_name
from overread.core.cohort import ImageRef
from overread_tui.widgets.panels import Drawing, Prose
from overread_tui.widgets.picture import PictureView
from overread_tui.widgets.text import (
    BAD,
    DOUBTFUL,
    KEY,
    MUTED,
    STRONG,
    facts,
    flowed,
    joined,
    line,
    safe,
)

Images = Mapping[ImageRef, Image.Image]

ERASED = "Erased since the run."


class CaseDetailView(Vertical):
    """A lone image stands left of its exchanges. Several stand side by side, above theirs."""

    def __init__(self) -> None:
        super().__init__()
        self._reading = Drawing(id="reading")
        self._columns = Horizontal(id="showings")
        self._shape: list[bool] = []
        self._pictures: list[PictureView] = []
        self._texts: list[Prose] = []

    def compose(self) -> ComposeResult:
        yield self._reading
        yield self._columns

    def show(self, label: str, looked: CaseDetail | None, images: Images) -> None:
        if not self._columns.is_attached:  # its screen is closing
            return
        showings = looked.showings if looked else []
        self._reading.show(partial(reading, label, looked) if looked else Content())
        if (shape := [showing.view is not None for showing in showings]) != self._shape:
            self._arrange(shape)
        pictured = [(showing.view, showing.caption) for showing in showings if showing.view]
        several = len(pictured) > 1
        for picture, (view, caption) in zip(self._pictures, pictured, strict=True):
            picture.border_title = safe(caption * several)
            picture.show(images.get(view), ERASED)
        for text, showing in zip(self._texts, showings, strict=True):
            text.show(exchanges(showing), "" if several and showing.view else showing.caption)

    def _arrange(self, shape: list[bool]) -> None:
        self._shape, self._pictures = shape, [PictureView() for _ in range(sum(shape))]
        self._texts = [Prose().set_class(not pictured, "blind") for pictured in shape]
        columns: list[Widget] = [*self._pictures, *self._texts]
        if sum(shape) > 1:
            pictures = iter(self._pictures)
            both = zip(shape, self._texts, strict=True)
            columns = [Vertical(next(pictures), text) if has else text for has, text in both]
        self._columns.remove_children()
        self._columns.mount_all(columns)


def reading(label: str, looked: CaseDetail, width: int) -> Content:
    """Whom it is about, what it gave the figure, and how its replies were read."""
    entry = looked.entry
    tags = [(label, entry.value), *((tag_name(tag), level) for tag, level in entry.tags.items())]
    read = (line(safe(f"{name} ", MUTED), safe(level, STRONG)) for name, level in tags)
    erased = [] if looked.showings else [safe(f"! {ERASED}", DOUBTFUL)]
    return joined([facts(looked.about), flowed(read, width), *erased])


def exchanges(showing: ImageConversation) -> Content:
    """A first line that many prompts share is given once."""
    openings = {step.turns[0].text.partition("\n")[:2] for step in showing.steps if step.turns}
    shared = "".join(*openings) if len(openings) == 1 and len(showing.steps) > 2 else ""
    shared *= shared.endswith("\n")
    lead = line(safe("Each begins: ", f"italic {MUTED}"), safe(shared[:-1], MUTED))
    steps = [joined(_step(step, shared)) for step in showing.steps]
    return joined([lead, *steps] if shared else steps, "\n\n")


def replies(looked: CaseDetail) -> Content:
    """In brief: each reply, without its prompt."""
    return joined(
        line(safe(f"{showing.caption}: ", MUTED), joined(map(_reply, showing.steps), " | "))
        for showing in looked.showings
    )


def _step(step: Step, shared: str) -> Iterator[Content]:
    for number, turn in enumerate(step.turns):
        text = turn.text if number else turn.text.removeprefix(shared)
        yield safe(text, MUTED) if turn.speaker == "user" else line("▸ ", text)
    yield line(safe("▸ ", KEY), _reply(step))
    for ruling in step.rulings:
        yield line(safe("  Judge ", "$text-accent"), ruling.words)


def _reply(step: Step) -> Content:
    if step.chances:
        best = max(step.chances.values())
        return joined(
            (safe(f"{o} {p:.0%}", STRONG if p == best else "") for o, p in step.chances.items()),
            "  ",
        )
    if step.reply.failed:
        return safe(f"Error: {step.reply.text}", BAD)
    said = safe(step.reply.text, STRONG) if step.reply.text.strip() else safe("(empty)", DOUBTFUL)
    return line(said, safe(" (cut off)" * (step.reply.finish == "length"), DOUBTFUL))
