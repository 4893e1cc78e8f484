"""What monitoring says in words, besides its charts."""

from collections.abc import Iterable, Iterator, Mapping

from textual.content import Content

from overread.analysis.monitoring import display, sentences
from overread.analysis.monitoring.record import Monitoring, Period
from overread_tui.widgets.text import HEADING, MUTED, STRONG, caution, joined, line, safe

_STATES = {"none_found": "none found", "not_compared": "NOT COMPARED", "warning": "WARNING"}


def in_full(found: Monitoring) -> Content:
    worst_first = display.worst_first(found)
    lacking = (each for each in worst_first if each.points and display.lacks_a_figure(each))
    return _sections(
        {
            sentences.STATUS_WORDS[found.status]: [sentences.headline(found)],
            f"The baseline, {found.baseline.run}": [sentences.approval(found.baseline)],
            "Alarms": _listed(
                f"{display.title(t)}: {sentences.alarm_line(t)}" for t in worst_first if t.alarm
            ),
            "Not assessed in the latest period": _listed(
                f"{display.title(t)}: {sentences.point_line(t.points[-1], t)}." for t in lacking
            ),
            "Drift in the latest period": _drift(found.periods[-1]) if found.periods else (),
            "Cautions": _listed(display.cautions(found)),
            "What to do next": _listed(display.next_steps(found)),
            "False alarms": [sentences.error_bound(found)],
        }
    )


def in_brief(found: Monitoring, period: Period | None) -> Content:
    """Return a period's drift warnings, and then the cautions."""
    warnings = period.drift.warnings if period and period.drift else []
    return joined([*(caution(f"Drift: {w}") for w in warnings), *_listed(display.cautions(found))])


def drift_by_period(found: Monitoring) -> Content:
    lead = safe("Drift is a difference from the baseline: a warning, and never a verdict.", MUTED)
    periods = {f"{each.label} ({each.run})": _drift(each) for each in reversed(found.periods)}
    return joined([lead, _sections(periods)], "\n\n")


def _drift(period: Period) -> Iterator[Content]:
    if period.drift is None:
        yield safe("It was not compared.")
    for check in period.drift.checks if period.drift else ():
        yield line(safe(f"{check.title}: ", STRONG), _STATES[check.state])
        yield from (line("  ", caution(shift.text)) for shift in check.shifts)
        yield from (safe(f"  {note}", MUTED) for note in check.notes)


def _listed(texts: Iterable[str]) -> list[str]:
    return [f"• {text}" for text in texts]


def _sections(sections: Mapping[str, Iterable[Content | str]]) -> Content:
    texts = ((heading, joined(lines)) for heading, lines in sections.items())
    return joined((joined([safe(h, HEADING), text]) for h, text in texts if text), "\n\n")
