"""Figures that are more than a mean. Each has a statistic, and an estimator that ends `_interval`.

Those about classes read observations whose value is 1 for a right answer, and whose tags give the
`label` and what was `said`. With a class absent they are undefined.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from overread.core.cohort import YES_NO
from overread.core.definitions import Unit
from overread.core.enrichment import Prevalence
from overread.stats import calibration, intervals
from overread.stats.intervals import Interval, Values
from overread.stats.resampling import ClusteredSample, Estimate, estimate, mean_interval, value_of


def balanced_accuracy(sample: ClusteredSample) -> Values:
    if not (classes := classes_of(sample)):
        return undefined(sample)
    return np.asarray(np.mean([own.mean() for own in classes], axis=0))


def balanced_accuracy_interval(sample: ClusteredSample) -> Estimate:
    parts = [mean_interval(own) for own in classes_of(sample)]
    if not parts:
        return Estimate()
    return Estimate.of(intervals.weighted_sum(parts, [1 / len(parts)] * len(parts)))


def informedness(sample: ClusteredSample) -> Values:
    """Give the mean recall over the classes, minus one over their number.

    It is taken within each finding, and within each question of a question set, since a model can
    tell from the words alone which answer is usual. These weigh as in Mantel and Haenszel's method.
    A question that has the same answer wherever it is asked adds nothing.
    """
    total, weight = np.zeros(len(sample.weights)), np.zeros(len(sample.weights))
    for stratum in _strata(sample):
        classes = [sample.only(keep) for keep in stratum]
        counts = np.array([own.count() for own in classes])
        recalls = np.array([own.total() for own in classes]) / np.maximum(counts, 1)
        effective_n = np.where(counts.all(0), 1 / (1 / np.maximum(counts, 1)).sum(0), 0)
        total, weight = (
            total + effective_n * (recalls.mean(0) - 1 / len(classes)),
            weight + effective_n,
        )
    return total / weight


def informedness_interval(sample: ClusteredSample) -> Estimate:
    weights, chance = informedness_weights(sample)
    if not weights.any():
        return Estimate()
    return Estimate.of(sum_over_classes(sample, weights).scaled(1, -chance))


def informedness_weights(sample: ClusteredSample) -> tuple[Values, float]:
    """Give each observation's weight in the mean recall, and the recall that chance would give."""
    weights, chance = np.zeros(len(sample.values)), 0.0
    for stratum in _strata(sample):
        effective_n = 1 / sum(1 / keep.sum() for keep in stratum)
        chance += effective_n / len(stratum)
        for keep in stratum:
            weights[keep] = effective_n / len(stratum) / keep.sum()
    total = float(weights.sum()) or 1.0
    return weights / total, chance / total


def sum_over_classes(sample: ClusteredSample, weights: Values, unit: Unit = "rate") -> Interval:
    """Bound a weighted sum of the values, with each label's part bounded by itself."""
    keeps = [(sample.tags["label"] == label) & (weights > 0) for label in sample.levels("label")]
    keeps = [keep for keep in keeps if keep.any()]
    parts = [mean_interval(sample.only(keep), unit, weights[keep]) for keep in keeps]
    return intervals.weighted_sum(parts, [float(weights[keep].sum()) for keep in keeps])


def f1(sample: ClusteredSample) -> Values:
    positives = sample.where(label="yes")
    found = 2 * positives.total() / (sample.where(said="yes").count() + positives.count())
    return _if_both_classes(sample, found)


def f1_interval(sample: ClusteredSample) -> Estimate:
    return Estimate.of(f1_bounds(sample))


def f1_bounds(sample: ClusteredSample) -> Interval | None:
    return None if value_of(sample, f1) is None else intervals.f1(*_by_class(sample))


def precision(sample: ClusteredSample) -> Values:
    return _if_both_classes(sample, sample.where(said="yes").mean())


def precision_interval(sample: ClusteredSample) -> Estimate:
    return Estimate.of(precision_bounds(sample))


