"""Text for the screen. A plain string would be read as markup, so all goes through `safe`."""

from collections.abc import Iterable

from textual.content import Content

from overread.analysis.overview.words import several
from overread.core.text import printable

MUTED, STRONG, HEADING, KEY = "$text-muted", "bold", "bold $text-primary", "bold $text-accent"
GOOD, DOUBTFUL, BAD = "$text-success", "$text-warning", "$text-error"

_OUTCOMES = {
    **dict.fromkeys(("pass", "ok"), ("✓", GOOD)),
    **dict.fromkeys(("fail", "problem", "alarm"), ("✗", BAD)),
    **dict.fromkeys(("inconclusive", "pending", "insufficient"), ("?", DOUBTFUL)),
    **dict.fromkeys(("incomplete", "stopped"), ("!", DOUBTFUL)),
    "running": ("▸", "$text-primary"),
}


def safe(text: object, style: str = "") -> Content:
    """Return the text for the screen, with markup kept literal and escape codes replaced."""
    shown = printable(str(text).replace("\r\n", "\n")).expandtabs(4)
    return Content.styled(shown, style) if style else Content(shown)


def joined(parts: Iterable[Content | str], between: str = "\n") -> Content:
    return Content(between).join(p if isinstance(p, Content) else safe(p) for p in parts)


def line(*parts: Content | str) -> Content:
    return joined(parts, "")


def spread(left: Content, right: Content, width: int) -> Content:
    """Put two texts at the two ends of a line. The left one is cut if they do not fit."""
    room = max(width - right.cell_length - 1, 1)
    return line(left.truncate(room, ellipsis=True, pad=True), " ", right)


def flowed(parts: Iterable[Content], width: int) -> Content:
    """Join the parts, wrapping between them and not within one that fits a line."""
    between = " " * 3
    lines: list[Content] = []
    for part in parts:
        if lines and lines[-1].cell_length + len(between) + part.cell_length <= width:
            lines[-1] = line(lines[-1], between, part)
        else:
            lines.append(part)
    return joined(lines)


def colour(outcome: str) -> str:
    return _OUTCOMES.get(outcome.lower(), ("", MUTED))[1]


def badge(outcome: str) -> Content:
    """Return an outcome as a mark and a word, so that colour is never the only signal."""
    mark, style = _OUTCOMES.get(outcome.lower(), ("-", MUTED))
    return safe(f"{mark} {outcome.replace('_', ' ').upper()}", f"bold {style}")


def chip(outcome: str) -> Content:
    return safe(f" {badge(outcome).plain} ", f"bold reverse {colour(outcome)}")


def mark(outcome: str) -> Content:
    return badge(outcome)[:1]


def facts(pairs: Iterable[tuple[str, object]]) -> Content:
    """Lay out names and their values in two columns."""
    pairs = list(pairs)
    width = max((len(name) for name, _ in pairs), default=0) + 2

    def indented(value: object) -> Content | str:
        return value if isinstance(value, Content) else str(value).replace("\n", "\n" + " " * width)

    return joined(line(safe(name.ljust(width), MUTED), indented(value)) for name, value in pairs)


def press(key: str, to: str) -> Content:
    return line("Press ", safe(key, KEY), f" to {to}")


def caution(text: str) -> Content:
    return safe(f"! {text}", DOUBTFUL)


def see_notes(count: int, lead: str = "") -> Content:
    """Say that there are notes, if there are any, and which key shows them."""
    return line(caution(f"{lead}{several(count, 'note')}: "), safe("n", KEY)) if count else line()
