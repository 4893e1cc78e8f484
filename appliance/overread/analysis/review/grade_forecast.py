"""Estimates how many more grades would decide a criterion."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from overread.analysis.decisions import Rules
from overread.analysis.review.draft_strata import DraftStratum
from overread.analysis.review.label_strata import LabelStratum
from overread.analysis.review.reply_stratum import ReplyStratum
from overread.analysis.review.strata import Strata, shared_weights
from overread.battery.registry import metrics
from overread.core.observation import MetricValue
from overread.core.plan import Criterion, Result
from overread.stats.resampling import RANGES
from overread.stats.two_phase import FEWEST_GRADES, TAIL, Spread, allocate, expected_errors

LABELS_A_FINDING, MOST_LABELS = 200, 600
"""The size of a first sample of labels, for each finding and in all."""

_STEP = 1.15
"""Each number of grades that is tried is this many times the last."""

_CAUTIOUS_QUANTILE = 1 - TAIL / 2
"""A little beyond the interval's own quantile, so that simulation error seldom leaves it short."""

_MARGIN = 1.1
"""A spread that was measured is taken to be this much greater, since it is noisy too."""

_WIDENING = 0.5
"""About how fast an interval near 0% or 100% widens as its figure moves away from there."""


def strata_behind(rules: Rules, strata: Strata, criterion: Criterion) -> list[ReplyStratum]:
    """Return the strata behind a criterion's figure, and behind any that it needs for a pass."""
    if (figure := rules.named(criterion)) is None:
        return []
    own = strata.behind(figure.id, rules.definitions.metrics[figure.id], figure.by)
    supporting = rules.supporting_limit(figure)
    return [*own, *(strata_behind(rules, strata, supporting) if supporting else ())]


def first_sample_of_labels(strata: Iterable[ReplyStratum]) -> int:
    """Return how many labels to draw at first from these strata. Each gets its fewest grades."""
    frames = {each.frame.id: each for each in strata if isinstance(each, LabelStratum)}.values()
    fewest = sum(min(len(each.frame.units.cases), FEWEST_GRADES) for each in frames)
    findings = len({each.finding for each in frames})
    return max(min(LABELS_A_FINDING * findings, MOST_LABELS), fewest)


def grades_needed(
    rules: Rules, strata: Strata, spreads: Mapping[str, Spread], criterion: Criterion
) -> int | None:
    """Return how many grades would decide a criterion or confirm an unchecked fail, if any would.

    The new grades are assumed to agree with the judge as often as those so far, or always if there
    are none yet. Where unclear replies keep it from being decided at all, it is their number.
    """
    decision = rules.decide(criterion)
    figure = decision.figure
    if figure is None or (decision.result is not Result.INCONCLUSIVE and not decision.unchecked):
        return None
    behind = strata_behind(rules, strata, criterion)
    if figure.awaits_grades:
        unclear = {key for each in behind if each.is_unclear for key in each.units.ungraded}
        return len(unclear) or None
    if any(isinstance(each, LabelStratum) and not each.units.is_reviewed for each in behind):
        return _grades_to_check_labels(behind)
    found = _grades_to_decide(strata, spreads, figure, criterion)
    if found is None:
        return None
    grades, result = found
    if result is Result.FAIL:
        if rules.bars_a_fail(figure, criterion):
            return None
        return grades or None
    if rules.beyond_grades(figure):
        return None
    if (needed := rules.supporting_limit(figure)) is None:
        return grades or None
    supporting = rules.named(needed)
    if supporting is None or rules.beyond_grades(supporting):
        return None
    match _grades_to_decide(strata, spreads, supporting, needed):
        case more, Result.PASS:
            return (grades + more) or None
    return None


def _grades_to_check_labels(strata: Sequence[ReplyStratum]) -> int | None:
    """Return the rest of a first sample. Until it is graded, the figure could be anywhere."""
    own = [each for each in strata if isinstance(each, LabelStratum)]
    frames = {each.frame.id: each.frame.units for each in own}.values()
    left = [len(each.ungraded) for each in frames]
    least = sum(each.grades_lacking for each in frames)
    rest = first_sample_of_labels(own) - sum(len(each.sample) for each in frames)
    return min(max(rest, least), sum(left)) or None


def _grades_to_decide(
    strata: Strata, spreads: Mapping[str, Spread], figure: MetricValue, criterion: Criterion
) -> tuple[int, Result] | None:
    """Return the fewest grades after which the interval would be on one side of the limit."""
    if figure.value is None or figure.low is None or figure.high is None:
        return None
    metric = metrics()[figure.id]
    own = strata.behind(figure.id, metric, figure.by)
    now = criterion.decide(figure.low, figure.high)
    if now is not Result.INCONCLUSIVE and all(each.units.is_reviewed for each in own):
        return 0, now
    spread = spreads.get(figure.key, Spread())
    down = math.sqrt(max((figure.value - figure.low) ** 2 - spread.down**2, 0))
    up = math.sqrt(max((figure.high - figure.value) ** 2 - spread.up**2, 0))
    drawn = [len(each.units.sample) for each in own]
    left = [len(each.units.ungraded) for each in own]
    least = sum(each.units.grades_lacking for each in own)
    grades, scales = max(least, 1), (1.0, 1.0)
    # What a wrong label or list of errors does to a figure varies, so the present spread is scaled.
    varies = any(isinstance(each, LabelStratum | DraftStratum) for each in own)
    if varies and not least and (now_shift := _possible_shift(figure, own, [0] * len(own))):
        scales = _MARGIN * spread.down / now_shift, _MARGIN * spread.up / now_shift
    while sum(left):
        shift = _possible_shift(figure, own, allocate(drawn, left, grades))
        lower, higher = (shift * scale for scale in scales)
        low = figure.value - math.hypot(lower, down + _WIDENING * lower)
        high = figure.value + math.hypot(higher, up + _WIDENING * higher)
        floor, ceiling = RANGES[metric.unit]
        result = criterion.decide(max(low, floor), min(high, ceiling))
        if result is not Result.INCONCLUSIVE:
            return grades, result
        if grades == sum(left):
            break
        grades = min(math.ceil(grades * _STEP), sum(left))
    return None


def _possible_shift(
    figure: MetricValue, strata: Sequence[ReplyStratum], more: Sequence[int]
) -> float:
    """Return how far the replies that stay ungraded could move a figure, if all errors mattered."""
    metric, random = metrics()[figure.id], np.random.default_rng(0)
    priors = dict.fromkeys(strata, 1.0) if "finding" in figure.by else shared_weights(strata)
    # A figure that combines labels or groups weighs each of them alike, however few its cases.
    sizes = Counter[object]()
    for stratum in strata:
        sizes[stratum.cell] += sum(stratum.units.cases.values())
    moved = sum(
        expected_errors(stratum.units, grades, priors[stratum], random)
        / (figure.n if metric.is_mean else sizes[stratum.cell])
        for stratum, grades in zip(strata, more, strict=True)
    )
    floor, ceiling = RANGES[metric.unit]
    return float(np.quantile(moved, _CAUTIOUS_QUANTILE)) * (ceiling - max(floor, 0))
