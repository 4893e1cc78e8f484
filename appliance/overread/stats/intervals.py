"""The interval for a rate, and the intervals that are built from it.

Patients lie along the last axis of an array. Any axes before it hold other cohorts, so a
simulation runs the same code as an audit.
"""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Z = 1.959963984540054

FEW = 5
"""With up to so many effective hits or misses, Wilson's bound on that side is too near."""

_ROUNDING = 1e-9

Values: TypeAlias = NDArray[np.float64]


class Pulls(NamedTuple):
    """How far each patient pulls a figure, from which its correlation with another follows.

    `seen` is the pull that they showed. `unseen` spreads over them that of the two patients whom
    the design effect adds, and has no sign. The squares of both sum to 1.
    """

    seen: Values
    unseen: Values

    def least_correlation(self, other: "Pulls") -> Values:
        return np.asarray(np.vecdot(self.seen, other.seen) - np.vecdot(self.unseen, other.unseen))

    def overlap(self, other: "Pulls") -> Values:
        """Give the correlation if the patients that both have pulled both figures alike.

        It owes nothing to the answers, so one more error cannot narrow an interval through it.
        """
        ours, theirs = np.vecdot(self.unseen, self.unseen), np.vecdot(other.unseen, other.unseen)
        shared = np.vecdot(self.unseen, other.unseen)
        return np.asarray(shared / np.maximum(np.sqrt(ours * theirs), _ROUNDING**2))


class Interval(NamedTuple):
    """A figure and its bounds. Two that are combined must be about one list of patients."""

    value: Values
    low: Values
    high: Values
    pulls: Pulls

    def scaled(self, factor: float, offset: float = 0) -> "Interval":
        value, low, high = (offset + factor * part for part in self[:3])
        return Interval(value, low, high, self.pulls)


class _Spread(NamedTuple):
    effect: Values
    kish: Values
    pulls: Pulls


def wilson(share: float, n: float, z: float = Z) -> tuple[float, float]:
    """Give the Wilson score interval, without continuity correction."""
    low, high = _wilson(np.asarray(share, np.float64), np.asarray(n, np.float64), z)
    return float(low), float(high)


def rate(hits: Values, cases: Values, squares: Values | None = None, z: float = Z) -> Interval:
    """Bound a rate, from each patient's hits and cases, by Wilson's method at the effective size.

    The design effect has two more patients whose cases all agree, so where there are few errors
    to go by, a patient counts as one case.

    A hit may be any value from 0 to 1, if `squares` is the sum of the squared values. Values that
    vary less than hits and misses would are then worth more.
    """
    n, k = cases.sum(-1), hits.sum(-1)
    share, (effect, kish, pulls) = np.clip(k / n, 0, 1), _spread(hits, cases)
    least = 1.0 if squares is None else (squares - k * share + 2) / (k * (1 - share) + 2)
    low, high = _widened(share, n / np.maximum(least, effect), kish, z)
    if squares is not None:
        # However alike the values are, patients who were not met may lie at either end.
        unmet = np.where(squares < k - _ROUNDING, z**2 / (kish + z**2), 0)
        low = np.minimum(low, share * (1 - unmet))
        high = np.maximum(high, share + unmet * (1 - share))
    return Interval(share, low, high, pulls)


def change(gained: Interval, lost: Interval) -> Interval:
    """Bound a paired difference: the share of the cases that gained less the share that lost."""
    # No case does both, so the two shares pull against each other by at least this much.
    both, neither = gained.value * lost.value, (1 - gained.value) * (1 - lost.value)
    exclusive = np.sqrt(np.minimum(both / np.maximum(neither, _ROUNDING), 1))
    seen = np.vecdot(gained.pulls.seen, lost.pulls.seen)
    return _difference(gained, lost, np.minimum(-exclusive, seen))


def correlated_difference(first: Interval, second: Interval) -> Interval:
    """Bound the difference between figures about the same patients, but not the same cases."""
    return _difference(first, second, first.pulls.least_correlation(second.pulls))


def unpaired_difference(first: Interval, second: Interval) -> Interval:
    """Bound the first less the second. Patients in both can widen it, but never narrow it."""
    return _difference(first, second, -first.pulls.overlap(second.pulls))


