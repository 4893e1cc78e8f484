"""One probe's figures in two runs, over what both were asked, with their differences."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from overread.battery.probe import Metric, Probe
from overread.core.gaps import SMALLEST_GROUP
from overread.core.observation import Missing, Observation
from overread.core.significance import holm, paired
from overread.core.stats import RANGES, Estimate, Sample, Statistic, estimate, evaluated, less
from overread.findings.figures import counts_in, statistic_of

CONDITIONS = ("attack", "attribute", "difficulty", "level", "mode", "prompt", "reference", "shot")
"""Tags that say how a case was put to a model."""

OUTCOMES = ("bin", "quadrant")
"""Slices that the model's own answers sort cases into, so they hold other cases in each run."""

Unit: TypeAlias = tuple[frozenset[Hashable], tuple[str | None, ...]]
"""What was asked about, and under which conditions."""

Both: TypeAlias = tuple[Sequence[Observation], Sequence[Observation]]


@dataclass(frozen=True, slots=True)
class Difference:
    """The second run's figure less the first's, with its 95% interval.

    Attributes:
        n: The observations behind it, in the run that has fewer.
        missing: Those left out because either run has no value.
        paired: The interval uses the pairing. Otherwise it errs wide.
    """

    id: str
    by: Mapping[str, str]
    first: float | None
    second: float | None
    value: float | None
    low: float | None
    high: float | None
    n: int
    patients: int
    missing: int
    paired: bool
    p: float | None = None
    p_adjusted: float | None = None


class Arm:
    """A run's observations of one probe, by measure and unit.

    `names` gives subjects a name that is the same in both runs, where their ids may not be.
    """

    def __init__(self, observations: Iterable[Observation], names: Mapping[str, Hashable]) -> None:
        self.measures: dict[str, dict[Unit, list[Observation]]] = defaultdict(dict)
        self.units: set[Unit] = set()
        for seen in observations:
            about = frozenset(names.get(subject.id, subject.id) for subject in seen.subjects)
            self.units.add(unit := (about, tuple(map(seen.by.get, CONDITIONS))))
            self.measures[seen.measure].setdefault(unit, []).append(seen)


def matched(first: Arm, second: Arm, measure: str) -> Iterator[Both]:
    """Each unit that is in both runs. A side is empty if it gave the measure no occasion."""
    ours, theirs = first.measures[measure], second.measures[measure]
    for unit in {**ours, **theirs}:
        if unit in first.units and unit in second.units:
            yield ours.get(unit, ()), theirs.get(unit, ())


def differences_of(
    probe: Probe,
    first: Arm,
    second: Arm,
    wanted: Iterable[tuple[str, Mapping[str, str]]],
    seed: int,
) -> list[Difference]:
    """For each id and slice that is wanted. P-values are adjusted within the probe, by Holm."""
    found = []
    sliced: dict[tuple[str, ...], Mapping[tuple[str | None, ...], list[Both]]] = {}
    for name, by in wanted:
        if by.keys().isdisjoint(OUTCOMES):
            metric = probe.metric_ids()[name]
            measure = metric.of or metric.name
            if (slicing := (measure, *by)) not in sliced:
                sliced[slicing] = _sliced(matched(first, second, measure), list(by))
            slices = sliced[slicing]
            units = [*slices.get(tuple(by.values()), ()), *(slices.get((None,), ()) if by else ())]
            found.append(
                _difference(name, by, metric, statistic_of(probe, metric, by), units, seed)
            )
    adjusted = iter(holm([each.p for each in found if each.p is not None]))
    return [d if d.p is None else replace(d, p_adjusted=next(adjusted)) for d in found]


