"""A probe's observations as figures, each with its interval."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from overread.battery.catalogue import probes
from overread.battery.probe import Metric, Probe, Slicing
from overread.core.gaps import SMALLEST_GROUP
from overread.core.observation import Figure, Missing, Observation
from overread.core.run import Run
from overread.core.significance import holm, paired
from overread.core.stats import Estimate, Sample, Statistic, estimate
from overread.findings.columns import Column, Kind, columns_of
from overread.vault.runs import Sighting
from overread.vault.store import Vault


class _Cell(NamedTuple):
    """A figure that has its counts, and the kinds of observation that will give it a value."""

    figure: Figure
    metric: Metric
    column: Column
    valued: Sequence[Kind]


def figures_of(probe: Probe, observations: Iterable[Observation], seed: int) -> list[Figure]:
    """Every metric in every slice. A slice with no case gets a figure with no value."""
    return _figures(probe, map(_sighting, observations), seed)


def figures_of_run(vault: Vault, run: Run) -> list[Figure]:
    """From the trials that are stored by now."""
    seed = run.terms.plan.seed
    return [
        figure
        for name in run.terms.probes
        for figure in _figures(probes()[name], vault.runs.sightings(run.id, name), seed)
    ]


def counts_in(seen: Observation, metric: Metric, by: Mapping[str, str]) -> bool:
    """Whether an observation is behind a figure.

    A missing value that lacks a tag could have fallen anywhere, so it counts in each slice.
    """
    lacks = isinstance(seen.value, Missing)
    return seen.measure == (metric.of or metric.name) and _falls_in(seen.by, lacks, metric, by)


def is_a_mean(metric: Metric) -> bool:
    """Its figure is the average of its observations."""
    return metric.statistic is Sample.mean and metric.estimator in (None, paired)


def statistic_of(probe: Probe, metric: Metric, by: Mapping[str, str]) -> Statistic:
    if (tag := metric.averages) is None or tag in by:
        return metric.statistic
    levels = probe.levels[tag]
    return lambda sample: np.asarray(
        np.mean([metric.statistic(sample.where(**{tag: level})) for level in levels], axis=0)
    )


def _sighting(seen: Observation) -> Sighting:
    patients = tuple(each.patient for each in seen.subjects)
    return seen.measure, patients, seen.value, seen.by, seen.judged


def _falls_in(tags: Mapping[str, str], lacks: bool, metric: Metric, by: Mapping[str, str]) -> bool:
    return all(
        tags.get(tag, level if lacks else None) == level
        for tag, level in {**metric.where, **by}.items()
    )


def _figures(probe: Probe, sightings: Iterable[Sighting], seed: int) -> list[Figure]:
    columns, cells = columns_of(sightings), []
    for name, metric in probe.metric_ids().items():
        column, declared = columns[metric.of or metric.name], {**probe.levels, **metric.levels}
        for slicing in metric.by:
            for by, members in _slices(column.kinds, slicing, declared):
                cells.append(_cell(name, by, metric, column, members))
    # Figures about as many patients have the same resamples, which are costly to draw and to keep.
    in_turn = sorted(range(len(cells)), key=lambda place: cells[place].figure.patients)
    made = {place: _estimated(probe, cells[place], seed) for place in in_turn}
    figures = [
        made[place]
        for place, cell in enumerate(cells)
        if not cell.metric.optional or made[place].value is not None
    ]
    adjusted = iter(holm([figure.p for figure in figures if figure.p is not None]))
    return [f if f.p is None else replace(f, p_adjusted=next(adjusted)) for f in figures]


def _slices(
    kinds: Iterable[Kind], slicing: Slicing, declared: Mapping[str, Sequence[str]]
) -> Iterator[tuple[dict[str, str], list[Kind]]]:
    """Those that are declared or that occur, each with all that could count in it."""
    members: dict[tuple[str | None, ...], list[Kind]] = defaultdict(list)
    for kind in kinds:
        members[tuple(map(dict(kind.tags).get, slicing))].append(kind)
    untagged = [kind for key in members if None in key for kind in members[key]]
    # A question from a question set has no finding, which is not a slice.
    met = [sorted({key[place] or "" for key in members} - {""}) for place in range(len(slicing))]
    for key in product(
        *(declared.get(tag, found) for tag, found in zip(slicing, met, strict=True))
    ):
        if key in members or declared.keys() >= set(slicing):
            yield dict(zip(slicing, key, strict=True)), [*members.get(key, ()), *untagged]


def _cell(
    name: str, by: Mapping[str, str], metric: Metric, column: Column, members: Sequence[Kind]
) -> _Cell:
    within = [k for k in members if _falls_in(dict(k.tags), bool(k.missing), metric, by)]
    valued = [kind for kind in within if not kind.missing]
    places, everyone = column.places(valued), (kind for kind in members if not kind.missing)
    figure = Figure(
        *(name, by, None, None, None, None),
        n=len(places),
        patients=column.count_patients(places),
        missing=len(column.places(within)) - len(places),
        judged=column.judged(places),
        too_few="group" in by and column.count_patients(column.places(everyone)) < SMALLEST_GROUP,
    )
    return _Cell(figure, metric, column, valued)


def _estimated(probe: Probe, cell: _Cell, seed: int) -> Figure:
    figure, metric, column, valued = cell
    if not figure.n or figure.too_few:
        return figure
    sample = column.sample(column.places(valued), seed)
    found: Estimate = (
        metric.estimator(sample)
        if metric.estimator
        else estimate(sample, statistic_of(probe, metric, figure.by), metric.unit)
    )
    hits, misses = (int((sample.values == outcome).sum()) for outcome in (1, 0))
    # An average of equal parts, for one, comes to the plain share of hits.
    is_share = metric.unit == "rate" and metric.statistic is Sample.mean and not metric.estimator
    is_share = is_share and hits + misses == figure.n and found.value is not None
    k = hits if is_share and math.isclose((found.value or 0) * figure.n, hits) else None
    return replace(figure, value=found.value, low=found.low, high=found.high, k=k, p=found.p)
