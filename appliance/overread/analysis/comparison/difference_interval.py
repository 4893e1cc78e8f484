"""The interval of one figure's difference between two runs."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from overread.analysis.metric_values import interval_of, over_wordings
from overread.battery.metric import Metric
from overread.stats import estimators, intervals, roc
from overread.stats.intervals import Interval, Values
from overread.stats.resampling import (
    RANGES,
    ClusteredSample,
    Estimate,
    Estimator,
    mean_interval,
    newcombe_difference,
    scale_of,
)
from overread.stats.significance import paired_difference

_WEIGHTS: Mapping[Estimator | None, Callable[[ClusteredSample], Values]] = {
    estimators.balanced_accuracy_interval: partial(estimators.equal_weights, "label"),
    estimators.informedness_interval: lambda sample: estimators.informedness_weights(sample)[0],
}
"""Figures that are weighted sums, with weights that the labels fix for both runs."""

_BOUNDS: Mapping[object, Callable[..., Interval | None]] = {
    estimators.f1_interval: estimators.f1_bounds,
    estimators.precision_interval: estimators.precision_bounds,
    estimators.auroc_interval: estimators.auroc_bounds,
    roc.area_interval: roc.area_bounds,
}
"""Figures that give each patient's influence, from which two runs' correlation is estimated."""


class RunContrast(NamedTuple):
    """Each run's figure, the second minus the first, and whether its interval used the pairing."""

    first: float | None
    second: float | None
    difference: Estimate
    paired: bool


def contrast_of_halves(
    metric: Metric, sample: ClusteredSample, later: NDArray[np.bool_], *, case_by_case: bool
) -> RunContrast:
    """Compare the `later` observations with the rest, allowing for patients and for wordings."""
    found = []

    def difference(own: ClusteredSample) -> Estimate:
        found.append(contrast(metric, own.only(~later), own.only(later), case_by_case=case_by_case))
        return found[-1].difference

    least, most = RANGES[metric.unit]
    widened = over_wordings(metric, difference, sample, (least - most, most - least))
    return found[0]._replace(difference=widened)


def contrast(
    metric: Metric, first: ClusteredSample, second: ClusteredSample, *, case_by_case: bool
) -> RunContrast:
    """Compare two parts of one sample. With `case_by_case`, they have the same cases in order."""
    before, after = interval_of(metric, first), interval_of(metric, second)
    if before.value is None or after.value is None:
        return RunContrast(before.value, after.value, Estimate(), paired=False)
    found = _of_changes(metric, first, second) if case_by_case else None
    found = found or _of_correlated(metric, first, second)
    return RunContrast(
        before.value, after.value, found or newcombe_difference(after, before), found is not None
    )


def _of_changes(metric: Metric, first: ClusteredSample, second: ClusteredSample) -> Estimate | None:
    _, width = _scale(metric, first, second)
    changes = replace(first, values=(second.values - first.values) / width)
    if weights := _WEIGHTS.get(metric.estimator):
        return Estimate.of(estimators.sum_over_classes(changes, weights(changes), "difference"))
    return _rescale(paired_difference(changes), width) if _is_plain_mean(metric, first) else None


def _of_correlated(
    metric: Metric, first: ClusteredSample, second: ClusteredSample
) -> Estimate | None:
    if _is_plain_mean(metric, first) and _is_plain_mean(metric, second):
        least, width = _scale(metric, first, second)
        one, other = (
            mean_interval(replace(arm, values=(arm.values - least) / width))
            for arm in (second, first)
        )
        return _rescale(Estimate.of(intervals.correlated_difference(one, other)), width)
    estimator = metric.estimator
    named, given = (
        (estimator.func, estimator.args) if isinstance(estimator, partial) else (estimator, ())
    )
    if (bounds := _BOUNDS.get(named)) is None:
        return None
    after, before = bounds(*given, second), bounds(*given, first)
    if after is None or before is None:
        return None
    return Estimate.of(intervals.correlated_difference(after, before))


def _is_plain_mean(metric: Metric, sample: ClusteredSample) -> bool:
    """Say whether a figure is a plain mean. A mean over levels is, if they have equal counts."""
    if metric.averages is None:
        return metric.is_mean
    return len(set(np.unique(sample.tags[metric.averages], return_counts=True)[1])) == 1


def _scale(metric: Metric, first: ClusteredSample, second: ClusteredSample) -> tuple[float, float]:
    """Return the least value, and the width by which differences are scaled to -1 to 1."""
    least, most = scale_of(metric.unit, np.concatenate([first.values, second.values]))
    return least, most - least


def _rescale(found: Estimate, width: float) -> Estimate:
    value, low, high = (None if part is None else part * width for part in found[:3])
    return Estimate(value, low, high, found.p)
