"""The screen on which a reviewer marks each draft's errors beside its signed report, blinded."""

from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.style import Style

from overread.core.draft_marks import NO_ERRORS, NO_REPORT, Mark, marks_in
from overread.services.review.grading import ReviewItem
from overread.services.review.marking import KINDS, Marking, Place, in_words
from overread_tui.screens.review.grading import GradingScreen
from overread_tui.widgets.gallery import Gallery
from overread_tui.widgets.panels import Drawing
from overread_tui.widgets.text import DOUBTFUL, KEY, MUTED, flowed, joined, line, safe

_KINDS = {str(number): kind for number, kind in enumerate(KINDS, 1)}
_PLAIN = {"n": NO_ERRORS, "x": NO_REPORT, "u": "unsure"}


class MarkingScreen(GradingScreen):
    ABOUT = (
        "Go to a sentence, and press its error's number. Mark what is missed or omitted in the "
        "signed report, and the rest in the draft. The same number takes a mark off. You see "
        "neither the model's name nor the judge's errors. Each draft is stored when you finish it."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down", "step(1)", "Sentence", key_display="↑↓", priority=True, tooltip="Move."),
        Binding("up", "step(-1)", show=False, priority=True),
        Binding("tab", "cross", "Other text", priority=True, tooltip="The report, or the draft."),
        Binding("f", "finding", "Finding", tooltip="Choose another finding of this sentence."),
    ]

    def __init__(self, run: str, task: str) -> None:
        super().__init__(run, task)
        self._kept: dict[int, Marking] = {}
        self._place: Place = (0, 0)
        self._finding = self._left = 0

    def body(self) -> ComposeResult:
        with Horizontal(classes="beside"):
            yield from (Gallery(), self._asked, self._reply)
        with Vertical(id="answers", classes="panel"):
            yield Drawing(id="choices")

    def _take(self, event: events.Key) -> None:
        if event.key in (*_KINDS, *_PLAIN, "enter"):
            event.stop()
            self.action_answer(event.key)

    def action_answer(self, key: str) -> None:
        if (item := self._item) is None:
            return
        marking, (side, number) = self._kept[item.id], self._place
        self.show_message()
        if key in _PLAIN and marking.marks:
            self.show_message("Take the marks off first, or press Enter to store them.")
        elif key in _PLAIN:
            self._advance(_PLAIN[key])
        elif key == "enter" and marking.marks:
            self._advance(marking.answer)
        elif key == "enter":
            self.show_message("Nothing is marked. Press n if the draft has no errors.")
        elif _KINDS[key] in item.sides[side].kinds and item.sides[side].lines:
            findings = (*item.sides[side].lines[number].findings, "")
            marking.toggle(Mark(_KINDS[key], findings[self._finding % len(findings)]), self._place)
            self._draw(item)
        elif _KINDS[key] in item.sides[1 - side].kinds:
            self.show_message(f"That is marked in the {item.sides[1 - side].heading.lower()}: Tab.")
        else:
            self.show_message("That error cannot be marked on this draft.")

    def action_step(self, by: int) -> None:
        self._move(self._place[0], self._place[1] + by)

    def action_cross(self) -> None:
        self._move(1 - self._place[0], self._place[1])

    def action_finding(self) -> None:
        if self._item:
            self._finding += 1
            self._draw(self._item)

    def action_pick(self, side: int, number: int) -> None:
        self._move(side, number)

    def _move(self, side: int, number: int) -> None:
        if self._item:
            last = len(self._item.sides[side].lines) - 1
            self._place, self._finding = (side, max(min(number, last), 0)), 0
            self._draw(self._item)

    def _words(self, item: ReviewItem, answer: str) -> str:
        return item.answers.get(answer) or "; ".join(map(in_words, marks_in(answer)))

    def _show(self, item: ReviewItem, left: int) -> None:
        self._kept.setdefault(item.id, Marking())
        self._place, self._finding, self._left = (0, 0), 0, left
        for text in self.query(Drawing):
            text.auto_links = False
        self._draw(item)

    def _draw(self, item: ReviewItem) -> None:
        for side, panel in enumerate((self._asked, self._reply)):
            own = item.sides[side]
            rows = [self._row(item, (side, number)) for number in range(len(own.lines))]
            title = f"{own.heading}, {self._left:,} left" if side else own.heading
            split = self._place[1] if side == self._place[0] else 0
            rest = line(*rows[split:]) if rows else safe("(empty)", MUTED)
            panel.show_from(line(*rows[:split]), rest, title)
        count, offered = len(self._kept[item.id].marks), item.sides[self._place[0]].kinds
        kinds = [_choice(key, KINDS[kind], kind in offered) for key, kind in _KINDS.items()]
        ends = [_choice("enter", f"Done: {count} marked", bool(count))]
        ends += (_choice(key, item.answers[answer], not count) for key, answer in _PLAIN.items())
        choices = self.query_one("#choices", Drawing)
        choices.show(lambda width: joined([flowed(kinds, width), flowed(ends, width)]))

    def _row(self, item: ReviewItem, place: Place) -> Content:
        own, is_picked = item.sides[place[0]].lines[place[1]], place == self._place
        click = Style.from_meta({"@click": f"screen.pick{place}"})
        rows = [safe(own.words, "bold reverse" if is_picked else "").stylize(click)]
        if is_picked and own.findings:
            names = (*own.findings, "something else")
            at = self._finding % len(names)
            rows.append(safe(f"  {names[at]} (f: next)", MUTED))
        rows += (safe(f"✗ {in_words(mark)}", DOUBTFUL) for mark in self._kept[item.id].on(place))
        return line(joined(rows), "\n")


def _choice(key: str, words: str, is_offered: bool) -> Content:
    text = line(safe(key, KEY), f" {words}") if is_offered else safe(f"{key} {words}", MUTED)
    return text.stylize(Style.from_meta({"@click": f"screen.answer({key!r})"}))
