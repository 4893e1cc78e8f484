"""The help dialog: what a page is for, its keys, and the command that does the same."""

from collections.abc import Iterable
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content

from overread_tui.frame.dialogs import Dialog
from overread_tui.frame.page import Page
from overread_tui.widgets.panels import Prose
from overread_tui.widgets.text import HEADING, KEY, joined, line, safe

_MOVING = (
    ("↑ ↓", "Move. Page Up, Page Down, Home and End go further."),
    ("tab", "Go to the next panel or field."),
    ("mouse", "Click a row, a field or a key. A double click is Enter."),
)


class Help(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,question_mark,f1,enter", "answer(None)", "Close"),
    ]

    def __init__(self, page: Page) -> None:
        super().__init__(f"Help: {page.title}")
        here: dict[str, str] = {}
        everywhere: dict[str, str] = {}
        for node, binding, *_ in page.active_bindings.values():
            keys = everywhere if node is page.app else here
            if binding.tooltip and binding.tooltip not in keys.values():
                keys[page.app.get_key_display(binding).replace("^", "ctrl+")] = binding.tooltip
        self._parts = [
            safe(page.ABOUT),
            _section("Keys", here.items()),
            _section("Everywhere", [*_MOVING, *everywhere.items()]),
        ]
        if page.COMMAND:
            self._parts.append(joined([safe("The same from a shell", HEADING), page.COMMAND]))

    def body(self) -> ComposeResult:
        yield Prose()

    def on_mount(self) -> None:
        self.query_one(Prose).show(joined(filter(None, self._parts), "\n\n"))


def _section(heading: str, keys: Iterable[tuple[str, str]]) -> Content:
    lines = [line(safe(f"{key:8}", KEY), does) for key, does in keys]
    return joined([safe(heading, HEADING), *lines]) if lines else Content()