def precision_bounds(sample: ClusteredSample) -> Interval | None:
    if value_of(sample, precision) is None:
        return None
    return intervals.precision(*_by_class(sample))


def _predictive(answer: str, sample: ClusteredSample) -> Values:
    if (share := _prevalence(answer, sample)) is None:
        return undefined(sample)
    own, other = (part.mean() for part in _answering(answer, sample))
    return own * share.value / (own * share.value + other * (1 - share.value))


def _predictive_interval(answer: str, sample: ClusteredSample) -> Estimate:
    share, parts = _prevalence(answer, sample), _answering(answer, sample)
    if share is None or not all(len(part.values) for part in parts):
        return Estimate()
    own, other = map(mean_interval, parts)
    return Estimate.of(intervals.predictive_value(_with_doubt(own, share), other, share.value))


ppv, ppv_interval = partial(_predictive, "yes"), partial(_predictive_interval, "yes")
npv, npv_interval = partial(_predictive, "no"), partial(_predictive_interval, "no")


def auroc(tag: str, sample: ClusteredSample) -> Values:
    return sample.auroc(tag)


def auroc_interval(tag: str, sample: ClusteredSample) -> Estimate:
    return Estimate.of(auroc_bounds(tag, sample))


def auroc_bounds(tag: str, sample: ClusteredSample, z: float = intervals.Z) -> Interval | None:
    if not (sides := placements(tag, sample)):
        return None
    positives, negatives = (mean_interval(own, z=z) for own in sides)
    return intervals.auroc(positives, negatives)


def placements(tag: str, sample: ClusteredSample) -> list[ClusteredSample]:
    """Give each case of each class the share of the other class that it is rightly ranked with."""
    hits, misses = sample.where(**{tag: "yes"}), sample.where(**{tag: "no"})
    if not len(hits.values) or not len(misses.values):
        return []
    return [
        replace(hits, values=share_below(misses.values, hits.values)),
        replace(misses, values=share_below(-hits.values, -misses.values)),
    ]


def share_below(others: Values, values: Values) -> Values:
    """Ties count half."""
    ranked = np.sort(others)
    below, up_to = ranked.searchsorted(values, "left"), ranked.searchsorted(values, "right")
    return (below + up_to) / (2 * len(ranked))


def calibration_error(sample: ClusteredSample) -> Values:
    """The values are 1 for a right answer or 0 for a wrong one, less its probability."""
    by_bin = [abs(sample.where(bin=each).total()) for each in sample.levels("bin")]
    return np.asarray(np.sum(by_bin, axis=0) / sample.count())


def calibration_error_interval(sample: ClusteredSample) -> Estimate:
    if not sample.levels("bin"):
        return Estimate()
    bins = np.unique(sample.tags["bin"], return_inverse=True)[1]
    return Estimate.of(calibration.bounded(sample.values, bins, sample.clusters))


def arm_difference(tag: str, first: str, second: str, sample: ClusteredSample) -> Values:
    return sample.where(**{tag: first}).mean() - sample.where(**{tag: second}).mean()


def arm_difference_interval(tag: str, first: str, second: str, sample: ClusteredSample) -> Estimate:
    """The values are from 0 to 1, and a patient's are paired in the order in which they come."""
    one, other = sample.where(**{tag: first}), sample.where(**{tag: second})
    if not len(one.values) or not len(other.values):
        return Estimate()
    ours, theirs = (np.argsort(arm.clusters, kind="stable") for arm in (one, other))
    if np.array_equal(clusters := one.clusters[ours], other.clusters[theirs]):
        changes = replace(one, values=one.values[ours] - other.values[theirs], clusters=clusters)
        return estimate(changes, unit="difference")
    return Estimate.of(intervals.correlated_difference(mean_interval(one), mean_interval(other)))


unpaired_difference = arm_difference


def unpaired_difference_interval(
    tag: str, first: str, second: str, sample: ClusteredSample
) -> Estimate:
    arms = [sample.where(**{tag: level}) for level in (first, second)]
    if not all(len(arm.values) for arm in arms):
        return Estimate()
    return Estimate.of(intervals.unpaired_difference(*map(mean_interval, arms)))


