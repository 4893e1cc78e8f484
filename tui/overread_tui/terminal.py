"""What a terminal can draw, and how to make do with ASCII."""

import logging
import os
import select
import sys
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from rich.segment import Segment
from textual.color import Color
from textual.filter import LineFilter

_STATUS_QUESTION, _STATUS_ANSWER, _TIMEOUT_SECONDS = b"\x1b[5n", b"\x1b[0n", 1.0


@dataclass(frozen=True, slots=True)
class Terminal:
    """A terminal's abilities. `graphics` is the widget that draws real pixels in it, if any."""

    ascii: bool = False
    graphics: type[Any] | None = None

    @classmethod
    def detect(cls, *, ascii_only: bool) -> "Terminal":
        """Ask the terminal what it can draw. Call this before the app takes the keyboard."""
        ascii_only = ascii_only or "utf" not in sys.stdout.encoding.lower()
        if ascii_only or not (sys.stdin.isatty() and sys.stdout.isatty()):
            return cls(ascii_only)
        logging.getLogger("textual_image").addHandler(logging.NullHandler())  # silence is no fault
        try:
            with _discard_late_answers():
                from overread_tui.graphics import best
        except (ArithmeticError, OSError, ValueError):  # a terminal with no size, or odd answers
            return cls()
        return cls(graphics=best())


@contextmanager
def _discard_late_answers() -> Iterator[None]:
    """Discard the terminal's late answers, which over a slow link would be taken for typing.

    After the block it sends one last query, and reads everything up to that query's answer.
    """
    keyboard, heard = sys.stdin.fileno(), b""
    settings = termios.tcgetattr(keyboard)
    tty.setcbreak(keyboard)
    try:
        yield
        os.write(sys.stdout.fileno(), _STATUS_QUESTION)
        while (
            _STATUS_ANSWER not in heard and select.select([keyboard], [], [], _TIMEOUT_SECONDS)[0]
        ):
            heard += os.read(keyboard, 1024) or _STATUS_ANSWER
    finally:
        termios.tcsetattr(keyboard, termios.TCSANOW, settings)


_ASCII_LOOKALIKES = {
    "-": "─╌▁▔",
    "=": "━╸╺═",
    "|": "│┃┆║▏▕▎▊",
    ".": "·…░",
    "o": "●•",
    "*": "◆◇",
    '"': "“”",
    "+": "✓",
    "x": "✗",
    "?": "\ufffd",
    "#": "■",
    ">": "▸▶→↳",
    "<": "←⏎⌫",
    "^": "↑▲",
    "v": "↓▼",
}
_ASCII = {
    **dict.fromkeys(range(0x2500, 0x2580), "+"),
    **dict.fromkeys(range(0x2580, 0x25A0), "#"),
    **{ord(glyph): plain for plain, glyphs in _ASCII_LOOKALIKES.items() for glyph in glyphs},
}


def _plain(text: str) -> str:
    """Return the text with its lines and symbols in ASCII, at the same width."""
    return text.replace("≥ ", ">=").replace("≤ ", "<=").translate(_ASCII)


class AsciiOnly(LineFilter):
    """A filter for terminals whose font or code page has no lines and blocks."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [Segment(_plain(text), style, code) for text, style, code in segments]


def terminal_of(app: object) -> Terminal:
    """Return the app's `Terminal`, for a widget that knows nothing else of the app."""
    found: Terminal = vars(app)["terminal"]
    return found
