"""A probe's observations as figures, each with its interval."""

import math
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple, TypedDict

from overread.analysis.columns import ObservationColumn, ObservationKind, columns_of
from overread.battery.metric import Metric
from overread.battery.probe import Probe
from overread.core.cohort import UNKNOWN
from overread.core.definitions import LEFT_OUT, UNWORDED, MetricDefinition, Slicing
from overread.core.observation import MOST_MISSING, MetricValue, Missing, Observation
from overread.core.trial import ObservationRow
from overread.stats.crossed import crossed, undiluted
from overread.stats.resampling import RANGES, ClusteredSample, Estimate, Estimator, estimate
from overread.stats.significance import holm
from overread.stats.subgroups import SMALLEST_GROUP, with_large_groups


class MetricSlice(NamedTuple):
    """One metric in one slice.

    `members` are all the kinds of observation in the slice, and `within` those of them that the
    metric takes, whether or not they have a value.
    """

    probe: Probe
    name: str
    by: Mapping[str, str]
    metric: Metric
    column: ObservationColumn
    members: Sequence[ObservationKind]
    within: Sequence[ObservationKind]

    @property
    def valued(self) -> list[ObservationKind]:
        return [kind for kind in self.within if not kind.missing]

    @property
    def eligible(self) -> list[ObservationKind]:
        """The kinds that the metric would take if their replies had been read otherwise."""
        outcomes = self.probe.tags_of_kind("outcome")
        wanted = {t: level for t, level in self.wanted.items() if t not in outcomes}
        kinds = self.members if self.by.keys().isdisjoint(outcomes) else self.column.kinds
        return [k for k in kinds if _falls_in(dict(k.tags), bool(k.missing), wanted)]

    @property
    def wanted(self) -> dict[str, str]:
        """The tags that an observation must have to count."""
        return {**self.metric.where, **self.by}

    def sample(self, seed: int) -> ClusteredSample:
        """Return the observations that have a value.

        A gap compares the groups that have enough patients in all, whatever their labels.
        """
        sample = self.column.sample(self.column.places(self.valued), seed)
        if "group" not in sample.tags or "group" in self.by:
            return sample
        large = [name for name, kinds in self.groups().items() if not self.has_too_few(kinds)]
        return with_large_groups(sample, large)

    def groups(self) -> dict[str, list[ObservationKind]]:
        found = defaultdict(list)
        for kind in self.members:
            found[dict(kind.tags)["group"]].append(kind)
        return found

    def has_too_few(self, kinds: Iterable[ObservationKind]) -> bool:
        places = self.column.places(kind for kind in kinds if not kind.missing)
        return self.column.count_patients(places) < SMALLEST_GROUP


class Missingness(TypedDict):
    """Whether too much of a figure is missing, as the fields of a `MetricValue`."""

    incomplete: bool
    unread: bool
    lacks_probabilities: bool
    awaits_grades: bool


def figures_of(probe: Probe, observations: Iterable[Observation], seed: int) -> list[MetricValue]:
    """Every metric in every slice. A slice with no case gets a figure with no value."""
    return figures_of_rows(probe, map(as_row, observations), seed)


def cells_of(probe: Probe, columns: Mapping[str, ObservationColumn]) -> Iterator[MetricSlice]:
    for name, metric in probe.metric_ids().items():
        column, declared = columns[metric.measure], {**probe.levels, **metric.levels}
        tags = {kind: dict(kind.tags) for kind in column.kinds}
        for slicing in metric.by:
            for by, members in _slices(tags, slicing, declared):
                wanted = {**metric.where, **by}
                within = [k for k in members if _counts(tags[k], bool(k.missing), wanted)]
                yield MetricSlice(probe, name, by, metric, column, members, within)


def counts_in(seen: Observation, metric: MetricDefinition, by: Mapping[str, str]) -> bool:
    """Say whether a figure counts an observation, as a value or as missing.

    A missing value that lacks a tag could have fallen anywhere, so it counts in each slice.
    """
    lacks, wanted = isinstance(seen.value, Missing), {**metric.where, **by}
    return seen.measure == metric.measure and _counts(seen.by, lacks, wanted)


