"""One probe's figures in two runs, over what both were asked, with their differences."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from overread.analysis.comparison.difference_interval import contrast_of_halves
from overread.analysis.metric_values import counts_in
from overread.battery.metric import Metric
from overread.battery.probe import Probe
from overread.core.definitions import ProbeDefinition
from overread.core.difference import ComparisonUnit, Difference
from overread.core.observation import MOST_MISSING, Missing, Observation
from overread.stats.resampling import ClusteredSample
from overread.stats.significance import holm
from overread.stats.subgroups import SMALLEST_GROUP, with_large_groups

Both: TypeAlias = tuple[Sequence[Observation], Sequence[Observation]]


class PairedSlice(NamedTuple):
    """One figure, with both runs' observations of each unit that could count in it."""

    name: str
    by: Mapping[str, str]
    metric: Metric
    units: Sequence[Both]


class Arm:
    """A run's observations of one probe, by measure and unit.

    `names` gives subjects a name that is the same in both runs, where their ids may not be.
    """

    def __init__(
        self,
        probe: ProbeDefinition,
        observations: Iterable[Observation],
        names: Mapping[str, Hashable],
    ) -> None:
        self.measures: dict[str, dict[ComparisonUnit, list[Observation]]] = defaultdict(dict)
        self.units: set[ComparisonUnit] = set()
        conditions = probe.tags_of_kind("condition")
        for seen in observations:
            about = frozenset(names.get(subject.id, subject.id) for subject in seen.subjects)
            how = frozenset((tag, seen.by[tag]) for tag in conditions if tag in seen.by)
            self.units.add(unit := (about, how))
            self.measures[seen.measure].setdefault(unit, []).append(seen)


def matched(first: Arm, second: Arm, measure: str) -> Iterator[Both]:
    """Yield both runs' observations of each unit that they share.

    A run's side is empty if the measure did not apply to its replies.
    """
    ours, theirs = first.measures[measure], second.measures[measure]
    for unit in {**ours, **theirs}:
        if unit in first.units and unit in second.units:
            yield ours.get(unit, ()), theirs.get(unit, ())


def paired_slices(
    probe: Probe, first: Arm, second: Arm, wanted: Iterable[tuple[str, Mapping[str, str]]]
) -> Iterator[PairedSlice]:
    """Yield each wanted id and slice with the units that both runs have."""
    outcomes, known = probe.tags_of_kind("outcome"), probe.metric_ids()
    sliced: dict[tuple[str, ...], Mapping[tuple[str | None, ...], list[Both]]] = {}
    for name, by in wanted:
        # A slice by the model's own answers holds other cases in each run.
        if by.keys().isdisjoint(outcomes):
            measure = known[name].measure
            if (slicing := (measure, *by)) not in sliced:
                sliced[slicing] = _sliced(matched(first, second, measure), list(by))
            slices = sliced[slicing]
            units = [*slices.get(tuple(by.values()), ()), *(slices.get((None,), ()) if by else ())]
            yield PairedSlice(name, by, known[name], units)


def differences_of(slices: Iterable[PairedSlice], seed: int) -> list[Difference]:
    """Return the difference in each of one probe's slices, with Holm's correction among them."""
    found = [difference_in(each, seed) for each in slices]
    adjusted = iter(holm([each.p for each in found if each.p is not None]))
    return [d if d.p is None else replace(d, p_adjusted=next(adjusted)) for d in found]


def _sliced(
    units: Iterable[Both], tags: Sequence[str]
) -> Mapping[tuple[str | None, ...], list[Both]]:
    """Group units by slice. One that lacks a tag goes under `(None,)`, as it may count in any."""
    slices: dict[tuple[str | None, ...], list[Both]] = defaultdict(list)
    for both in units:
        levels = {tuple(map(seen.by.get, tags)) for side in both for seen in side}
        for key in [(None,)] if any(None in key for key in levels) else levels:
            slices[key].append(both)
    return slices


def difference_in(paired: PairedSlice, seed: int) -> Difference:
    name, by, metric, units = paired
    kept: list[Both] = []
    cases, lost, ours = Counter[str | None](), Counter[str | None](), Counter[str | None]()
    for both in units:
        was, now = ([seen for seen in side if counts_in(seen, metric, by)] for side in both)
        labels = Counter(seen.by.get("label") for seen in max(was, now, key=len))
        cases += labels
        if causes := [seen.value for seen in (*was, *now) if isinstance(seen.value, Missing)]:
            lost += labels
            if any(cause.is_ours for cause in causes):
                ours += labels
        elif was or now:
            kept.append((was, now))
    first, second = ([seen for both in kept for seen in both[side]] for side in (0, 1))
    patients = min(len({s.patient for o in arm for s in o.subjects}) for arm in (first, second))
    incomplete, unread = (
        any(count > MOST_MISSING * cases[label] for label, count in each.items())
        for each in (lost, ours)
    )
    blank = Difference(
        *(name, by, None, None, None, None, None),
        n=min(len(first), len(second)),
        patients=patients,
        missing=lost.total(),
        paired=False,
        incomplete=incomplete,
        unread=unread,
    )
    if not patients or ("group" in by and patients < SMALLEST_GROUP):
        return blank

    sample = ClusteredSample.of([*first, *second], seed)
    if "group" in sample.tags and "group" not in by:
        sample = with_large_groups(sample, _large_groups(units))
    later = np.arange(len(sample.values)) >= len(first)
    same = all(len(was) == len(now) for was, now in kept)
    found = contrast_of_halves(metric, sample, later, case_by_case=same)
    value, low, high, p = found.difference
    return replace(
        blank,
        first=found.first,
        second=found.second,
        value=value,
        low=low,
        high=high,
        p=p,
        paired=found.paired,
    )


def _large_groups(units: Iterable[Both]) -> list[str]:
    """Return the groups that have enough patients, of any label, with a value in both runs."""
    patients: dict[str, set[str]] = defaultdict(set)
    for was, now in units:
        if not any(isinstance(seen.value, Missing) for seen in (*was, *now)):
            for seen in now:
                patients[seen.by.get("group", "")].update(each.patient for each in seen.subjects)
    return [group for group, own in patients.items() if len(own) >= SMALLEST_GROUP]
