"""Carries the uncertainty about two runs' ungraded replies into the difference between them."""

import math
import operator
from collections.abc import Mapping
from dataclasses import replace

from overread.analysis.results import Results
from overread.analysis.review.imputed_figures import Adjustment
from overread.core.difference import Difference
from overread.core.observation import figure_key
from overread.core.plan import Criterion
from overread.stats.resampling import RANGES
from overread.stats.two_phase import Spread


def with_imputations(difference: Difference, first: Results, second: Results) -> Difference:
    """Shift and widen a difference in which only the graded replies have been corrected."""
    about = difference.id, difference.by, difference.n
    before, after = (adjustment_in_part(*about, results) for results in (first, second))
    match difference:
        case Difference(first=float(was), second=float(now), value=float(value)) if (
            (before or after) and difference.low is not None and difference.high is not None
        ):
            was_shift, was_spread, _ = before or Adjustment(0, Spread())
            now_shift, now_spread, _ = after or Adjustment(0, Spread())
            moved = value + now_shift - was_shift
            # Both runs have the same ungraded labels, and a wrong one can move them apart.
            is_shared = first.labels.report and second.labels.report
            combined = operator.add if is_shared else math.hypot
            down = math.hypot(value - difference.low, combined(now_spread.down, was_spread.up))
            up = math.hypot(difference.high - value, combined(now_spread.up, was_spread.down))
            floor, ceiling = RANGES[second.definitions.metrics[difference.id].unit]
            return replace(
                difference,
                first=was + was_shift,
                second=now + now_shift,
                value=moved,
                low=max(moved - down, floor - ceiling),
                high=min(moved + up, ceiling - floor),
                p=None,
                p_adjusted=None,
            )
    return difference


def adjustment_of(name: str, by: Mapping[str, str], results: Results) -> Adjustment | None:
    """Return what the imputations add to the run's own figure, over all of its cases."""
    return results.review_state.adjustments.get(figure_key(name, by))


def adjustment_in_part(
    name: str, by: Mapping[str, str], n: int, results: Results
) -> Adjustment | None:
    """Return what the imputations add over the `n` cases that are compared.

    Where those are only some of the run's, the misread replies may lie mostly inside them or mostly
    outside. The figure then moves by the least that it must, and its interval by the most.
    """
    found = adjustment_of(name, by, results)
    figure = results.rules.named(Criterion(name, by))
    if not (found and figure):
        return None
    shift, spread = found.shift, Spread(*(math.hypot(e, found.by_weights) for e in found.spread))
    if not 0 < n < figure.n:
        return Adjustment(shift, spread)
    floor, ceiling = RANGES[results.definitions.metrics[figure.id].unit]
    scale, room_outside = figure.n / n, (figure.n - n) * (ceiling - floor)
    least = math.copysign(max(abs(shift) * figure.n - room_outside, 0) / n, shift)
    rest = shift * scale - least
    down, up = spread.down * scale + max(-rest, 0), spread.up * scale + max(rest, 0)
    return Adjustment(least, Spread(down, up))
