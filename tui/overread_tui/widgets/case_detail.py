"""A widget that shows one case: its images, each beside its prompts and replies."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import takewhile

from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.message import Message
from textual.widget import Widget

from overread.analysis.cases.case_detail import CaseDetail, ImageConversation, Step
from overread.analysis.cases.case_list import tag_name
from overread.analysis.cases.image_stacks import study_stacks
from overread.analysis.cases.marked_drafts import MarkedDraft
from overread_tui.widgets.drafts import DraftView, errors_of
from overread_tui.widgets.gallery import ERASED, Gallery
from overread_tui.widgets.panels import Drawing, Prose
from overread_tui.widgets.text import (
    BAD,
    DOUBTFUL,
    KEY,
    MUTED,
    STRONG,
    caution,
    facts,
    flowed,
    joined,
    line,
    safe,
)
from overread_tui.widgets.viewing import ImageSet


class CaseDetailView(Vertical):
    """One case. A single image is left of its exchanges; several are in a row above theirs.

    Where requests had several images each, those of one condition at a time are above all the
    exchanges. `galleries` say what they are to show, and the page loads that.
    """

    class ConditionChanged(Message):
        """The gallery has another condition's images to show."""

    def __init__(self) -> None:
        super().__init__()
        self.galleries: list[Gallery] = []
        self._reading = Drawing(id="reading")
        self._columns = Horizontal(id="conversations")
        self._draft = DraftView()
        self._drafts: Sequence[MarkedDraft] = ()
        self._page = 0
        self._shape: tuple[bool, list[bool]] = False, []
        self._texts: list[Prose] = []
        self._conversations: Sequence[ImageConversation] = []
        self._chosen = 0

    @property
    def has_hidden_images(self) -> bool:
        return sum(self._shape[1]) > len(self.galleries)

    @property
    def has_drafts(self) -> bool:
        return bool(self._drafts)

    @property
    def shows_a_draft(self) -> bool:
        """Whether a draft and its report are in the place of the images and the prompts."""
        return self._page < len(self._drafts)

    def next_page(self) -> None:
        """Go on to the next draft, and after the last to the images and the prompts."""
        self._page = self._page + 1 if self.shows_a_draft else 0
        self._show_page()
        self.post_message(self.ConditionChanged())

    def _show_page(self) -> None:
        self._draft.display, self._columns.display = self.shows_a_draft, not self.shows_a_draft
        if self.shows_a_draft:
            self._draft.show(self._drafts[self._page])

    def compose(self) -> ComposeResult:
        yield self._reading
        yield self._draft
        yield self._columns

    def show(self, label: str, detail: CaseDetail | None) -> None:
        if not self._columns.is_attached:  # its screen is closing
            return
        self._conversations = conversations = detail.showings if detail else []
        self._reading.show(partial(reading, label, detail) if detail else Content())
        self._drafts = detail.drafts if detail else ()
        self._show_page()
        is_shared = any(len(each.stacks) > 1 for each in conversations)
        if (shape := (is_shared, [bool(each.stacks) for each in conversations])) != self._shape:
            self._shape = shape
            self._arrange(*shape)
        pictured = [each for each in conversations if each.stacks]
        is_titled = len(pictured) > 1 and not is_shared
        for text, each in zip(self._texts, conversations, strict=True):
            text.show(exchanges(each), "" if is_titled and each.stacks else each.caption)
        if is_shared:
            return self._choose(conversations.index(pictured[0]))
        for gallery, each in zip(self.galleries, pictured, strict=True):
            gallery.images = self._image_set(each, each.caption if is_titled else "")

    def next_condition(self) -> None:
        pictured = [place for place, has in enumerate(self._shape[1]) if has]
        self._choose(next((place for place in pictured if place > self._chosen), pictured[0]))
        self.post_message(self.ConditionChanged())

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        for place, text in enumerate(self._texts):
            if text is event.widget and self.has_hidden_images and self._shape[1][place]:
                self._choose(place)
                self.post_message(self.ConditionChanged())

    def _choose(self, place: int) -> None:
        self._chosen = place
        self.galleries[0].images = self._image_set(self._conversations[place], "")
        for number, (text, each) in enumerate(zip(self._texts, self._conversations, strict=True)):
            mark = "▲ " if number == place and len(self._texts) > 1 else ""
            text.border_title = safe(f"{mark}{each.caption}")
        if any(text.has_focus for text in self._texts):
            self._texts[place].focus()

    def _image_set(self, conversation: ImageConversation, title: str) -> ImageSet:
        case = conversation.case
        if case is None or len(case.digests) == 1:
            return ImageSet(title, conversation.stacks)
        sent = [image for each in self._conversations if each.case == case for image in each.images]
        return ImageSet(title, conversation.stacks, study_stacks(case, sent))

    def _arrange(self, is_shared: bool, shape: list[bool]) -> None:
        self.galleries = [Gallery() for _ in range(1 if is_shared else sum(shape))]
        self._texts = [Prose().set_class(not pictured, "blind") for pictured in shape]
        columns: list[Widget] = [*self.galleries, *self._texts]
        if is_shared:
            columns = [Vertical(*self.galleries, Horizontal(*self._texts, classes="beside"))]
        elif sum(shape) > 1:
            galleries = iter(self.galleries)
            both = zip(shape, self._texts, strict=True)
            columns = [Vertical(next(galleries), text) if has else text for has, text in both]
        self._columns.remove_children()
        self._columns.mount_all(columns)


def reading(label: str, detail: CaseDetail, width: int) -> Content:
    """Return whom a case is about, its value in the figure, and how its replies were read."""
    entry = detail.entry
    tags = [(label, entry.value), *((tag_name(tag), level) for tag, level in entry.tags.items())]
    read = (line(safe(f"{name} ", MUTED), safe(level, STRONG)) for name, level in tags)
    erased = [] if detail.showings else [caution(ERASED)]
    return joined([facts(detail.about), flowed(read, width), *erased])


def exchanges(conversation: ImageConversation) -> Content:
    """Return a conversation's prompts and replies. What they all begin with is shown once."""
    prompts = conversation.by_prompt()
    messages = [same[0].messages for same in prompts]
    systems = {text for each in messages for speaker, text in each if speaker == "system"}
    system = systems.pop() if len(systems) == 1 else ""
    asked = [next((m.text for m in each if m.speaker == "user"), "") for each in messages]
    lines = zip(*(text.split("\n")[:-1] for text in asked), strict=False)
    common = takewhile(lambda same: len(set(same)) == 1, lines) if len(prompts) > 2 else ()
    shared = "".join(f"{same[0]}\n" for same in common)
    leads = (("System: ", system), ("Each begins: ", shared[:-1]))
    lead = [line(safe(name, f"italic {MUTED}"), safe(text, MUTED)) for name, text in leads if text]
    steps = [joined(_prompt_and_replies(same, system, shared)) for same in prompts]
    return joined([*lead, *steps], "\n\n")


def replies(detail: CaseDetail) -> Content:
    """Return each reply of a case, without its prompt. For a draft, return its errors."""
    if detail.drafts:
        return errors_of(detail.drafts[0])
    return joined(
        line(
            safe(f"{conversation.caption}: ", MUTED), joined(map(_reply, conversation.steps), " | ")
        )
        for conversation in detail.showings
    )


def _prompt_and_replies(steps: Sequence[Step], system: str, shared: str) -> Iterator[Content]:
    messages = [each for each in steps[0].messages if each != ("system", system)]
    for number, turn in enumerate(messages):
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