def mean_of_levels(tag: str, levels: Sequence[str], sample: ClusteredSample) -> Estimate:
    """Estimate the mean of the levels' rates. With as many cases in each, it is the plain rate."""
    parts = [sample.where(**{tag: level}) for level in levels]
    if not all(sizes := [len(part.values) for part in parts]):
        return Estimate()
    if len(set(sizes)) == 1:
        return estimate(sample.only(np.isin(sample.tags[tag], levels)))
    each = [mean_interval(part) for part in parts]
    return Estimate.of(intervals.weighted_sum(each, [1 / len(each)] * len(each)))


def equal_weights(tag: str, sample: ClusteredSample) -> Values:
    """Give the observations weights that sum to 1, and to the same in each level."""
    _, places, sizes = np.unique(sample.tags[tag], return_inverse=True, return_counts=True)
    return np.asarray(1 / (sizes[places] * len(sizes)))


def classes_of(sample: ClusteredSample) -> list[ClusteredSample]:
    """Divide a sample by label, unless there is only one, or a yes or a no lacks its opposite."""
    labels = sample.levels("label")
    if len(labels) < 2 or len(set(labels) & set(YES_NO)) == 1:
        return []
    return [sample.where(label=label) for label in labels]


def undefined(sample: ClusteredSample) -> Values:
    return np.full(len(sample.weights), np.nan)


def _strata(sample: ClusteredSample) -> Iterator[list[NDArray[np.bool_]]]:
    """Give the classes of each finding or question that has more than one."""
    if (labels := sample.tags.get("label")) is None:
        return
    numbers = np.isin(labels, YES_NO).astype(np.intp)
    for tag in sorted({"finding", "question"} & sample.tags.keys()):
        levels, places = np.unique(sample.tags[tag], return_inverse=True)
        numbers = numbers * len(levels) + places
    names, classes = np.unique(labels, return_inverse=True)
    met = np.unique(numbers * len(names) + classes) // max(len(names), 1)
    strata, classes_in_each = np.unique(met, return_counts=True)
    for number in strata[classes_in_each > 1]:
        within = numbers == number
        yield [within & (classes == each) for each in np.unique(classes[within])]


def _if_both_classes(sample: ClusteredSample, found: Values) -> Values:
    present = [sample.where(label=label).count() > 0 for label in YES_NO]
    return np.where(np.all(present, axis=0), found, np.nan)


def _answering(answer: str, sample: ClusteredSample) -> list[ClusteredSample]:
    """Mark where the answer was given, in the class that it names and then in the other."""
    said = sample.tags.get("said", np.full(len(sample.values), ""))
    marked = replace(sample, values=1.0 * (said == answer))
    return [marked.where(label=label) for label in sorted(YES_NO, key=answer.__ne__)]


def _by_class(sample: ClusteredSample) -> Iterator[Values]:
    """Count each patient's answers of yes and their cases, among positives and then negatives."""
    for part in _answering("yes", sample):
        yield from (part.by_patient(), part.summed(np.ones(len(part.values))))


def _prevalence(answer: str, sample: ClusteredSample) -> Prevalence | None:
    """Give the prevalence of the class that the answer names. A plan's has no interval."""
    if len(stated := sample.levels("prevalence")) != 1 or not stated[0]:
        return None
    value, *bounds = (float(e) if answer == "yes" else 1 - float(e) for e in stated[0].split())
    return Prevalence(value, *sorted(bounds or (value, value))) if 0 < value < 1 else None


def _with_doubt(rate: Interval, share: Prevalence) -> Interval:
    """Widen a rate by the error in its class's odds, which a predictive value multiplies it by."""
    if share.low == share.high:
        return rate
    odds, least, most = (each / max(1 - each, 1e-9) for each in share)
    down = np.hypot(rate.value - rate.low, rate.value * (1 - least / odds))
    up = np.hypot(rate.high - rate.value, rate.value * (most / odds - 1))
    return rate._replace(low=np.maximum(rate.value - down, 0), high=rate.value + up)
