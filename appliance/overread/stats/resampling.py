"""Estimates with 95% intervals, in which the patient is the sampling unit."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from overread.core.definitions import Unit
from overread.core.observation import Observation
from overread.stats import intervals
from overread.stats.intervals import Interval, Values, Z, wilson

DRAWS = 2000

Weightings: TypeAlias = NDArray[np.float32]


RANGES: Mapping[Unit, tuple[float, float]] = {
    "rate": (0, 1),
    "difference": (-1, 1),
    "score": (0, 1),
    "shift": (-1, 1),
    "bits": (0, 5),
    "grade": (1, 10),
    "count": (0, 20),
    "per_100": (0, 1000),
}
ONE_ERROR: Mapping[Unit, int] = {"count": 1, "per_100": 100}
"""What one error adds to a value, in each unit that counts errors."""
ASSURED_ERRORS = 5
"""An interval always allows for unmet drafts with so many errors, however few were seen."""

_CELLS = 250_000
"""The most weights to expand over observations at once, so that they fit the CPU's cache."""

_WHOLE = 2**24
"""Up to here float32 holds every whole number, so their sums are exact in any order."""


class Estimate(NamedTuple):
    value: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None

    @classmethod
    def of(cls, found: Interval | None) -> "Estimate":
        if found is None or not math.isfinite(value := float(found.value)):
            return cls()
        return cls(value, min(float(found.low), value), max(float(found.high), value))


