"""A comparison's regressions as they may leave the vault."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from typing import Any

from overread.analysis.comparison import regression_text
from overread.analysis.comparison.paired import Comparison
from overread.analysis.comparison.regressions import Regression, namesake_by_group
from overread.core.definitions import IN_PERCENT, Unit
from overread.report.provenance import without_places
from overread.report.public_results import suppression_of
from overread.report.suppression import CellSuppression, SuppressionLevel, is_small, public

_MOST_SUSPECTED = 3


def public_regressions(comparison: Comparison) -> dict[str, Any]:
    """Return the keys of a report's comparison that hold the regressions that lead.

    They are always rounded and have no counts, since a run need not have a figure for the slice,
    and then nothing else guards against subtracting it from the whole.
    """
    found, runs = comparison.regressions, (comparison.first, comparison.second)
    suppressions = list(map(suppression_of, runs))
    suspected = list(_public(regression_text.possible(found), comparison, suppressions))
    return {
        **regression_text.as_json(found),
        "regressions": list(_public(found.shown, comparison, suppressions)),
        "suspected_regressions": [e for e in suspected if not e["suppressed"]][:_MOST_SUSPECTED],
    }


def _public(
    regressions: Iterable[Regression],
    comparison: Comparison,
    suppressions: Iterable[CellSuppression],
) -> Iterator[dict[str, Any]]:
    for each in (each for each in regressions if each.leads):
        found = each.difference
        unit = comparison.second.definitions.metrics[found.id].unit
        spellings = found, replace(found, id=namesake_by_group(found))
        level = max(s.level_of(spelling) for s in suppressions for spelling in spellings)
        if is_small(found.patients):
            level = SuppressionLevel.SUPPRESS
        shown = public(asdict(found), max(level, SuppressionLevel.ROUND), unit)
        if level is SuppressionLevel.SUPPRESS:
            name = regression_text.subject(found.id, found.by)
            text = f"{name} got worse. Its figures are withheld, to protect a small group."
        else:
            values = _number(shown["first"], unit), _number(shown["second"], unit)
            text = regression_text.sentence(each, values)
        yield {
            **shown,
            "leads": True,
            "reason": each.doubt and without_places(each.doubt),
            "unchecked": each.unchecked,
            "text": f"{text} {without_places(regression_text.caveat(each))}".strip(),
        }


def _number(value: float, unit: Unit) -> str:
    return f"{value:z.0%}" if unit in IN_PERCENT else f"{value:zg}"
