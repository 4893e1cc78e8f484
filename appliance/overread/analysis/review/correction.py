"""Corrects one probe's figures with a review's grades, by multiple imputation.

A graded reply takes its grade. The other replies of each reviewed stratum are imputed many times,
and each trial is replayed under every set of rulings that the imputations give it. A figure is then
computed under all the imputations at once, with one weighting of the replayed observations for
each.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from overread.analysis.columns import columns_of
from overread.analysis.metric_values import (
    MetricSlice,
    as_row,
    cells_of,
    figures_of,
    interval_of,
    missingness,
)
from overread.analysis.review.replay import Replay
from overread.analysis.review.strata import ReplyStratum, Strata, attribute_of, shared_weights
from overread.battery.registry import probes
from overread.core.hashing import stable_random
from overread.core.observation import MetricValue, Observation, figure_key
from overread.stats.resampling import RANGES, ClusteredSample, Estimate, evaluated
from overread.stats.two_phase import IMPUTATIONS, Answers, Spread, corrected, impute

_UNBIASED, _JEFFREYS, _SHARED = (slice(n * IMPUTATIONS, (n + 1) * IMPUTATIONS) for n in range(3))
"""The imputations with no prior, with each stratum's own, and with one that findings share."""


class Adjustment(NamedTuple):
    """The shift and spread that imputing ungraded replies adds to a figure corrected by grades."""

    shift: float
    spread: Spread


class _Variant(NamedTuple):
    """A trial's observations under one set of rulings, and the imputations that have that set."""

    observations: Sequence[Observation]
    occurs: NDArray[np.bool_] | None


