"""Picks a file or a folder."""

import os
from pathlib import Path
from typing import ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Input

from overread_tui.frame.dialogs import Dialog
from overread_tui.frame.working import latest, opens
from overread_tui.session import apart
from overread_tui.widgets.fields import Printable, path_of
from overread_tui.widgets.rows import RowTable, TableColumn
from overread_tui.widgets.text import HEADING, KEY, safe


class _Line(NamedTuple):
    name: str
    style: str
    enters: bool
    target: str


class Picker(Dialog[Path]):
    AUTO_FOCUS = "RowTable"
    BINDINGS: ClassVar[list[BindingType]] = [
        opens("Open", "Enter a folder, or take a file."),
        Binding("backspace,left", "up", "Up", key_display="←"),
        Binding("slash", "app.focus('place')", "Type a path"),
    ]

    def __init__(self, title: str, start: Path | None, *, folders: bool) -> None:
        super().__init__(title)
        self._folder, self._takes_folders = (start or Path()).absolute(), folders
        self._rows = RowTable[_Line](
            "", (TableColumn("", 10, grow=1),), lambda line: (safe(line.name, line.style),)
        )

    def body(self) -> ComposeResult:
        yield Input(id="place", highlighter=Printable(), compact=True)
        yield self._rows

    def on_mount(self) -> None:
        self._enter(self._folder)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._enter(self._folder / path_of(event.value))

    def action_up(self) -> None:
        self._enter(self._folder.parent, self._folder.name + "/")

    def action_open(self) -> None:
        if chosen := self._rows.current:
            path = self._folder / chosen.target
            if chosen.enters:
                self._enter(path)
            else:
                self.action_answer(path)

    @latest
    async def _enter(self, path: Path, cursor: str = "") -> None:
        self._folder, lines = await apart(_listing, path)
        this = [_Line("Use this folder", KEY, False, "")] if self._takes_folders else []
        lines = [*this, _Line("../", HEADING, True, ".."), *lines]
        self.show_message()
        self.query_one(Input).value = str(self._folder)
        self._rows.show(lines)
        names = [line.name for line in lines]
        self._rows.go_to(
            next((n for n, name in enumerate(names) if name == (cursor or path.name)), 0)
        )
        self._rows.focus()


def _listing(path: Path) -> tuple[Path, list[_Line]]:
    """Return the nearest folder that exists, and its entries, folders first."""
    path = path.resolve()
    folder = next(place for place in (path, *path.parents) if place.is_dir())
    with os.scandir(folder) as entries:
        found = [(not e.is_dir(), e.name) for e in entries if not e.name.startswith(".")]
    found.sort(key=lambda entry: (entry[0], entry[1].casefold()))
    return folder, [
        _Line(name, "", False, name) if is_file else _Line(f"{name}/", HEADING, True, name)
        for is_file, name in found
    ]
