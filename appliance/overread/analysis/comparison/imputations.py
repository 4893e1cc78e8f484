"""Carries the doubt about two runs' ungraded replies into the difference between their figures."""

import math
from dataclasses import replace

from overread.analysis.results import Results
from overread.analysis.review.correction import Adjustment
from overread.core.difference import Difference
from overread.core.observation import figure_key
from overread.core.plan import Criterion
from overread.stats.two_phase import Spread


def with_imputations(difference: Difference, first: Results, second: Results) -> Difference:
    """Move and widen a difference in which only the graded replies have been put right."""
    before, after = (_adjustment(difference, results) for results in (first, second))
    match difference:
        case Difference(first=float(was), second=float(now), value=float(value)) if (
            (before or after) and difference.low is not None and difference.high is not None
        ):
            was_shift, was_spread = before or Adjustment(0, Spread())
            now_shift, now_spread = after or Adjustment(0, Spread())
            moved = value + now_shift - was_shift
            return replace(
                difference,
                first=was + was_shift,
                second=now + now_shift,
                value=moved,
                low=moved - math.hypot(value - difference.low, now_spread.down, was_spread.up),
                high=moved + math.hypot(difference.high - value, now_spread.up, was_spread.down),
                p=None,
                p_adjusted=None,
            )
    return difference


def _adjustment(difference: Difference, results: Results) -> Adjustment | None:
    """The fewer of a run's cases are compared, the less its imputations average out."""
    found = results.review_state.adjustments.get(figure_key(difference.id, difference.by))
    figure = results.rules.named(Criterion(difference.id, difference.by))
    if not (found and figure):
        return None
    wider = math.sqrt(max(figure.n / max(difference.n, 1), 1))
    return found._replace(spread=Spread(*(wider * side for side in found.spread)))