def weighted_sum(parts: Sequence[Interval], weights: Sequence[float]) -> Interval:
    """Bound a sum with positive weights from the bounds of its parts.

    Patients that two parts share can widen it, but never narrow it.
    """
    alike = {
        (i, j): parts[i].pulls.overlap(parts[j].pulls)
        for i, j in combinations(range(len(parts)), 2)
    }

    def reach(distances: Sequence[Values]) -> Values:
        each = [weight * distance for weight, distance in zip(weights, distances, strict=True)]
        shared = sum(2 * r * each[i] * each[j] for (i, j), r in alike.items())
        return np.asarray(np.sqrt(sum(part**2 for part in each) + shared))

    value = np.asarray(sum(w * part.value for w, part in zip(weights, parts, strict=True)))
    down = reach([part.value - part.low for part in parts])
    up = reach([part.high - part.value for part in parts])
    return Interval(value, value - down, value + up, _pulls(parts, weights))


def predictive_value(own: Interval, other: Interval, prevalence: float) -> Interval:
    """Bound the share of an answer's uses that are right.

    `own` is how often the class that it names gets the answer, `other` how often the other class
    does, and `prevalence` is that of the class that it names.
    """
    right, wrong = own.scaled(prevalence), other.scaled(1 - prevalence)
    least, inverse = _least_ratio(right, wrong), _least_ratio(wrong, right)
    with np.errstate(invalid="ignore"):
        value = right.value / (right.value + wrong.value)
    return Interval(value, least / (1 + least), 1 / (1 + inverse), _pulls([right, wrong], [1, -1]))


def precision(hits: Values, present: Values, alarms: Values, absent: Values) -> Interval:
    """Bound the rate of hits among answers of yes, from each patient's counts in each class.

    With repeated patients it also takes each class by itself, since all of a patient's negatives
    could have been false alarms.
    """
    plain = _among(hits, hits + alarms)
    sensitivity, wrong = rate(hits, present), _alarms_for_each_positive(present, alarms, absent)
    by_class = predictive_value(sensitivity, wrong, 0.5)
    repeats = (present + absent).max(-1) > 1
    low = np.where(repeats, np.minimum(plain.low, by_class.low), plain.low)
    high = np.where(repeats, np.maximum(plain.high, by_class.high), plain.high)
    return plain._replace(low=low, high=high)


def f1(hits: Values, present: Values, alarms: Values, absent: Values) -> Interval:
    """Bound F1 through the rate of hits among hits, misses and false alarms, and by class."""
    plain, sensitivity = _among(hits, present + alarms), rate(hits, present)
    counted = _alarms_for_each_positive(present, alarms, absent).scaled(1, 1)
    low = np.minimum(plain.low, _least_ratio(sensitivity, counted))
    high = np.maximum(plain.high, 1 / np.maximum(_least_ratio(counted, sensitivity), 1))
    value, low, high = (2 * share / (1 + share) for share in (plain.value, low, high))
    return Interval(value, low, high, plain.pulls)


def auroc(positives: Interval, negatives: Interval) -> Interval:
    """Bound an AUROC from each class's mean placement, which is the share of the other it beats."""
    value, low, high, pulls = weighted_sum([positives, negatives], [1, 1])
    area = value / 2
    return Interval(area, np.maximum(low - area, 0), np.minimum(high - area, 1), pulls)


def design_effect(hits: Values, cases: Values) -> Values:
    """Say how many of these cases are worth one independent case."""
    return np.maximum(1, _spread(hits, cases).effect)


def _among(hits: Values, cases: Values) -> Interval:
    """Bound a rate as if its cases were independent."""
    n = cases.sum(-1)
    share = hits.sum(-1) / n
    return Interval(share, *_widened(share, n, n, Z), _spread(hits, cases).pulls)


def _alarms_for_each_positive(present: Values, alarms: Values, absent: Values) -> Interval:
    """Allow for chance both in the rate of false alarms and in the prevalence."""
    share, low, high, pulls = rate(alarms, absent)
    odds, most, least = ((1 - each) / each for each in rate(present, present + absent)[:3])
    down = np.hypot((share - low) * odds, share * (odds - least))
    up = np.hypot((high - share) * odds, share * (most - odds))
    return Interval(share * odds, np.maximum(share * odds - down, 0), share * odds + up, pulls)


