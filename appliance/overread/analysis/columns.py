"""Observations as columns of numbers, so that a million of them fit in a few megabytes."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from overread.core.observation import Missing
from overread.core.trial import ObservationRow
from overread.stats.intervals import Values
from overread.stats.resampling import ClusteredSample, clusters_of

RowIndices: TypeAlias = NDArray[np.intp]


class ObservationKind(NamedTuple):
    """What many observations have in common."""

    tags: tuple[tuple[str, str], ...]
    missing: Missing | None
    judged: tuple[str, ...]


@dataclass
class ObservationColumn:
    """One measure's observations, in order. Each has a value, a kind and a set of patients."""

    kinds: dict[ObservationKind, int] = field(default_factory=dict)
    patients: Sequence[tuple[str, ...]] = ()
    """The sets of patients, which all of a probe's columns share."""
    _values: "array[float]" = field(default_factory=lambda: array("d"))
    _kinds: "array[int]" = field(default_factory=lambda: array("i"))
    _about: "array[int]" = field(default_factory=lambda: array("i"))

    def places(self, kinds: Iterable[ObservationKind]) -> RowIndices:
        """Those of the observations of these kinds."""
        chosen = np.zeros(len(self.kinds), dtype=bool)
        chosen[[self.kinds[kind] for kind in kinds]] = True
        return np.flatnonzero(chosen[np.asarray(self._kinds)])

    def counts(self, weights: Values | None = None) -> dict[ObservationKind, float]:
        """Return the observations of each kind, or their total weight."""
        found = np.bincount(np.asarray(self._kinds), weights, minlength=len(self.kinds))
        return dict(zip(self.kinds, found.tolist(), strict=True))

    def values(self, places: RowIndices) -> Values:
        return np.asarray(self._values)[places]

    def count_patients(self, places: RowIndices) -> int:
        sets = np.flatnonzero(np.bincount(np.asarray(self._about)[places])).tolist()
        return len({p for n in sets for p in self.patients[n]}) if self._shared else len(sets)

    def sample(self, places: RowIndices, seed: int) -> ClusteredSample:
        """What `ClusteredSample.of` would make of these observations."""
        sets, clusters = _by_appearance(np.asarray(self._about)[places])
        if self._shared:
            clusters = clusters_of([self.patients[number] for number in sets])[clusters]
        found, ranks = _by_appearance(np.asarray(self._kinds)[places])
        kinds = list(self.kinds)
        tags = [dict(kinds[number].tags) for number in found]
        levels = {
            name: np.array([each.get(name, "") for each in tags])[ranks]
            for name in {name for each in tags for name in each}
        }
        return ClusteredSample.of_columns(self.values(places), clusters, levels, seed)

    @cached_property
    def has_rulings(self) -> bool:
        """Whether any of the observations rests on the judge."""
        return any(kind.judged for kind in self.kinds)

    @cached_property
    def _shared(self) -> bool:
        return any(len(each) > 1 for each in self.patients)


def columns_of(observation_rows: Iterable[ObservationRow]) -> Mapping[str, ObservationColumn]:
    """By measure. One that was never seen has an empty column."""
    columns: dict[str, ObservationColumn] = defaultdict(ObservationColumn)
    sets: dict[tuple[str, ...], int] = {}
    for measure, patients, value, by, judged in observation_rows:
        missing = value if isinstance(value, Missing) else None
        column, kind = columns[measure], (tuple(by.items()), missing, tuple(judged))
        if (number := column.kinds.get(kind)) is None:  # type: ignore[call-overload]
            number = column.kinds[ObservationKind(*kind)] = len(column.kinds)
        column._values.append(0.0 if isinstance(value, Missing) else value)
        column._kinds.append(number)
        column._about.append(sets.setdefault(patients, len(sets)))
    listed = list(sets)
    for column in columns.values():
        column.patients = listed
    return columns


def _by_appearance(numbers: NDArray[np.integer]) -> tuple[NDArray[np.integer], RowIndices]:
    """The different numbers, in order of first appearance, and each one's place among those."""
    found, first, places = np.unique(numbers, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return found[order], np.argsort(order)[places]
