"""The labelled controls of a form. Each takes one line, so that a form fits 24 of them."""

from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar

from rich.highlighter import Highlighter
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.content import Content
from textual.widgets import Button, Input, Select, Static

from overread.core.errors import OverreadError
from overread.core.text import printable
from overread_tui.widgets.text import safe


class Fields(VerticalScroll, can_focus=False, inherit_bindings=False):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "app.focus_previous", show=False),
        Binding("down", "app.focus_next", show=False),
    ]


class Printable(Highlighter):
    """A highlighter that makes an `Input` safe to show, since it may hold any file's name."""

    def highlight(self, text: Text) -> None:
        text.plain = printable(text.plain).replace("\n", "\ufffd")


class Submit(Button):
    def __init__(self, label: str, action: str = "submit") -> None:
        super().__init__(label, "primary", compact=True, action=f"screen.{action}")
        self.active_effect_duration = 0


class Menu(Select[str], inherit_bindings=False):
    """A drop-down list that leaves Up and Down for moving between fields."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter,space", "show_overlay", show=False)]


class FormField(Horizontal):
    """A labelled field. Its `hint` is shown under the form while it has the focus."""

    control: Input | Menu

    def __init__(self, label: str, hint: str) -> None:
        super().__init__()
        self.label, self.hint = label, hint

    def compose(self) -> ComposeResult:
        yield Static(safe(self.label), classes="label")
        yield self.control

    @property
    def text(self) -> str:
        value = self.control.value
        return value.strip() if isinstance(value, str) else ""

    def required(self) -> str:
        if not self.text:
            raise self.refusal("is needed.", self.hint)
        return self.text

    def refusal(self, why: str, remedy: str) -> OverreadError:
        self.control.focus()
        return OverreadError(f"{self.label} {why}", remedy=remedy)


class TextEntry(FormField):
    control: Input

    def __init__(
        self, label: str, hint: str, value: str = "", *, blank: str = "", secret: bool = False
    ) -> None:
        super().__init__(label, hint)
        self.control = Input(
            placeholder=blank, password=secret, highlighter=Printable(), compact=True
        )
        self._first = value

    def on_mount(self) -> None:
        self.control.value = self._first

    @property
    def names(self) -> list[str]:
        return [name.strip() for name in self.text.split(",") if name.strip()]

    def number(self, least: int = 1) -> int | None:
        if self.text and not (self.text.isdecimal() and least <= int(self.text[:18]) < 10**15):
            raise self.refusal("is not valid.", f"Give a whole number from {least}.")
        return int(self.text) if self.text else None

    def take(self) -> str:
        """Return a secret exactly as it was typed, and clear the field."""
        secret, self.control.value = self.control.value, ""
        return secret


class PathEntry(TextEntry):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+o", "screen.browse", "Browse", tooltip="Pick a file or a folder."),
    ]

    def __init__(
        self, label: str, hint: str, value: str = "", *, blank: str = "", folders: bool = False
    ) -> None:
        super().__init__(label, hint, value, blank=blank)
        self.folders = folders

    def compose(self) -> ComposeResult:
        yield from super().compose()
        browse = Button("Browse", compact=True)
        browse.can_focus = False
        yield browse

    async def on_button_pressed(self) -> None:
        self.screen.set_focus(self.control)
        await self.screen.run_action("browse")

    @property
    def path(self) -> Path | None:
        return path_of(self.text) if self.text else None

    def existing(self) -> Path | None:
        if self.path and not (self.path.exists() if self.folders else self.path.is_file()):
            raise self.refusal("is not there.", "Check the path, or press Ctrl-O to browse.")
        return self.path


class ChoiceField(FormField):
    control: Menu

    def __init__(self, label: str, hint: str, options: Iterable[str] = ()) -> None:
        super().__init__(label, hint)
        self.control = Menu(_listed(options), allow_blank=False, compact=True)

    def offer(self, options: Iterable[str], chosen: str | None = None) -> None:
        self.control.set_options(listed := _listed(options))
        if chosen and chosen in [value for _, value in listed]:
            self.control.value = chosen


def _listed(options: Iterable[str]) -> list[tuple[Content, str]]:
    return [(safe(option), option) for option in options] or [(safe("none"), "")]


def path_of(text: str) -> Path:
    try:
        return Path(text.replace("\0", "")).expanduser()
    except RuntimeError:  # ~ before a name that is no user's
        return Path(text)