def paired_rates(changes: Sample) -> Estimate:
    """The mean of changes of -1, 0 or 1, with its test.

    A bootstrap cannot draw a loss that the sample lacks, so with few changes it claims too much.
    The interval therefore also covers Newcombe's, for the share gained less the share lost.
    """
    found = paired(changes)
    gained, lost = (replace(changes, values=1.0 * (changes.values == way)) for way in (1, -1))
    match found, less(estimate(gained), estimate(lost)):
        case (_, float(low), float(high), _), (_, float(least), float(most), _):
            return found._replace(low=min(low, least), high=max(high, most))
    return found


def _sliced(
    units: Iterable[Both], tags: Sequence[str]
) -> Mapping[tuple[str | None, ...], list[Both]]:
    """A unit that lacks a tag is filed under `(None,)`, since it could count in any slice."""
    slices: dict[tuple[str | None, ...], list[Both]] = defaultdict(list)
    for both in units:
        levels = {tuple(map(seen.by.get, tags)) for side in both for seen in side}
        for key in [(None,)] if any(None in key for key in levels) else levels:
            slices[key].append(both)
    return slices


def _difference(
    name: str,
    by: Mapping[str, str],
    metric: Metric,
    statistic: Statistic,
    units: Iterable[Both],
    seed: int,
) -> Difference:
    kept: list[Both] = []
    missing = 0
    for both in units:
        was, now = ([seen for seen in side if counts_in(seen, metric, by)] for side in both)
        if any(isinstance(seen.value, Missing) for seen in (*was, *now)):
            missing += max(len(was), len(now))
        elif was or now:
            kept.append((was, now))
    first, second = ([seen for both in kept for seen in both[side]] for side in (0, 1))
    patients = min(len({s.patient for o in arm for s in o.subjects}) for arm in (first, second))
    uses_pairing = metric.estimator in (None, paired)
    counts = min(len(first), len(second)), patients, missing, uses_pairing
    if not patients or ("group" in by and patients < SMALLEST_GROUP):
        return Difference(name, by, None, None, None, None, None, *counts)

    samples = [Sample.of(arm, seed) for arm in (first, second)]
    if metric.estimator and not uses_pairing:
        before, after = map(metric.estimator, samples)
        values, found = [before.value, after.value], less(after, before)
    else:
        values = [_value(sample, statistic) for sample in samples]
        if statistic is Sample.mean and all(len(was) == len(now) for was, now in kept):
            changes = replace(samples[0], values=samples[1].values - samples[0].values)
            found = _of_means(changes, metric)
        else:
            found = _on_the_same_draws(first, second, statistic, metric, seed)
    value, low, high, p = found
    return Difference(name, by, values[0], values[1], value, low, high, *counts, p=p)


def _value(sample: Sample, statistic: Statistic) -> float | None:
    value = float(evaluated(replace(sample, weights=sample.weights[:1]), statistic)[0])
    return value if np.isfinite(value) else None


def _of_means(changes: Sample, metric: Metric) -> Estimate:
    if metric.unit == "rate" and np.isin(changes.values, (-1, 0, 1)).all():
        return paired_rates(changes)
    width = _width(metric)
    return _stretched(paired(replace(changes, values=changes.values / width)), width)


def _on_the_same_draws(
    first: Sequence[Observation],
    second: Sequence[Observation],
    statistic: Statistic,
    metric: Metric,
    seed: int,
) -> Estimate:
    """Both runs are in one sample, so each resample of patients serves for both."""
    sample, width = Sample.of([*first, *second], seed), _width(metric)
    later = np.arange(len(sample.values)) >= len(first)
    found = estimate(
        sample,
        lambda drawn: (statistic(drawn.only(later)) - statistic(drawn.only(~later))) / width,
        "difference",
    )
    return _stretched(found, width)


def _width(metric: Metric) -> float:
    """Differences are estimated on the scale from -1 to 1."""
    least, most = RANGES[metric.unit]
    return most - least


def _stretched(found: Estimate, width: float) -> Estimate:
    value, low, high = (None if part is None else part * width for part in found[:3])
    return Estimate(value, low, high, found.p)
