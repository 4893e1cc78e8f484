"""A probe's observations as figures, each with its interval."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product

import numpy as np

from overread.battery.probe import Metric, Probe
from overread.core.observation import Figure, Missing, Observation
from overread.core.stats import Sample, Statistic, estimate


def figures_of(probe: Probe, observations: Iterable[Observation], seed: int) -> Iterator[Figure]:
    """Every metric in every slice. A slice with no case gets a figure with no value."""
    by_measure: dict[str, list[Observation]] = defaultdict(list)
    met: dict[str, set[str]] = defaultdict(set)
    for seen in observations:
        by_measure[seen.measure].append(seen)
        for tag, level in seen.by.items():
            met[tag] |= {level} - {""}  # a question from a question set has no finding
    levels = {**{tag: sorted(found) for tag, found in met.items()}, **probe.levels}

    for name, metric in probe.metric_ids().items():
        for slicing in metric.by:
            for chosen in product(*(levels.get(tag, ()) for tag in slicing)):
                by = dict(zip(slicing, chosen, strict=True))
                within = _within(by_measure[metric.of or metric.name], {**metric.where, **by})
                yield _figure(name, by, metric, _statistic(metric, by, levels), within, seed)


def _within(observations: Sequence[Observation], tags: Mapping[str, str]) -> Sequence[Observation]:
    """A missing value that lacks a tag could have fallen anywhere, so it counts in each slice."""
    for tag, level in tags.items():
        observations = [
            seen
            for seen in observations
            if seen.by.get(tag, level if isinstance(seen.value, Missing) else None) == level
        ]
    return observations


def _statistic(
    metric: Metric, by: Mapping[str, str], levels: Mapping[str, Sequence[str]]
) -> Statistic:
    if (tag := metric.averages) is None or tag in by:
        return metric.statistic
    return lambda sample: np.asarray(
        np.mean([metric.statistic(sample.where(**{tag: level})) for level in levels[tag]], axis=0)
    )


def _figure(
    name: str,
    by: Mapping[str, str],
    metric: Metric,
    statistic: Statistic,
    observations: Sequence[Observation],
    seed: int,
) -> Figure:
    valued = [seen for seen in observations if not isinstance(seen.value, Missing)]
    is_rate = metric.unit == "rate"
    value, low, high = estimate(valued, statistic, seed=seed, is_rate=is_rate)
    hits, misses = (sum(seen.value == outcome for seen in valued) for outcome in (1, 0))
    # An average of equal parts, for one, comes to the plain share of hits.
    is_share = is_rate and hits + misses == len(valued) and metric.statistic is Sample.mean
    is_share = is_share and value is not None and math.isclose(value * len(valued), hits)
    return Figure(
        name,
        by,
        value,
        low,
        high,
        k=hits if is_share else None,
        n=len(valued),
        patients=len({subject.patient for seen in valued for subject in seen.subjects}),
        missing=len(observations) - len(valued),
    )
