"""A criterion as a limit that is tested at repeated looks."""

from overread.battery.registry import Definitions, metrics
from overread.core.definitions import TECHNIQUE, UNWORDED
from overread.core.plan import Criterion
from overread.stats import estimators, subgroups
from overread.stats.repeated_looks import Limit
from overread.stats.resampling import RANGES

_BIASED = (
    subgroups.gap,
    subgroups.auroc_gap,
    subgroups.lowest,
    subgroups.lowest_over_highest,
    estimators.calibration_error_interval,
)
"""Noise alone makes these worse, so the mean of many periods does not approach the truth."""
_PREDICTIVE = (estimators.ppv_interval, estimators.npv_interval)
"""Noise alone makes these better, so periods are pooled only against a minimum."""


def limit_of(criterion: Criterion, definitions: Definitions, among: int) -> Limit:
    """Return the limit of one criterion among several.

    Every period puts an attack in the same wordings, so their luck does not average out either.
    """
    metric = definitions.metrics[criterion.metric]
    slicings = (by for each in definitions.probe_with(criterion.metric).metrics for by in each.by)
    is_worded = metric.measure != UNWORDED and any(TECHNIQUE in by for by in slicings)
    estimator = known.estimator if (known := metrics().get(criterion.metric)) else None
    # A statistic with no estimator of its own may be biased too.
    is_biased = (
        getattr(estimator, "func", estimator) in _BIASED if estimator else not metric.is_mean
    )
    is_predictive, (least, most) = estimator in _PREDICTIVE, RANGES[metric.unit]
    return Limit(
        criterion.limit,
        is_minimum=criterion.min is not None,
        # A gap's error does not shrink towards 0 as a rate's does: it is that of a difference.
        span=(-most if is_biased else least, most),
        among=among,
        accumulates=not (is_biased or is_worded or (is_predictive and criterion.min is None)),
        is_predictive=is_predictive,
    )
