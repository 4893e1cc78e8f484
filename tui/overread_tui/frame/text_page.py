"""A page of text."""

from collections.abc import Callable

from textual.app import ComposeResult
from textual.content import Content

from overread_tui.frame.page import Page
from overread_tui.widgets.panels import Prose


class TextPage(Page):
    def __init__(self, title: str, text: Content | Callable[[int], Content], command: str) -> None:
        super().__init__()
        self.title, self._text, self.COMMAND = title, text, command

    def body(self) -> ComposeResult:
        yield Prose(self.title or "")

    def on_mount(self) -> None:
        self.query_one(Prose).show(self._text)
