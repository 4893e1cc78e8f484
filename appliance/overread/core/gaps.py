"""Figures across groups of patients, which observations name in their `group` tag.

The highest group less the lowest is positive by chance alone, so a bootstrap of it never contains
0. These bounds come from intervals that hold for all groups at once.
"""

import math
from dataclasses import replace
from itertools import permutations
from typing import NamedTuple

import numpy as np

from overread.core.cohort import UNKNOWN
from overread.core.significance import relabellings, share_as_extreme
from overread.core.stats import Estimate, Sample, Statistic, evaluated, less, wilson

SMALLEST_GROUP = 11
"""A group of fewer patients has no figure."""

PRECISE_FROM = 30


class _Group(NamedTuple):
    """A rate, how many independent observations it is worth, and the patients behind it."""

    name: str
    value: float
    worth: float
    patients: int

    def bounds(self, comparisons: int) -> tuple[float, float]:
        """Wilson's, by Korn and Graubard's rule for clusters, and by Bonferroni's for many."""
        from scipy.special import stdtrit  # slow to import, and few commands need it

        quantile = float(stdtrit(max(self.patients - 1, 1), 1 - 0.025 / comparisons))
        return wilson(self.value, self.worth, quantile)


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
    known = (sample.where(group=name) for name in sample.levels("group") if name != UNKNOWN)
    large = (own for own in known if own.patients >= SMALLEST_GROUP)
    groups = [group for own in large if (group := _group(own, statistic))]
    if groups and (everyone := _group(sample, statistic)):
        # A small group's own variance can be small by luck, so a patient counts for no more than
        # the average one.
        each = max(everyone.worth / everyone.patients, 1)
        return [g._replace(worth=min(g.worth, each * g.patients)) for g in groups]
    return groups


def _group(own: Sample, statistic: Statistic) -> _Group | None:
    """It is worth an independent sample with the bootstrap's variance, or else its patients."""
    figures = evaluated(own, statistic)
    if not math.isfinite(value := float(figures[0])):
        return None
    patients, variance = _deciding(own, statistic), float(np.nanvar(figures[1:]))
    worth: float = patients
    if variance > 1e-12 and 0 < value < 1 and patients > 1:
        worth = value * (1 - value) / variance * (patients - 1) / patients
    return _Group(str(own.tags["group"][0]), value, min(max(worth, 1), len(own.values)), patients)


def _deciding(own: Sample, statistic: Statistic) -> int:
    """The patients behind it: the positives for a sensitivity, the rarer kind for an AUROC."""
    by_label = [own.where(label=label) for label in own.levels("label")]
    first = [replace(part, weights=part.weights[:1]) for part in by_label]
    defined = [part for part in first if math.isfinite(evaluated(part, statistic)[0])]
    if len(defined) == len(first):
        return own.patients
    return min(part.patients for part in defined or first)
