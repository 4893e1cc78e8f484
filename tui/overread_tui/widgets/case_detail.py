"""A widget that shows one case: its images, each beside its prompts and replies."""

from collections.abc import Iterator, Mapping, Sequence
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
    """One case. A single image is left of its exchanges; several are in a row above theirs."""

    def __init__(self) -> None:
        super().__init__()
        self._reading = Drawing(id="reading")
        self._columns = Horizontal(id="conversations")
        self._shape: list[bool] = []
        self._pictures: list[PictureView] = []
        self._texts: list[Prose] = []

    def compose(self) -> ComposeResult:
        yield self._reading
        yield self._columns

    def show(self, label: str, detail: CaseDetail | None, images: Images) -> None:
        if not self._columns.is_attached:  # its screen is closing
            return
        conversations = detail.showings if detail else []
        self._reading.show(partial(reading, label, detail) if detail else Content())
        shape = [conversation.view is not None for conversation in conversations]
        if shape != self._shape:
            self._arrange(shape)
        pictured = [
            (conversation.view, conversation.caption)
            for conversation in conversations
            if conversation.view
        ]
        several = len(pictured) > 1
        for picture, (ref, caption) in zip(self._pictures, pictured, strict=True):
            picture.border_title = safe(caption if several else "")
            picture.show(images.get(ref), ERASED)
        for text, conversation in zip(self._texts, conversations, strict=True):
            text.show(
                exchanges(conversation),
                "" if several and conversation.view else conversation.caption,
            )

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


def reading(label: str, detail: CaseDetail, width: int) -> Content:
    """Return whom a case is about, its value in the figure, and how its replies were read."""
    entry = detail.entry
    tags = [(label, entry.value), *((tag_name(tag), level) for tag, level in entry.tags.items())]
    read = (line(safe(f"{name} ", MUTED), safe(level, STRONG)) for name, level in tags)
    erased = [] if detail.showings else [safe(f"! {ERASED}", DOUBTFUL)]
    return joined([facts(detail.about), flowed(read, width), *erased])


def exchanges(conversation: ImageConversation) -> Content:
    """Return a conversation's prompts and replies. A first line shared by many is shown once."""
    openings = {step.turns[0].text.partition("\n")[:2] for step in conversation.steps if step.turns}
    prompts = conversation.by_prompt()
    shared = "".join(*openings) if len(openings) == 1 and len(prompts) > 2 else ""
    if not shared.endswith("\n"):
        shared = ""
    lead = line(safe("Each begins: ", f"italic {MUTED}"), safe(shared[:-1], MUTED))
    steps = [joined(_prompt_and_replies(same, shared)) for same in prompts]
    return joined([lead, *steps] if shared else steps, "\n\n")


def replies(detail: CaseDetail) -> Content:
    """Return each reply of a case, without its prompt."""
    return joined(
        line(
            safe(f"{conversation.caption}: ", MUTED), joined(map(_reply, conversation.steps), " | ")
        )
        for conversation in detail.showings
    )


def _prompt_and_replies(steps: Sequence[Step], shared: str) -> Iterator[Content]:
    for number, turn in enumerate(steps[0].turns):
        text = turn.text if number else turn.text.removeprefix(shared)
        yield line("▸ ", text) if turn.speaker == "assistant" else safe(text, MUTED)
    yield line(safe("▸ ", KEY), joined(map(_reply, steps), " | "))
    for ruling in (ruling for step in steps for ruling in step.rulings):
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
    return line(said, safe(" (cut off)" if step.reply.finish == "length" else "", DOUBTFUL))
