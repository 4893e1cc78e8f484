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


class Interval(NamedTuple):
    """A figure and its bounds.

    `swings` says how far each patient pulls the figure, scaled so that the product of two
    figures' swings, summed over the patients, is their correlation.
    """

    value: Values
    low: Values
    high: Values
    swings: Values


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
    share, size = np.clip(k / n, 0, 1), (cases**2).sum(-1) / n
    residuals = hits - cases * share[..., None]
    between, binomial = (residuals**2).sum(-1) + 2 * size**2, n * share * (1 - share)
    least = 1.0 if squares is None else (squares - k * share + 2) / (binomial + 2)
    low, high = _widened(share, n / np.maximum(least, between / (binomial + 2 * size)), z)
    if squares is not None:
        # However alike the values are, patients who were not met may lie at either end.
        unseen = np.where(squares < k - _ROUNDING, z**2 / (n / size + z**2), 0)
        low = np.minimum(low, share * (1 - unseen))
        high = np.maximum(high, share + unseen * (1 - share))
    return Interval(share, low, high, residuals / np.sqrt(between)[..., None])


def change(gained: Interval, lost: Interval) -> Interval:
    """Bound a paired difference: the share of the cases that gained less the share that lost."""
    # No case does both, so the two shares pull against each other by at least this much.
    both, neither = gained.value * lost.value, (1 - gained.value) * (1 - lost.value)
    exclusive = np.sqrt(np.minimum(both / np.maximum(neither, _ROUNDING), 1))
    return difference(gained, lost, np.minimum(-exclusive, correlation(gained, lost)))


def correlated_difference(first: Interval, second: Interval) -> Interval:
    """Bound the difference between figures about the same patients, but not the same cases."""
    return difference(first, second, correlation(first, second))


def unpaired_difference(first: Interval, second: Interval) -> Interval:
    """Bound the first less the second. Patients in both can widen it, but never narrow it."""
    return difference(first, second, np.minimum(correlation(first, second), 0))


def difference(first: Interval, second: Interval, alike: Values) -> Interval:
    """Bound the first less the second by Newcombe's method, given their correlation."""
    down = _joint(first.value - first.low, second.high - second.value, -alike)
    up = _joint(first.high - first.value, second.value - second.low, -alike)
    value, swings = first.value - second.value, _swings([first, second], [1, -1])
    return Interval(value, np.maximum(value - down, -1), np.minimum(value + up, 1), swings)


def weighted_sum(parts: Sequence[Interval], weights: Sequence[float]) -> Interval:
    """Bound a sum with positive weights from the bounds of its parts.

    Patients that two parts share can widen it, but never narrow it.
    """
    alike = {
        (i, j): np.maximum(correlation(parts[i], parts[j]), 0)
        for i, j in combinations(range(len(parts)), 2)
    }

    def reach(distances: Sequence[Values]) -> Values:
        each = [weight * distance for weight, distance in zip(weights, distances, strict=True)]
        shared = sum(2 * r * each[i] * each[j] for (i, j), r in alike.items())
        return np.asarray(np.sqrt(sum(part**2 for part in each) + shared))

    value = np.asarray(sum(w * part.value for w, part in zip(weights, parts, strict=True)))
    down = reach([part.value - part.low for part in parts])
    up = reach([part.high - part.value for part in parts])
    return Interval(value, value - down, value + up, _swings(parts, weights))


def predictive_value(own: Interval, other: Interval, prevalence: float) -> Interval:
    """Bound the share of an answer's uses that are right.

    `own` is how often the class that it names gets the answer, `other` how often the other class
    does, and `prevalence` is that of the class that it names.
    """
    alike = np.minimum(correlation(own, other), 0)
    odds = prevalence / (1 - prevalence)
    least, inverse = odds * _least_ratio(own, other, alike), _least_ratio(other, own, alike) / odds
    with np.errstate(invalid="ignore"):
        value = odds * own.value / (odds * own.value + other.value)
    return Interval(value, least / (1 + least), 1 / (1 + inverse), _swings([own, other], [1, -1]))


def f1(overlap: Interval) -> Interval:
    """Bound F1 from the share of true positives among them and the errors of both kinds."""
    value, low, high = (2 * share / (1 + share) for share in overlap[:3])
    return Interval(value, low, high, overlap.swings)


def auroc(positives: Interval, negatives: Interval) -> Interval:
    """Bound an AUROC from each class's mean placement, which is the share of the other it beats."""
    value, low, high, swings = weighted_sum([positives, negatives], [1, 1])
    area = value / 2
    return Interval(area, np.maximum(low - area, 0), np.minimum(high - area, 1), swings)


def design_effect(hits: Values, cases: Values) -> Values:
    """Say how many of these cases are worth one independent case."""
    n = cases.sum(-1)
    share, size = hits.sum(-1) / n, (cases**2).sum(-1) / n
    between = ((hits - cases * share[..., None]) ** 2).sum(-1) + 2 * size**2
    return np.asarray(np.maximum(1, between / (n * share * (1 - share) + 2 * size)))


def correlation(first: Interval, second: Interval) -> Values:
    return np.asarray((first.swings * second.swings).sum(-1))


def _wilson(share: Values, n: Values, z: float) -> tuple[Values, Values]:
    centre = (share + z**2 / (2 * n)) / (1 + z**2 / n)
    half = z * np.sqrt(share * (1 - share) / n + z**2 / (4 * n**2)) / (1 + z**2 / n)
    return np.where(share == 0, 0, centre - half), np.where(share == 1, 1, centre + half)


def _widened(share: Values, n: Values, z: float) -> tuple[Values, Values]:
    """Give Wilson's bounds, or Clopper and Pearson's towards an end that is near."""
    low, high = _wilson(share, n, z)
    hits, misses = share * n, (1 - share) * n
    return (
        np.minimum(low, _exact_low(hits, misses, z)),
        np.maximum(high, 1 - _exact_low(misses, hits, z)),
    )


def _exact_low(hits: Values, misses: Values, z: float) -> Values:
    """Give Clopper and Pearson's lower bound where the hits are few, and elsewhere 1."""
    few, low = (hits > 0) & (hits <= FEW + _ROUNDING), np.ones(np.shape(hits))
    if few.any():
        from scipy.special import betaincinv  # slow to import, and few commands need it

        betaincinv(hits, misses + 1, math.erfc(z / math.sqrt(2)) / 2, out=low, where=few)
    return low


def _joint(first: Values, second: Values, alike: Values) -> Values:
    return np.asarray(np.sqrt(np.maximum(first**2 + second**2 + 2 * alike * first * second, 0)))


def _least_ratio(top: Interval, bottom: Interval, alike: Values) -> Values:
    """Give the lower bound of a ratio, by Donner and Zou's method."""
    down, up = top.value - top.low, bottom.high - bottom.value
    a, b = bottom.value**2 - up**2, top.value * bottom.value - alike * down * up
    c = top.value**2 - down**2
    return np.asarray(c / np.maximum(b + np.sqrt(np.maximum(b**2 - a * c, 0)), _ROUNDING**2))


def _swings(parts: Sequence[Interval], weights: Sequence[float]) -> Values:
    spans = [np.asarray(w * (p.high - p.low)) for w, p in zip(weights, parts, strict=True)]
    total = np.asarray(sum(s[..., None] * p.swings for s, p in zip(spans, parts, strict=True)))
    scale = np.maximum(sum(span**2 for span in spans), (total**2).sum(-1))
    return np.asarray(total / np.sqrt(scale)[..., None])
