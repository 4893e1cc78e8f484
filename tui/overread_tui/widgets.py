"""Pieces that screens share."""

from rich.text import Text

from overread.core.observation import Figure
from overread.core.text import printable


def safe_text(text: str, style: str = "", *, right: bool = False) -> Text:
    """All outside text goes through here: markup stays literal, and escape codes go."""
    return Text(printable(text), style, justify="right" if right else None)


def interval_bar(figure: Figure, width: int) -> Text:
    """A figure from 0 to 1 on a line, in ASCII: `..--o--...`."""
    if figure.value is None or figure.low is None or figure.high is None:
        return Text()
    low, value, high = (round(x * (width - 1)) for x in (figure.low, figure.value, figure.high))
    bar = Text()
    for place in range(width):
        inside = low <= place <= high
        bar.append("o" if place == value else "-" if inside else ".", "bold" if inside else "dim")
    return bar
