"""Draws the four answers of a report's page 1."""

from textual.content import Content

from overread.analysis.overview.lines import lines_of
from overread.analysis.overview.record import Overview
from overread_tui.widgets.text import HEADING, KEY, MUTED, STRONG, joined, line, safe, spread

_NAMES = ("Use it?", "Per 1,000", "Groups", "Next")
_STYLES = {"question": HEADING, "lead": STRONG}
_WIDEST = 100


def in_brief(overview: Overview, width: int) -> Content:
    """Return a line for each answer."""
    named = zip(_NAMES, overview.answers, strict=True)
    first, *rest = (line(safe(f"{n:10}", MUTED), " ".join(e.brief.split())) for n, e in named)
    hint = line(safe("in full: ", MUTED), safe("o", KEY))
    return joined([spread(first, hint, width), *(e.truncate(width, ellipsis=True) for e in rest)])


def in_full(overview: Overview, width: int) -> Content:
    lines = lines_of(overview, max(min(width, _WIDEST), 20))
    return joined(safe(text, _STYLES.get(role, "")) for role, text in lines)
