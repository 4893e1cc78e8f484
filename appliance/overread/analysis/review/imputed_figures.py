"""Computes a probe's figures under all the imputations of a review at once.

Each imputation is one weighting of the replayed observations.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from overread.analysis.columns import columns_of
from overread.analysis.metric_values import (
    MetricSlice,
    as_row,
    cells_of,
    interval_of,
    missingness,
)
from overread.analysis.review.reply_stratum import Variant
from overread.battery.probe import Probe
from overread.core.attacks import TECHNIQUES
from overread.core.definitions import TECHNIQUE
from overread.core.observation import MetricValue, Observation, figure_key
from overread.stats.crossed import gathered
from overread.stats.intervals import Values
from overread.stats.resampling import RANGES, ClusteredSample, Estimate, Weightings, evaluated
from overread.stats.two_phase import (
    IMPUTATIONS,
    TAIL,
    Spread,
    corrected,
    in_one_part,
    reweighted,
)

_UNBIASED, _JEFFREYS, _SHARED = (slice(n * IMPUTATIONS, (n + 1) * IMPUTATIONS) for n in range(3))
"""The imputations with no prior, with each stratum's own, and with one that findings share."""


class Adjustment(NamedTuple):
    """The shift and spread that imputing ungraded replies adds to a figure corrected by grades.

    `by_weights` is the part of the shift that is due to cases which stand for many.
    """

    shift: float
    spread: Spread
    by_weights: float = 0.0


@dataclass(frozen=True)
class Imputations:
    """How one probe's variants were imputed.

    Attributes:
        weight_of: Returns how many cases an observation stands for.
        imputes_labels: Labels that a machine read are among what is imputed.
        has_weights: A sheet or a reviewer changed some label of an enriched list.
        pools_techniques: Some stratum holds the replies to several techniques.
    """

    probe: Probe
    seed: int
    weight_of: Callable[[Observation], float]
    imputes_labels: bool
    has_weights: bool
    pools_techniques: bool

    def figures(
        self, variants: Sequence[Variant], settled: Mapping[str, MetricValue]
    ) -> Iterator[tuple[MetricValue, Adjustment]]:
        """Yield each of the `settled` figures that these variants bear on, as they correct it."""
        if not variants:
            return
        always = np.ones(_SHARED.stop, dtype=bool)
        occurs = np.array([always if v.occurs is None else v.occurs for v in variants])
        any_open = np.array([v.occurs is not None for v in variants])
        ruling_open = np.array([v.has_open_ruling for v in variants])
        overruled = np.array([v.is_overruled for v in variants])
        columns = columns_of(as_row(seen) for v in variants for seen in v.observations)
        origins, stands_for = defaultdict(list), defaultdict(list)
        for place, variant in enumerate(variants):
            for seen in variant.observations:
                origins[seen.measure].append(place)
                stands_for[seen.measure].append(self.weight_of(seen))
        weight = {measure: np.array(each) for measure, each in stands_for.items()}
        origin = {measure: np.array(places) for measure, places in origins.items()}
        likelihood = occurs[:, _UNBIASED].mean(axis=1)
        counts = {name: columns[name].counts(likelihood[each]) for name, each in origin.items()}
        has_labels = self.imputes_labels or self.has_weights
        for cell in cells_of(self.probe, columns):
            figure, measure = settled.get(figure_key(cell.name, cell.by)), cell.metric.measure
            uses_labels = has_labels and cell.probe.uses_labels(cell.metric, cell.by)
            if not (figure and figure.value is not None and cell.valued):
                continue
            if cell.metric.by_rule and not uses_labels:
                continue
            is_open = any_open if uses_labels else ruling_open
            valued = cell.column.places(cell.valued)
            own, weights = occurs[origin[measure][valued]], weight[measure][valued]
            is_weighted = uses_labels and own[weights > 1, _UNBIASED].any()
            within = origin[measure][cell.column.places(cell.within)]
            if is_weighted or is_open[within].any():
                plain, spread = self._estimate(cell, own, overruled[origin[measure][valued]])
                value, low, high, _ = (
                    self._weighted(cell, own, weights, plain) if is_weighted else plain
                )
                shift = 0 if value is None else value - figure.value
                if self._shares_strata(cell) and low is not None and high is not None:
                    limits = RANGES[cell.metric.unit]
                    low, high = in_one_part(low, high, shift, len(TECHNIQUES), limits)
                yield (
                    replace(
                        figure,
                        value=value,
                        low=low,
                        high=high,
                        k=figure.k if value == figure.value else None,
                        p=None,
                        p_adjusted=None,
                        **missingness(cell, counts[measure]),
                    ),
                    Adjustment(shift, spread, (value or 0) - (plain.value or 0)),
                )

    def _shares_strata(self, cell: MetricSlice) -> bool:
        """Say whether a figure is about one technique, whose replies were sampled with others'."""
        return TECHNIQUE in cell.by and self.pools_techniques

    def _estimate(
        self, cell: MetricSlice, occurs: NDArray[np.bool_], overruled: NDArray[np.bool_]
    ) -> tuple[Estimate, Spread]:
        """Estimate a corrected figure. `occurs` says which imputations contain each observation."""
        metric, sample = cell.metric, cell.sample(self.seed)
        wary = _JEFFREYS if "finding" in cell.by else _SHARED
        occurs = np.hstack([occurs[:, _UNBIASED], occurs[:, wary]]).T
        values = _under_each(cell, sample, occurs.astype(np.float32))
        defined = np.flatnonzero(np.isfinite(values))
        if self.imputes_labels and len(set(values[defined])) == 1:
            # Doubtful labels cannot move a figure of 100%, but may leave it with few cases.
            by_size = defined[np.argsort(occurs[defined].sum(axis=1), kind="stable")]
            occurs = np.broadcast_to(occurs[by_size[int(TAIL * len(by_size))]], occurs.shape)
        unbiased, cautious = np.split(values, 2)
        return corrected(
            unbiased,
            cautious,
            lambda row: interval_of(
                metric, gathered(sample.only(occurs[row]), overruled[occurs[row]])
            ),
            RANGES[metric.unit],
        )

    def _weighted(
        self, cell: MetricSlice, occurs: NDArray[np.bool_], weights: Values, plain: Estimate
    ) -> Estimate:
        """Move a figure by the cases that stand for many, as far as the grades show any."""
        sample = cell.sample(self.seed)
        values = _under_each(cell, sample, (occurs[:, _UNBIASED].T * weights).astype(np.float32))
        if np.isnan(values).all() or np.isclose(value := np.nanmean(values), plain.value or 0):
            return plain
        return reweighted(plain, float(value), RANGES[cell.metric.unit])


def _under_each(cell: MetricSlice, sample: ClusteredSample, weightings: Weightings) -> Values:
    """Return a figure under each weighting of its observations, or NaN where it has no value."""
    weighted = replace(sample, clusters=np.arange(len(sample.values)), weights=weightings)
    if "large_group" in sample.tags:
        weighted = weighted.where(large_group="yes")
    values = np.broadcast_to(evaluated(weighted, cell.metric.statistic), len(weightings))
    return np.where(np.isfinite(values), values, np.nan)
