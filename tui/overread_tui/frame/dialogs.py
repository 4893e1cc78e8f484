"""Modal dialogs that ask a short question over a page."""

from collections.abc import Collection, Mapping
from typing import ClassVar, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Input, Static

from overread_tui.frame.working import Working, opens
from overread_tui.widgets.fields import Printable, Submit
from overread_tui.widgets.keys import Keys
from overread_tui.widgets.rows import RowTable, TableColumn
from overread_tui.widgets.text import MUTED, line, safe

T = TypeVar("T")


class Dialog(Working[T | None], ModalScreen[T | None]):
    """A modal dialog. Its result is None if it is cancelled."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "answer(None)", "Cancel")]

    def __init__(self, title: str, text: Content | str = "") -> None:
        super().__init__()
        self.title, self._text = title, text

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        with Vertical(id="dialog") as box:
            box.border_title = safe(self.title)
            if self._text:
                yield Static(line(self._text), id="question")
            yield from self.body()
            yield Static(id="notice")
        yield Keys()

    def action_answer(self, answer: T | None) -> None:
        if self.is_active:
            self.dismiss(answer)


class Confirm(Dialog[bool]):
    """A yes-or-no dialog. Enter alone never agrees, since it is so often pressed twice."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "answer(True)", "Yes"),
        Binding("n", "answer(False)", "No"),
        Binding("left,right", "app.focus_next", show=False),
    ]

    def body(self) -> ComposeResult:
        with Horizontal(id="buttons"):
            yield Submit("No", "answer(False)")
            yield Submit("Yes", "answer(True)")


class AskDialog(Dialog[str]):
    def __init__(self, title: str, text: str, value: str = "") -> None:
        super().__init__(title, text)
        self._value = value

    def body(self) -> ComposeResult:
        yield Input(self._value, highlighter=Printable(), compact=True)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.action_answer(event.value)


class Choose(Dialog[str]):
    """A dialog that offers a list. `options` maps each answer to a note on it."""

    BINDINGS: ClassVar[list[BindingType]] = [opens("Choose", "Take this one.")]

    def __init__(self, title: str, options: Mapping[str, str], current: str = "") -> None:
        super().__init__(title)
        width = min(max(map(len, options), default=0), 44)
        self._rows = RowTable[str](
            "",
            (TableColumn("", width), TableColumn("", 1, grow=1)),
            lambda option: (option, safe(options[option], MUTED)),
        )
        self._options, self._current = list(options), current

    def body(self) -> ComposeResult:
        yield self._rows

    def on_mount(self) -> None:
        self._rows.show(self._options, "There is nothing to choose from.")
        if self._current in self._options:
            self._rows.go_to(self._options.index(self._current))

    def action_open(self) -> None:
        self.action_answer(self._rows.current)


class ChooseSeveral(Dialog[list[str]]):
    """A dialog whose answer is the ticked options, or else the one at the cursor."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("space", "tick", "Tick", tooltip="Tick this one, or take its tick off."),
    ]

    def __init__(
        self, title: str, options: Mapping[str, str], ticked: Collection[str] = ()
    ) -> None:
        super().__init__(title)
        self._options, self._ticked = list(options), set(ticked)
        self._rows = RowTable[str](
            "",
            (TableColumn("", 10), TableColumn("", 1, grow=1)),
            lambda o: (f"[{'x' if o in self._ticked else ' '}] {o}", safe(options[o], MUTED)),
        )

    def body(self) -> ComposeResult:
        yield self._rows

    def on_mount(self) -> None:
        self._rows.show(self._options)

    def action_tick(self) -> None:
        self._ticked ^= {self._options[self._rows.cursor]}
        self._rows.refresh()

    def action_open(self) -> None:
        self.action_answer(sorted(self._ticked) or [self._options[self._rows.cursor]])