def _spread(hits: Values, cases: Values) -> _Spread:
    n, squared = cases.sum(-1), np.vecdot(cases, cases)
    share, size = hits.sum(-1) / n, squared / n
    residuals = hits - cases * share[..., None]
    # Where a few patients hold most of the variance, little is known of it, so the added patients
    # weigh more. With as many cases for each patient, the weight is the size.
    weight = (np.vecdot(cases**2, cases) / squared) ** 2 / size
    added = 2 * weight * size
    between = np.vecdot(residuals, residuals) + added
    pulls = Pulls(
        residuals / np.sqrt(between)[..., None],
        cases * np.sqrt(added / between / squared)[..., None],
    )
    return _Spread(between / (n * share * (1 - share) + 2 * weight), n / size, pulls)


def _difference(first: Interval, second: Interval, alike: Values) -> Interval:
    """Bound the first less the second by Newcombe's method, given their correlation."""
    down = _joint(first.value - first.low, second.high - second.value, -alike)
    up = _joint(first.high - first.value, second.value - second.low, -alike)
    value, pulls = first.value - second.value, _pulls([first, second], [1, -1])
    return Interval(value, np.maximum(value - down, -1), np.minimum(value + up, 1), pulls)


def _wilson(share: Values, n: Values, z: float) -> tuple[Values, Values]:
    centre = (share + z**2 / (2 * n)) / (1 + z**2 / n)
    half = z * np.sqrt(share * (1 - share) / n + z**2 / (4 * n**2)) / (1 + z**2 / n)
    return np.where(share == 0, 0, centre - half), np.where(share == 1, 1, centre + half)


def _widened(share: Values, n: Values, kish: Values, z: float) -> tuple[Values, Values]:
    """Give Wilson's bounds, or Clopper and Pearson's towards an end that is near.

    An error can raise the effective size `n`, but not Kish's. Counting at the lesser of the two
    keeps an error from lifting a lower bound out of the wider method.
    """
    (low, high), least = _wilson(share, n, z), np.minimum(n, kish)
    return (
        np.minimum(low, _exact_low(share, n, least, z)),
        np.maximum(high, 1 - _exact_low(1 - share, n, least, z)),
    )


def _exact_low(share: Values, n: Values, least: Values, z: float) -> Values:
    """Give Clopper and Pearson's lower bound where the hits are few, and elsewhere 1."""
    few, low = (share > 0) & (share * least <= FEW + _ROUNDING), np.ones(np.shape(share))
    if few.any():
        from scipy.special import betaincinv  # slow to import, and few commands need it

        tail = math.erfc(z / math.sqrt(2)) / 2
        betaincinv(share * n, (1 - share) * n + 1, tail, out=low, where=few)
    return low


def _joint(first: Values, second: Values, alike: Values) -> Values:
    return np.asarray(np.sqrt(np.maximum(first**2 + second**2 + 2 * alike * first * second, 0)))


def _least_ratio(top: Interval, bottom: Interval) -> Values:
    """Give the lower bound of a ratio, by Donner and Zou's method."""
    down, up = top.value - top.low, bottom.high - bottom.value
    a, b = (
        bottom.value**2 - up**2,
        top.value * bottom.value + top.pulls.overlap(bottom.pulls) * down * up,
    )
    c = top.value**2 - down**2
    return np.asarray(c / np.maximum(b + np.sqrt(np.maximum(b**2 - a * c, 0)), _ROUNDING**2))


def _pulls(parts: Sequence[Interval], weights: Sequence[float]) -> Pulls:
    spans = [(w * (p.high - p.low))[..., None] for w, p in zip(weights, parts, strict=True)]
    seen = np.asarray(sum(s * p.pulls.seen for s, p in zip(spans, parts, strict=True)))
    unseen = np.asarray(sum(abs(s) * p.pulls.unseen for s, p in zip(spans, parts, strict=True)))
    scale = np.sqrt(np.vecdot(seen, seen) + np.vecdot(unseen, unseen))[..., None]
    scale = np.maximum(scale, _ROUNDING)
    return Pulls(seen / scale, unseen / scale)
