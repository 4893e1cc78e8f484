"""How far two periods' figures rest on the same patients.

A patient who comes back may be misread in the same way again, so is no new evidence.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from overread.analysis.decisions import Rules
from overread.analysis.metric_values import counts_in
from overread.core.observation import MetricValue, Missing, Observation
from overread.core.plan import Criterion
from overread.core.records import Record
from overread.core.run import Run
from overread.core.trial import ObservationRow

Rows: TypeAlias = Callable[[str, str], Iterable[ObservationRow]]
"""Gives the observations of a run and a probe."""

_Class: TypeAlias = tuple[str | None, ...]


class Shared(Record):
    """The patients whom two runs' figures for one criterion share.

    Attributes:
        correlation: That of the two figures' errors, if each such patient's cases all agreed.
        erased: Some patients of either have been erased, and all of them are taken to be shared.
    """

    patients: int = 0
    correlation: float = 0.0
    erased: bool = False


class Overlap(Record):
    """What two runs share, for each of a baseline's criteria in order. It names no patient."""

    format: Literal[1] = 1
    criteria: tuple[Shared, ...]


@dataclass
class _Patients:
    """The patients of one figure, with their cases in each class that it weighs by itself."""

    expected: int = 0
    cases: dict[_Class, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    @property
    def everyone(self) -> set[str]:
        return set().union(*self.cases.values())


def overlaps(
    criteria: Sequence[Criterion], run: Run, others: Iterable[Run], rows: Rows
) -> dict[str, Overlap]:
    """Return a run's overlap with each of the others, by its id."""
    if not (others := list(others)):
        return {}
    own = _patients_of(criteria, run, rows)
    return {
        other.id: Overlap(criteria=tuple(map(_shared, own, _patients_of(criteria, other, rows))))
        for other in others
    }


def _patients_of(criteria: Sequence[Criterion], run: Run, rows: Rows) -> list[_Patients]:
    rules = Rules(run, run.figures or ())
    figures = [rules.named(criterion) for criterion in criteria]
    found = [_Patients(figure.patients if figure else 0) for figure in figures]
    limited = [(figure, own) for figure, own in zip(figures, found, strict=True) if figure]
    for probe in {rules.definitions.probe_with(figure.id).id for figure, _ in limited}:
        of_probe = [each for each in limited if each[0].id.startswith(f"{probe}.")]
        counters: dict[object, list[Counter[str]]] = {}
        for measure, patients, value, by, _ in rows(run.id, probe):
            if isinstance(value, Missing):
                continue
            if (kind := (measure, *by.items())) not in counters:
                seen = Observation(measure, (), value, by)
                counters[kind] = [
                    own.cases[_class_of(seen, figure, rules)]
                    for figure, own in of_probe
                    if counts_in(seen, rules.definitions.metrics[figure.id], figure.by)
                ]
            for counter in counters[kind]:
                for patient in patients:
                    counter[patient] += 1
    return found


def _class_of(seen: Observation, figure: MetricValue, rules: Rules) -> _Class:
    """A few returning positives can hold most of the error of a figure that weighs its classes."""
    if rules.definitions.metrics[figure.id].is_mean:
        return ()
    tags = ("label", *rules.definitions.probe_with(figure.id).compared_tags())
    return tuple(seen.by.get(tag) for tag in tags)


def _shared(first: _Patients, second: _Patients) -> Shared:
    if not (first.expected and second.expected):
        return Shared()
    ours, theirs = first.everyone, second.everyone
    erased = max(first.expected - len(ours), 0) + max(second.expected - len(theirs), 0)
    classes = first.cases.keys() & second.cases.keys()
    seen = max((_cosine(first.cases[each], second.cases[each]) for each in classes), default=0)
    fewer = min(first.expected, second.expected)
    unseen = min(erased, fewer) / math.sqrt(first.expected * second.expected)
    return Shared(
        patients=min(len(ours & theirs) + erased, fewer),
        correlation=min(seen + unseen, 1),
        erased=bool(erased),
    )


def _cosine(first: Counter[str], second: Counter[str]) -> float:
    both = sum(cases * second[patient] for patient, cases in first.items())
    return both / math.hypot(*first.values()) / math.hypot(*second.values())
