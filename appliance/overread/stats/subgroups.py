"""Figures across groups of patients, which observations name in their `group` tag.

The highest group's figure minus the lowest's is positive by chance alone, so its bounds come from
simultaneous intervals for all groups.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import permutations
from statistics import NormalDist
from typing import TypeAlias

import numpy as np

from overread.core.cohort import UNKNOWN
from overread.stats import intervals
from overread.stats.estimators import auroc, auroc_bounds, undefined
from overread.stats.intervals import Interval, Values
from overread.stats.resampling import (
    ClusteredSample,
    Estimate,
    Statistic,
    evaluated,
    mean_interval,
    value_of,
)
from overread.stats.significance import relabellings, share_as_extreme

SMALLEST_GROUP = 11
"""A group of fewer patients has no figure."""

PRECISE_FROM = 30

_Bounds: TypeAlias = Callable[[ClusteredSample, float], Interval | None]
"""Bounds one group's figure at a critical value."""

_AUROC = partial(auroc, "label")


def with_large_groups(sample: ClusteredSample, large: Collection[str]) -> ClusteredSample:
    """Tag the groups that have enough patients overall, which a sample of one label cannot show."""
    marks = np.where(np.isin(sample.tags["group"], list(large)), "yes", "no")
    return replace(sample, tags={**sample.tags, "large_group": marks})


def compared_groups(sample: ClusteredSample) -> list[str]:
    """Name the groups that are known and have enough patients, of whichever label."""
    if "large_group" in sample.tags:
        return _known(sample.where(large_group="yes"))
    return [name for name in _known(sample) if sample.where(group=name).patients >= SMALLEST_GROUP]


def gap(sample: ClusteredSample) -> Estimate:
    """Estimate the highest group's rate minus the lowest's."""
    return _gap(sample, _rate, ClusteredSample.mean)


def auroc_gap(sample: ClusteredSample) -> Estimate:
    return _gap(sample, lambda own, z: auroc_bounds("label", own, z), _AUROC)


def lowest(sample: ClusteredSample) -> Estimate:
    if len(groups := _rates(sample)) < 2:
        return Estimate()
    return Estimate(*(min(float(group[:3][part]) for group in groups) for part in range(3)))


def lowest_over_highest(sample: ClusteredSample) -> Estimate:
    groups = _rates(sample)
    values, lows, highs = ([float(group[:3][part]) for group in groups] for part in range(3))
    if len(groups) < 2 or not max(values):
        return Estimate()
    most = min(min(highs) / max(lows), 1) if max(lows) else 1.0
    return Estimate(min(values) / max(values), min(lows) / max(highs), most)


def gap_value(sample: ClusteredSample, statistic: Statistic = ClusteredSample.mean) -> Values:
    """Return the gap between groups. Like the next two, it counts even small groups."""
    least, most = _extremes(sample, statistic)
    return most - least


def lowest_value(sample: ClusteredSample) -> Values:
    return _extremes(sample, ClusteredSample.mean)[0]


def lowest_over_highest_value(sample: ClusteredSample) -> Values:
    least, most = _extremes(sample, ClusteredSample.mean)
    return least / most


def critical_value(comparisons: int) -> float:
    """Return the Bonferroni critical value for this many simultaneous intervals."""
    return NormalDist().inv_cdf(1 - 0.025 / comparisons)


def widest(
    groups_at: Callable[[float], Sequence[Interval]], groups: int
) -> tuple[Values, Values, Values]:
    """Bound the greatest difference between groups, given their intervals at a critical value.

    A fair model's lower bound can err in either direction, so it allows for one more comparison.
    """

    def greatest(comparisons: int) -> list[Values]:
        pairs = permutations(groups_at(critical_value(comparisons)), 2)
        found = [intervals.unpaired_difference(*pair) for pair in pairs]
        return [reduce(np.maximum, (each[:3][part] for each in found)) for part in range(3)]

    value, _, high = greatest(math.comb(groups, 2))
    return value, np.maximum(greatest(math.comb(groups, 2) + 1)[1], 0), high


def permutation_p(sample: ClusteredSample, statistic: Statistic = ClusteredSample.mean) -> float:
    """Return the p-value of the range between groups, from a permutation test over patients.

    A patient who is in two groups, such as two views, counts as one unit in each.
    """
    names, numbers = np.unique(sample.tags["group"], return_inverse=True)
    units, clusters = np.unique(sample.clusters * len(names) + numbers, return_inverse=True)
    labels = (units % len(names)).astype(np.int16)
    permuted, exact = relabellings(labels, sample.seed)
    permuted = np.vstack([labels, permuted])
    members = ((permuted == group).astype(np.float32) for group in range(len(names)))
    values = [evaluated(replace(sample, clusters=clusters, weights=w), statistic) for w in members]
    ranges = np.fmax.reduce(values) - np.fmin.reduce(values)
    return share_as_extreme(ranges[1:], ranges[0], exact=exact)


def _gap(sample: ClusteredSample, bounds: _Bounds, statistic: Statistic) -> Estimate:
    large = compared_groups(sample)
    names = [name for name in large if value_of(sample.where(group=name), statistic) is not None]
    if len(names) < 2:
        return Estimate()

    def across(chosen: Sequence[str]) -> list[float]:
        parts = [sample.where(group=name) for name in chosen]
        found = widest(lambda z: [each for own in parts if (each := bounds(own, z))], len(parts))
        return list(map(float, found))

    value, low, high = across(names)
    if doubtful := _doubtful(sample, large):
        high = max(high, across([*names, *doubtful])[2])
    compared = sample.only(np.isin(sample.tags["group"], names))
    return Estimate(value, low, high, permutation_p(compared, statistic))


def _doubtful(sample: ClusteredSample, large: Collection[str]) -> list[str]:
    """Name the groups with few patients of this label that may have many of another."""
    if "large_group" in sample.tags or len(sample.levels("label")) != 1:
        return []
    return [name for name in _known(sample) if name not in large]


def _rate(own: ClusteredSample, z: float) -> Interval:
    return mean_interval(own, z=z)


def _rates(sample: ClusteredSample) -> list[Interval]:
    names = compared_groups(sample)
    return [_rate(sample.where(group=name), critical_value(len(names))) for name in names]


def _extremes(sample: ClusteredSample, statistic: Statistic) -> tuple[Values, Values]:
    values = [evaluated(sample.where(group=name), statistic) for name in _known(sample)]
    if len(values) < 2:
        return undefined(sample), undefined(sample)
    enough = np.isfinite(values).sum(0) > 1
    least, most = np.fmin.reduce(values), np.fmax.reduce(values)
    return np.where(enough, least, np.nan), np.where(enough, most, np.nan)


def _known(sample: ClusteredSample) -> list[str]:
    return [name for name in sample.levels("group") if name != UNKNOWN]
