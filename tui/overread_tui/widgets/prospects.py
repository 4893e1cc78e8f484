"""A plan's check on the screen: whether each criterion can be decided, and what is in the way."""

from collections.abc import Callable, Iterator, Sequence

from textual.content import Content

from overread.analysis import formatting
from overread.analysis.plan_check import in_words
from overread.analysis.plan_check.record import Decidable, PlanCheck
from overread.battery.registry import metrics
from overread_tui.widgets.metric_tables import limit_in_brief
from overread_tui.widgets.text import (
    BAD,
    DOUBTFUL,
    GOOD,
    MUTED,
    caution,
    joined,
    line,
    safe,
    spread,
)

_MARKS = {Decidable.YES: ("✓", GOOD), Decidable.DOUBTFUL: ("?", DOUBTFUL), Decidable.NO: ("✗", BAD)}
_WIDEST = 110


def headline(check: PlanCheck) -> Content:
    is_sound = all(each.decidable is Decidable.YES for each in check.criteria)
    worst = Decidable.YES if is_sound else Decidable.DOUBTFUL
    mark, style = _MARKS[worst if in_words.can_pass(check) else Decidable.NO]
    return safe(f"{mark} {in_words.summary(check)}", style)


def drawn(
    check: PlanCheck, above: Content, below: Content, warnings: Sequence[str] = ()
) -> Callable[[int], Content]:
    """Return a drawing with what is in the way first, then the criteria, then other warnings."""
    hindrances = list(map(caution, (*warnings, *in_words.hindrances(check))))
    others = list(map(caution, in_words.other_warnings(check)))

    def draw(width: int) -> Content:
        parts = ([above], hindrances, list(_rows(check, min(width, _WIDEST))), others, [below])
        return joined((joined(part) for part in parts if any(part)), "\n\n")

    return draw


def _rows(check: PlanCheck, width: int) -> Iterator[Content]:
    if not check.criteria:
        return
    yield safe(spread(safe("Can it be decided?"), _numbers(*in_words.COLUMNS[2:]), width), MUTED)
    for each in check.criteria:
        _, _, *numbers = in_words.cells(each)
        stated = limit_in_brief(each.criterion, metrics()[each.metric])
        limit = f"{formatting.criterion_name(each.criterion)} {stated}"
        mark, style = _MARKS[each.decidable]
        name, right = line(safe(mark, f"bold {style}"), f" {limit}"), _numbers(*numbers)
        if name.cell_length + right.cell_length >= width:
            yield name
            name = Content()
        yield spread(name, right, width)
    yield safe(in_words.legend(check), MUTED)


def _numbers(patients: str, chance: str, grades: str) -> Content:
    return safe(f"{patients:>8} {chance:>6} {grades:>6}".lstrip())