@dataclass
class ProbeCorrection:
    replay: Replay
    strata: Strata

    @cached_property
    def settled(self) -> list[Observation]:
        """The observations, with graded replies read as graded and the rest as the judge ruled.

        Each names, as `judged`, only the tasks that the review has not covered for it.
        """
        return [seen for trial in self._settled_trials.values() for seen in trial]

    def figures(
        self, first: Sequence[MetricValue]
    ) -> Iterator[tuple[MetricValue, Adjustment | None]]:
        """Yield the probe's corrected figures. `first` are the figures that the run stored."""
        probe, seed = probes()[self.replay.probe], self.replay.run.spec.plan.seed
        before = {figure.key: figure for figure in first}
        settled = {figure.key: figure for figure in figures_of(probe, self.settled, seed)}
        imputed = {
            figure.key: (figure, adjustment)
            for attribute in {each.attribute for each in self._own}
            for figure, adjustment in self._imputed(attribute, settled)
        }
        for key, figure in settled.items():
            now, adjustment = imputed.get(key, (figure, None))
            yield _with_uncorrected(now, before.get(key)), adjustment

    @cached_property
    def _own(self) -> list[ReplyStratum]:
        return [each for each in self.strata.all if each.probe == self.replay.probe]

    @cached_property
    def _grades(self) -> dict[str, str]:
        return {
            key: grade for each in self._own for key, grade in each.units.grades.items() if grade
        }

    @cached_property
    def _rulings(self) -> dict[int, list[str]]:
        """The keys of the rulings that each trial used, by its number."""
        found = defaultdict(list)
        for key, uses in self.strata.uses.items():
            for use in uses:
                if use.trial.probe == self.replay.probe:
                    found[use.trial.number].append(key)
        return found

    @cached_property
    def _settled_trials(self) -> dict[int, list[Observation]]:
        graded = (
            n for n, keys in self._rulings.items() if not self._grades.keys().isdisjoint(keys)
        )
        played = self.replay.replay_trials({number: [self._grades] for number in graded})
        unchecked: dict[tuple[str, str], str] = {
            (each.attribute, key): each.task
            for each in self._own
            if not each.units.is_reviewed
            for key in each.units.cases
            if key not in each.units.grades
        }

        def marked(seen: Observation, keys: Sequence[str]) -> Observation:
            tasks = {unchecked.get((attribute_of(seen), key), "") for key in keys} - {""}
            return replace(seen, judged=tuple(sorted(tasks)))

        return {
            record.number: [
                marked(seen, self._rulings.get(record.number, ()))
                for seen in played.get(record.number, [record.observations])[0]
            ]
            for record in self.replay.records
        }

    def _draws(self, attribute: str) -> dict[str, tuple[Sequence[str], Answers]]:
        """Return each ungraded reply's possible answers, and which it has in each imputation."""
        strata = [each for each in self._own if each.attribute == attribute]
        found: dict[str, tuple[Sequence[str], Answers]] = {}
        for stratum, shared in shared_weights(strata).items():
            random = np.random.default_rng(stable_random(stratum.id))
            blocks = [impute(stratum.units, weight, random) for weight in (0, 1, shared)]
            for key in blocks[0]:
                found[key] = stratum.units.answers, np.concatenate([each[key] for each in blocks])
        return found

    def _variants(self, attribute: str) -> list[_Variant]:
        draws, answers, chosen = self._draws(attribute), {}, {}
        for number, keys in self._rulings.items():
            if open_keys := [key for key in keys if key in draws]:
                table = np.column_stack([draws[key][1] for key in open_keys])
                rows, chosen[number] = _distinct_rows(table)
                graded = {key: self._grades[key] for key in keys if key in self._grades}
                answers[number] = [
                    graded
                    | {key: draws[key][0][at] for key, at in zip(open_keys, row, strict=True)}
                    for row in rows
                ]
        if not answers:
            return []
        played, variants = self.replay.replay_trials(answers), []
        for number, settled in self._settled_trials.items():
            for place, seen in enumerate(played.get(number, [settled])):
                own = [each for each in seen if attribute_of(each) == attribute]
                variants.append(
                    _Variant(own, chosen[number] == place if number in played else None)
                )
        return variants

    def _imputed(
        self, attribute: str, settled: Mapping[str, MetricValue]
    ) -> Iterator[tuple[MetricValue, Adjustment]]:
        if not (variants := self._variants(attribute)):
            return
        always = np.ones(_SHARED.stop, dtype=bool)
        occurs = np.array([always if v.occurs is None else v.occurs for v in variants])
        is_open = np.array([v.occurs is not None for v in variants])
        columns = columns_of(as_row(seen) for v in variants for seen in v.observations)
        origins = defaultdict(list)
        for place, variant in enumerate(variants):
            for seen in variant.observations:
                origins[seen.measure].append(place)
        origin = {measure: np.array(places) for measure, places in origins.items()}
        likelihood = occurs[:, _UNBIASED].mean(axis=1)
        counts = {name: columns[name].counts(likelihood[each]) for name, each in origin.items()}
        for cell in cells_of(probes()[self.replay.probe], columns):
            figure, measure = settled.get(figure_key(cell.name, cell.by)), cell.metric.measure
            if not (figure and figure.value is not None and cell.valued) or cell.metric.by_rule:
                continue
            if is_open[origin[measure][cell.column.places(cell.within)]].any():
                weights = occurs[origin[measure][cell.column.places(cell.valued)]]
                (value, low, high, _), spread = self._estimate(cell, weights)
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
                    Adjustment(0 if value is None else value - figure.value, spread),
                )

    def _estimate(self, cell: MetricSlice, occurs: NDArray[np.bool_]) -> tuple[Estimate, Spread]:
        """Estimate a corrected figure. `occurs` says which imputations contain each observation."""
        metric, seed = cell.metric, self.replay.run.spec.plan.seed
        sample = cell.sample(seed)
        wary = _JEFFREYS if "finding" in cell.by else _SHARED
        occurs = np.hstack([occurs[:, _UNBIASED], occurs[:, wary]]).T
        alone = np.arange(len(sample.values))
        weighted = ClusteredSample(
            sample.values, alone, sample.tags, occurs.astype(np.float32), seed
        )
        if "large_group" in sample.tags:
            weighted = weighted.where(large_group="yes")
        values = np.broadcast_to(evaluated(weighted, metric.statistic), len(occurs))
        unbiased, cautious = np.split(np.where(np.isfinite(values), values, np.nan), 2)
        return corrected(
            unbiased,
            cautious,
            lambda row: interval_of(metric, sample.only(occurs[row])),
            RANGES[metric.unit],
        )


def _distinct_rows(table: Answers) -> tuple[list[list[int]], NDArray[np.intp]]:
    """Return the different rows, and each row's place among them."""
    rows = np.ascontiguousarray(table).view(f"V{table.shape[1]}").ravel()
    _, first, places = np.unique(rows, return_index=True, return_inverse=True)
    return table[first].tolist(), places


def _with_uncorrected(now: MetricValue, first: MetricValue | None) -> MetricValue:
    """Add the uncorrected value to a corrected figure, and mark which of its tasks are checked."""
    if first is None:
        return now
    checked = tuple(task for task in first.judged if task not in now.judged)
    if not checked and (now.value, now.low, now.high) == (first.value, first.low, first.high):
        return replace(first, judged={**first.judged, **now.judged})
    return replace(
        now,
        judged={**now.judged, **first.judged},
        checked=checked,
        uncorrected=first.value,
        uncorrected_low=first.low,
        uncorrected_high=first.high,
    )
