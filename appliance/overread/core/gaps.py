"""Figures across groups of patients, which observations name in their `group` tag.

The highest group less the lowest is positive by chance alone, so a bootstrap of it never contains
0. These bounds come from intervals that hold for all groups at once.
"""

import math
from dataclasses import replace
from itertools import permutations
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from overread.core.cohort import UNKNOWN
from overread.core.significance import relabellings, share_as_extreme
from overread.core.stats import Estimate, Sample, Statistic, evaluated, less, wilson

SMALLEST_GROUP = 11
"""A group of fewer patients has no figure."""

PRECISE_FROM = 30


class _Group(NamedTuple):
    """A rate, and how many independent observations it is worth."""

    name: str
    value: float
    worth: float

    def bounds(self, comparisons: int) -> tuple[float, float]:
        return wilson(self.value, self.worth, NormalDist().inv_cdf(1 - 0.025 / comparisons))


def gap(sample: Sample, statistic: Statistic = Sample.mean) -> Estimate:
    """The highest group less the lowest, bounded by every pairwise difference."""
    if len(groups := _groups(sample, statistic)) < 2:
        return Estimate()
    comparisons = math.comb(len(groups), 2)
    each = [Estimate(group.value, *group.bounds(comparisons)) for group in groups]
    differences = [less(first, second) for first, second in permutations(each, 2)]
    value, low, high = (max(found[part] or 0.0 for found in differences) for part in range(3))
    compared = sample.only(np.isin(sample.tags["group"], [group.name for group in groups]))
    return Estimate(value, max(low, 0.0), high, permutation_p(compared, statistic))


def lowest(sample: Sample) -> Estimate:
    if len(groups := _groups(sample, Sample.mean)) < 2:
        return Estimate()
    lows, highs = zip(*(group.bounds(len(groups)) for group in groups), strict=True)
    return Estimate(min(group.value for group in groups), min(lows), min(highs))


def lowest_over_highest(sample: Sample) -> Estimate:
    groups = _groups(sample, Sample.mean)
    values = [group.value for group in groups]
    if len(groups) < 2 or not max(values):
        return Estimate()
    lows, highs = zip(*(group.bounds(len(groups)) for group in groups), strict=True)
    return Estimate(
        min(values) / max(values), min(lows) / max(highs), min(min(highs) / max(lows), 1)
    )


def permutation_p(sample: Sample, statistic: Statistic = Sample.mean) -> float:
    """How often the range is as wide when the groups are dealt out again among the patients.

    A patient who is in two groups, such as two views, counts as one unit in each.
    """
    names, numbers = np.unique(sample.tags["group"], return_inverse=True)
    units, clusters = np.unique(sample.clusters * len(names) + numbers, return_inverse=True)
    labels = (units % len(names)).astype(np.int16)
    dealt, exact = relabellings(labels, sample.seed)
    dealt = np.vstack([labels, dealt])
    members = ((dealt == group).astype(np.float32) for group in range(len(names)))
    values = [evaluated(replace(sample, clusters=clusters, weights=w), statistic) for w in members]
    ranges = np.fmax.reduce(values) - np.fmin.reduce(values)
    return share_as_extreme(ranges[1:], ranges[0], exact=exact)


def _groups(sample: Sample, statistic: Statistic) -> list[_Group]:
    """Those that are known, are large enough, and have a value."""
    groups = []
    for name in sample.levels("group"):
        own = sample.where(group=name)
        if name == UNKNOWN or own.patients < SMALLEST_GROUP:
            continue
        figures = evaluated(own, statistic)
        if math.isfinite(figures[0]):
            groups.append(_Group(name, float(figures[0]), _worth(own, statistic, figures)))
    return groups


def _worth(own: Sample, statistic: Statistic, figures: np.ndarray) -> float:
    """The size of an independent sample with the bootstrap's variance.

    With no variance to go by, it is the number of patients that the figure could have come out
    otherwise for: a sensitivity of 100% rests on the positives alone.
    """
    value, variance = float(figures[0]), float(np.nanvar(figures[1:]))
    patients = _deciding(own, statistic)
    if variance < 1e-12 or value in (0, 1) or patients < 2:
        return patients
    worth = value * (1 - value) / variance * (patients - 1) / patients
    return min(max(worth, 1), len(own.values))


def _deciding(own: Sample, statistic: Statistic) -> int:
    """The patients for whom the statistic is defined alone, or else those of the rarer label."""
    by_label = [own.where(label=label) for label in own.levels("label")]
    first = [replace(part, weights=part.weights[:1]) for part in by_label]
    defined = [part for part in first if math.isfinite(evaluated(part, statistic)[0])]
    if len(defined) == len(first):
        return own.patients
    return min(part.patients for part in defined or first)