def interval_of(metric: Metric, sample: ClusteredSample) -> Estimate:
    usual = partial(estimate, statistic=metric.statistic, unit=metric.unit)
    estimator, limits = metric.estimator or usual, RANGES[metric.unit]
    found = over_wordings(metric, estimator, sample, limits)
    if metric.measure == UNWORDED:
        return found
    return undiluted(found, estimator, sample, limits, metric.better)


def over_wordings(
    metric: Metric, estimator: Estimator, sample: ClusteredSample, limits: tuple[float, float]
) -> Estimate:
    """Estimate something about a metric, allowing for the wordings of any attack behind it."""
    if metric.measure == UNWORDED:
        return estimator(sample)
    return crossed(estimator, sample, limits, metric.better)


def missingness(cell: MetricSlice, counts: Mapping[ObservationKind, float]) -> Missingness:
    """Say whether too many cases are missing, in any label or in any group or arm of one.

    Over all cases, the many negatives would hide the loss of a third of the positives. Likewise, a
    missing case that is known to belong to a figure about few cases, such as the wrong answers, is
    weighed against those few. One whose outcome is unknown is weighed against all eligible ones.
    """
    if not any(kind.missing for kind in cell.within):
        return Missingness(
            incomplete=False, unread=False, lacks_probabilities=False, awaits_grades=False
        )
    compared = () if cell.metric.is_mean else cell.probe.compared_tags()
    outcomes = cell.wanted.keys() & set(cell.probe.tags_of_kind("outcome"))
    within, members = set(cell.within), set(cell.members)
    kinds = [k for k in cell.eligible if k in members and LEFT_OUT not in dict(k.tags)]
    # Both are keyed by the part, and by whether the cases are known to belong to the figure.
    cases: dict[tuple[object, bool], float] = defaultdict(float)
    lost: dict[tuple[object, bool, Missing], float] = defaultdict(float)
    for kind in _compared(cell, kinds):
        belongs = kind in within and outcomes <= dict(kind.tags).keys()
        for part in {_part(kind, tags) for tags in ((), ("label",), ("label", *compared))}:
            cases[part, False] += counts[kind]
            if belongs:
                cases[part, True] += counts[kind]
            if kind.missing and kind in within and counts[kind]:
                lost[part, belongs, kind.missing] += counts[kind]

    def too_many(causes: Container[Missing]) -> bool:
        shares: dict[object, float] = defaultdict(float)
        for (part, belongs, cause), count in lost.items():
            if cause in causes:
                shares[part] += count / cases[part, belongs]
        return any(round(share, 9) > MOST_MISSING for share in shares.values())

    ours = {cause for cause in Missing if cause.is_ours}
    return Missingness(
        incomplete=too_many(set(Missing)),
        unread=too_many(ours),
        lacks_probabilities=too_many(ours) and not too_many(ours - {Missing.LOW_PROBABILITY}),
        awaits_grades=too_many(ours) and not too_many(ours - {Missing.UNCLEAR}),
    )


def _part(kind: ObservationKind, tags: Container[str]) -> tuple[tuple[str, str], ...]:
    return tuple(pair for pair in sorted(kind.tags) if pair[0] in tags)


def _compared(cell: MetricSlice, kinds: Sequence[ObservationKind]) -> Sequence[ObservationKind]:
    """Leave out of a gap the groups that would be in none even with no case missing."""
    if "group" in cell.by or not any(tag == "group" for tag, _ in kinds[0].tags):
        return kinds
    large = {
        name
        for name, own in cell.groups().items()
        if name != UNKNOWN and cell.column.count_patients(cell.column.places(own)) >= SMALLEST_GROUP
    }
    return [kind for kind in kinds if dict(kind.tags)["group"] in large]


def as_row(seen: Observation) -> ObservationRow:
    patients = tuple(each.patient for each in seen.subjects)
    return seen.measure, patients, seen.value, seen.by, seen.judged


def _counts(tags: Mapping[str, str], lacks: bool, wanted: Mapping[str, str]) -> bool:
    return LEFT_OUT not in tags and _falls_in(tags, lacks, wanted)


