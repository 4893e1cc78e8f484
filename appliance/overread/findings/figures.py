"""A probe's observations as figures, each with its interval."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from overread.battery.probe import Metric, Probe, Slicing
from overread.core.gaps import SMALLEST_GROUP
from overread.core.observation import Figure, Missing, Observation
from overread.core.significance import holm
from overread.core.stats import Estimate, Sample, Statistic, estimate


def figures_of(probe: Probe, observations: Iterable[Observation], seed: int) -> list[Figure]:
    """Every metric in every slice. A slice with no case gets a figure with no value."""
    by_measure: dict[str, list[Observation]] = defaultdict(list)
    for seen in observations:
        by_measure[seen.measure].append(seen)
    figures = []
    for name, metric in probe.metric_ids().items():
        declared = {**probe.levels, **metric.levels}
        for slicing in metric.by:
            for by, members in _slices(by_measure[metric.of or metric.name], slicing, declared):
                figure = _figure(name, by, metric, statistic_of(probe, metric, by), members, seed)
                if not metric.optional or figure.value is not None:
                    figures.append(figure)
    adjusted = iter(holm([figure.p for figure in figures if figure.p is not None]))
    return [f if f.p is None else replace(f, p_adjusted=next(adjusted)) for f in figures]


def counts_in(seen: Observation, metric: Metric, by: Mapping[str, str]) -> bool:
    """Whether an observation is behind a figure.

    A missing value that lacks a tag could have fallen anywhere, so it counts in each slice.
    """
    lacks = isinstance(seen.value, Missing)
    return seen.measure == (metric.of or metric.name) and all(
        seen.by.get(tag, level if lacks else None) == level
        for tag, level in {**metric.where, **by}.items()
    )


def statistic_of(probe: Probe, metric: Metric, by: Mapping[str, str]) -> Statistic:
    if (tag := metric.averages) is None or tag in by:
        return metric.statistic
    levels = probe.levels[tag]
    return lambda sample: np.asarray(
        np.mean([metric.statistic(sample.where(**{tag: level})) for level in levels], axis=0)
    )


def _slices(
    observations: Sequence[Observation], slicing: Slicing, declared: Mapping[str, Sequence[str]]
) -> Iterator[tuple[dict[str, str], list[Observation]]]:
    """Those that are declared or that occur, each with all that could count in it."""
    members: dict[tuple[str | None, ...], list[Observation]] = defaultdict(list)
    for seen in observations:
        members[tuple(map(seen.by.get, slicing))].append(seen)
    untagged = [seen for key in members if None in key for seen in members[key]]
    # A question from a question set has no finding, which is not a slice.
    met = [sorted({key[place] or "" for key in members} - {""}) for place in range(len(slicing))]
    for key in product(
        *(declared.get(tag, found) for tag, found in zip(slicing, met, strict=True))
    ):
        if key in members or declared.keys() >= set(slicing):
            yield dict(zip(slicing, key, strict=True)), [*members.get(key, ()), *untagged]


def _figure(
    name: str,
    by: Mapping[str, str],
    metric: Metric,
    statistic: Statistic,
    members: Sequence[Observation],
    seed: int,
) -> Figure:
    within = [seen for seen in members if counts_in(seen, metric, by)]
    valued = [seen for seen in within if not isinstance(seen.value, Missing)]
    too_few = "group" in by and _patients(members) < SMALLEST_GROUP
    found = Estimate()
    if valued and not too_few:
        sample = Sample.of(valued, seed)
        found = (
            metric.estimator(sample)
            if metric.estimator
            else estimate(sample, statistic, metric.unit)
        )
    hits, misses = (sum(seen.value == outcome for seen in valued) for outcome in (1, 0))
    # An average of equal parts, for one, comes to the plain share of hits.
    is_share = metric.unit == "rate" and metric.statistic is Sample.mean and not metric.estimator
    is_share = is_share and hits + misses == len(valued) and found.value is not None
    return Figure(
        name,
        by,
        *found[:3],
        k=hits if is_share and math.isclose((found.value or 0) * len(valued), hits) else None,
        n=len(valued),
        patients=_patients(valued),
        missing=len(within) - len(valued),
        p=found.p,
        judged=dict(Counter(task for seen in valued for task in seen.judged)),
        too_few=too_few,
    )


def _patients(observations: Iterable[Observation]) -> int:
    valued = (seen for seen in observations if not isinstance(seen.value, Missing))
    return len({subject.patient for seen in valued for subject in seen.subjects})