@dataclass(frozen=True, slots=True)
class ClusteredSample:
    """Observations under many weightings of their patients at once.

    Every method gives one value for each weighting, so a statistic is written once, as plain
    arithmetic. The first weighting gives the estimate, and a new sample has no other.
    """

    values: Values
    clusters: NDArray[np.intp]
    tags: Mapping[str, NDArray[np.str_]]
    weights: Weightings
    seed: int

    @classmethod
    def of(
        cls,
        observations: Sequence[Observation],
        seed: int,
        draws: Sequence[Sequence[int]] | None = None,
    ) -> "ClusteredSample":
        """Build a sample from observations that all have a value.

        `draws` gives the resamples for `bootstrap`, as patients' positions in order of appearance,
        in place of seeded ones.
        """
        names = {name for seen in observations for name in seen.by}
        return cls.of_columns(
            np.array([seen.value for seen in observations], dtype=np.float64),
            clusters_of([[each.patient for each in seen.subjects] for seen in observations]),
            {name: np.array([seen.by.get(name, "") for seen in observations]) for name in names},
            seed,
            draws,
        )

    @classmethod
    def of_columns(
        cls,
        values: Values,
        clusters: NDArray[np.intp],
        tags: Mapping[str, NDArray[np.str_]],
        seed: int,
        draws: Sequence[Sequence[int]] | None = None,
    ) -> "ClusteredSample":
        patients = int(clusters.max(initial=0)) + 1
        return cls(values, clusters, tags, _weights(patients, () if draws is None else draws), seed)

    @property
    def patients(self) -> int:
        return int(np.count_nonzero(np.bincount(self.clusters)))

    def where(self, **tags: str) -> "ClusteredSample":
        keep = np.ones(len(self.values), dtype=bool)
        for name, level in tags.items():
            keep &= self.tags.get(name, "") == level
        return self.only(keep)

    def only(self, keep: NDArray[np.bool_]) -> "ClusteredSample":
        kept = {name: levels[keep] for name, levels in self.tags.items()}
        return replace(self, values=self.values[keep], clusters=self.clusters[keep], tags=kept)

    def levels(self, tag: str) -> list[str]:
        return sorted(set(self.tags[tag].tolist())) if tag in self.tags else []

    def count(self) -> Values:
        return self._weigh(np.ones(len(self.values)))

    def total(self) -> Values:
        return self._weigh(self.values)

    def mean(self) -> Values:
        return self.total() / self.count()

    def share(self, **tags: str) -> Values:
        return self.where(**tags).count() / self.count()

    def auroc(self, tag: str) -> Values:
        """Return how often a value tagged `yes` exceeds one tagged `no`. Ties count half."""
        hits, misses = self.where(**{tag: "yes"}), self.where(**{tag: "no"})
        order = np.argsort(misses.values)
        below = np.searchsorted(misses.values[order], hits.values, "left")
        up_to = np.searchsorted(misses.values[order], hits.values, "right")
        # Only the misses between one hit's value and the next need summing, not each in turn.
        cuts, places = np.unique([0, *below, *up_to], return_inverse=True)
        starts, ranked = cuts[cuts < len(order)], misses.clusters[order]
        wins, rows = [], max(_CELLS // max(len(self.values), 1), 1)
        for weights in np.split(self.weights, range(rows, len(self.weights), rows)):
            passed = np.zeros((len(weights), len(starts) + 1))
            if len(starts):
                runs = np.add.reduceat(weights.take(ranked, axis=1), starts, axis=1)
                np.cumsum(runs, axis=1, dtype=np.float64, out=passed[:, 1:])
            own = weights.take(hits.clusters, axis=1).astype(np.float64)
            sides = (passed.take(side, axis=1) for side in np.split(places[1:], 2))
            wins.append(sum(np.einsum("dn,dn->d", side, own) for side in sides) / 2)
        return np.concatenate(wins) / (hits.count() * misses.count())

    def by_patient(self) -> Values:
        """Return the sum of each patient's values."""
        return self.summed(self.values)

    def summed(self, values: Values) -> Values:
        """Sum one number for each observation by patient."""
        sums = np.bincount(self.clusters, values, minlength=self.weights.shape[1])
        return sums.astype(np.float64, copy=False)

    def _weigh(self, values: Values) -> Values:
        sums = self.summed(values)
        if np.abs(sums).max() * len(sums) < _WHOLE and (sums == np.rint(sums)).all():
            return (self.weights @ sums.astype(np.float32)).astype(np.float64)
        return cast(Values, np.einsum("dp,p->d", self.weights, sums))


Statistic: TypeAlias = Callable[[ClusteredSample], Values]
Estimator: TypeAlias = Callable[[ClusteredSample], Estimate]


def evaluated(sample: ClusteredSample, statistic: Statistic) -> Values:
    """Return the statistic under each weighting. Where it is undefined, it is not finite."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return statistic(sample)


def value_of(sample: ClusteredSample, statistic: Statistic) -> float | None:
    """Give the statistic with every patient counted once, if it is defined."""
    if not len(sample.values):
        return None
    value = float(evaluated(replace(sample, weights=sample.weights[:1]), statistic)[0])
    return value if math.isfinite(value) else None


def estimate(
    sample: ClusteredSample, statistic: Statistic = ClusteredSample.mean, unit: Unit = "rate"
) -> Estimate:
    """Estimate a statistic with its interval.

    A mean gets the interval of a rate or a paired difference. Any other statistic gets a
    conservatively widened bootstrap interval.
    """
    if not len(sample.values):
        return Estimate()
    if statistic is not ClusteredSample.mean:
        return _widened_bootstrap(sample, statistic, unit)
    found = Estimate.of(mean_interval(sample, unit))
    return found._replace(value=float(sample.values.sum() / len(sample.values)))


def mean_interval(
    sample: ClusteredSample, unit: Unit = "rate", weights: Values | None = None, z: float = Z
) -> Interval:
    """Return the mean with its interval. Values that may be negative are changes."""
    least, most = scale_of(unit, sample.values)
    if least < 0:
        gained, lost = (_share(sample, way * sample.values, weights, z) for way in (1, -1))
        return intervals.change(gained, lost)
    scaled = (sample.values - least) / (most - least)
    return _share(sample, scaled, weights, z).scaled(most - least, least)


def scale_of(unit: Unit, values: Values) -> tuple[float, float]:
    """Return the least and the greatest value that an interval allows for in a case not met.

    For a count of errors, that is one more than twice the most that were seen, and at least
    `ASSURED_ERRORS`. With the unit's own ceiling, 0 errors in 100 drafts would decide no limit.
    """
    least, most = RANGES[unit]
    if one := ONE_ERROR.get(unit):
        most = min(most, max(2 * float(values.max(initial=0)) + one, ASSURED_ERRORS * one))
    return least, most


def bootstrap(sample: ClusteredSample, statistic: Statistic = ClusteredSample.mean) -> Estimate:
    """Give the plain percentile interval over whole patients. It is too narrow to decide on."""
    if (value := value_of(sample, statistic)) is None:
        return Estimate()
    return _percentiles(value, _resampled(sample, statistic))


def _by_count_alone(value: float, patients: float, unit: Unit) -> tuple[float, float]:
    """Give bounds that allow for the share of patients who may be unlike any that were seen."""
    unseen, (least, most) = wilson(0, patients)[1], RANGES[unit]
    return value - unseen * (value - least), value + unseen * (most - value)


def newcombe_difference(first: Estimate, second: Estimate) -> Estimate:
    """Return the difference between figures about different patients, by Newcombe's method."""
    if None in (parts := (*first[:3], *second[:3])):
        return Estimate()
    a, a_low, a_high, b, b_low, b_high = cast(tuple[float, ...], parts)
    down, up = math.hypot(a - a_low, b_high - b), math.hypot(a_high - a, b - b_low)
    return Estimate(a - b, a - b - down, a - b + up)


def clusters_of(observations: Sequence[Sequence[str]]) -> NDArray[np.intp]:
    """Return each observation's cluster, given its patients.

    Patients who share an observation, as in a pair, form one cluster.

    Clusters are numbered by first appearance, which unlike a pseudonym is the same at any site.
    """
    joined: dict[str, str] = {}

    def root(patient: str) -> str:
        while patient in joined:
            patient = joined[patient]
        return patient

    for first, *others in observations:
        for other in others:
            if (theirs := root(other)) != (ours := root(first)):
                joined[theirs] = ours
    numbers: dict[str, int] = {}
    roots = (root(patients[0]) for patients in observations)
    return np.array([numbers.setdefault(each, len(numbers)) for each in roots], dtype=np.intp)


def _share(sample: ClusteredSample, values: Values, weights: Values | None, z: float) -> Interval:
    values = np.clip(values, 0, 1)
    # Unequal weights are scaled to Kish's effective number of cases.
    each = np.ones(len(values)) if weights is None else weights * weights.sum() / (weights**2).sum()
    squares = np.asarray((each * values**2).sum())
    return intervals.rate(sample.summed(each * values), sample.summed(each), squares, z)


def _widened_bootstrap(sample: ClusteredSample, statistic: Statistic, unit: Unit) -> Estimate:
    """Return the bootstrap interval, widened for patients unlike any in the sample."""
    if (value := value_of(sample, statistic)) is None:
        return Estimate()
    figures, (least, most) = _resampled(sample, statistic), RANGES[unit]
    if np.mean(~np.isfinite(figures)) > 0.025:  # it depends on a handful of patients
        return Estimate(value, min(least, value), max(most, value))
    cases = np.bincount(sample.clusters)
    low, high = _by_count_alone(value, float(cases.sum() ** 2 / (cases**2).sum()), unit)
    _, lower, upper, _ = _percentiles(value, figures)
    down = math.hypot(value - low, value - cast(float, lower))
    up = math.hypot(high - value, cast(float, upper) - value)
    return Estimate(value, min(max(value - down, least), value), max(min(value + up, most), value))


def _resampled(sample: ClusteredSample, statistic: Statistic) -> Values:
    if len(sample.weights) == 1:
        sample = replace(sample, weights=_resamples(sample.weights.shape[1], sample.seed))
    return evaluated(sample, statistic)[1:]


def _percentiles(value: float, figures: Values) -> Estimate:
    defined = figures[np.isfinite(figures)]
    low, high = np.percentile(defined, [2.5, 97.5]) if defined.size else (value, value)
    return Estimate(value, min(float(low), value), max(float(high), value))


def _resamples(patients: int, seed: int) -> Weightings:
    cached = _cached_small_resamples if patients <= 256 else _cached_large_resamples
    return cached(patients, seed)


def _draw_resamples(patients: int, seed: int) -> Weightings:
    random = np.random.default_rng(seed)
    return _weights(patients, random.integers(patients, size=(DRAWS, patients), dtype=np.int32))


_cached_small_resamples = lru_cache(maxsize=32)(_draw_resamples)
_cached_large_resamples = lru_cache(maxsize=2)(_draw_resamples)


def _weights(patients: int, draws: Sequence[Sequence[int]] | NDArray[np.integer]) -> Weightings:
    """Return each patient's weight: 1 in row 0, then the times that each resample drew them."""
    weights = np.ones((len(draws) + 1, patients), dtype=np.float32)
    for row, drawn in enumerate(draws, start=1):
        weights[row] = np.bincount(drawn, minlength=patients)
    return weights