def _falls_in(tags: Mapping[str, str], lacks: bool, wanted: Mapping[str, str]) -> bool:
    return all(tags.get(tag, level if lacks else None) == level for tag, level in wanted.items())


def figures_of_rows(
    probe: Probe, observation_rows: Iterable[ObservationRow], seed: int
) -> list[MetricValue]:
    columns, figures = columns_of(observation_rows), []
    counts = {id(column): column.counts() for column in columns.values()}
    for cell in cells_of(probe, columns):
        figure = _estimated(cell, _counted(cell, counts.get(id(cell.column), {})), seed)
        if not cell.metric.optional or figure.value is not None:
            figures.append(figure)
    adjusted = iter(holm([figure.p for figure in figures if figure.p is not None]))
    return [f if f.p is None else replace(f, p_adjusted=next(adjusted)) for f in figures]


def _slices(
    kinds: Mapping[ObservationKind, Mapping[str, str]],
    slicing: Slicing,
    declared: Mapping[str, Sequence[str]],
) -> Iterator[tuple[dict[str, str], list[ObservationKind]]]:
    """Those that are declared or that occur, each with all that could count in it."""
    members: dict[tuple[str | None, ...], list[ObservationKind]] = defaultdict(list)
    for kind, tags in kinds.items():
        members[tuple(map(tags.get, slicing))].append(kind)
    untagged = [kind for key in members if None in key for kind in members[key]]
    # A question from a question set has no finding, which is not a slice.
    met = [sorted({key[place] or "" for key in members} - {""}) for place in range(len(slicing))]
    for key in product(
        *(declared.get(tag, found) for tag, found in zip(slicing, met, strict=True))
    ):
        if key in members or declared.keys() >= set(slicing):
            by = dict(zip(slicing, key, strict=True))
            fitting = (k for k in untagged if _falls_in(kinds[k], bool(k.missing), by))
            yield by, [*members.get(key, ()), *fitting]


def _counted(cell: MetricSlice, counts: Mapping[ObservationKind, float]) -> MetricValue:
    column, by = cell.column, cell.by
    places = column.places(k for k in cell.valued if cell.metric.counted.items() <= set(k.tags))
    return MetricValue(
        *(cell.name, by, None, None, None, None),
        n=len(places),
        patients=column.count_patients(places),
        missing=int(sum(counts[kind] for kind in cell.within if kind.missing)),
        unclear=int(sum(counts[kind] for kind in cell.within if kind.missing is Missing.UNCLEAR)),
        judged=_judged(cell, counts),
        too_few="group" in by and cell.has_too_few(cell.members),
        **missingness(cell, counts),
    )


def _judged(cell: MetricSlice, counts: Mapping[ObservationKind, float]) -> dict[str, int]:
    """Count, for each of the judge's tasks, the cases in which a wrong ruling would matter.

    An unclear case is among them, so a figure that leaves it out cannot pass until it is reviewed.
    """
    found = Counter[str]()
    for kind in cell.eligible if cell.column.has_rulings else ():
        if kind.missing in (None, Missing.UNCLASSIFIED, Missing.UNCLEAR):
            found.update(dict.fromkeys(kind.judged, int(counts[kind])))
    return dict(found)


def _estimated(cell: MetricSlice, figure: MetricValue, seed: int) -> MetricValue:
    if not figure.n or figure.too_few:
        return figure
    metric, sample = cell.metric, cell.sample(seed)
    found = interval_of(metric, sample)
    counted = sample.where(**metric.counted).values
    hits, misses = (int((counted == outcome).sum()) for outcome in (1, 0))
    # An average of equal parts, for one, comes to the plain share of hits.
    averaged = metric.is_mean or metric.averages is not None or bool(metric.counted)
    is_share = metric.unit == "rate" and averaged and hits + misses == figure.n
    k = hits if is_share and math.isclose((found.value or 0) * figure.n, hits) else None
    return replace(figure, value=found.value, low=found.low, high=found.high, k=k, p=found.p)
