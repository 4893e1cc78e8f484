"""Estimates with 95% intervals. The patient is the unit."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from overread.core.observation import Observation

Z = 1.959963984540054
DRAWS = 2000

Values: TypeAlias = NDArray[np.float64]


class Estimate(NamedTuple):
    value: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True, slots=True)
class Sample:
    """Observations under many weightings of their patients at once.

    Every method gives one value for each weighting, so a statistic is written once, as plain
    arithmetic, and serves for the estimate and for every bootstrap draw.
    """

    values: Values
    clusters: NDArray[np.intp]
    tags: Mapping[str, NDArray[np.str_]]
    weights: NDArray[np.float32]

    def where(self, **tags: str) -> "Sample":
        keep = np.ones(len(self.values), dtype=bool)
        for name, level in tags.items():
            keep &= self.tags[name] == level
        kept = {name: levels[keep] for name, levels in self.tags.items()}
        return Sample(self.values[keep], self.clusters[keep], kept, self.weights)

    def levels(self, tag: str) -> list[str]:
        return sorted(set(self.tags[tag].tolist()))

    def count(self) -> Values:
        return self._weigh(np.ones(len(self.values)))

    def total(self) -> Values:
        return self._weigh(self.values)

    def mean(self) -> Values:
        return self.total() / self.count()

    def share(self, **tags: str) -> Values:
        return self.where(**tags).count() / self.count()

    def _weigh(self, values: Values) -> Values:
        sums = np.bincount(self.clusters, values, minlength=self.weights.shape[1])
        return cast(Values, np.einsum("dp,p->d", self.weights, sums.astype(np.float64)))


Statistic: TypeAlias = Callable[[Sample], Values]


def wilson(share: float, n: int) -> tuple[float, float]:
    """The Wilson score interval, without continuity correction."""
    centre = (share + Z**2 / (2 * n)) / (1 + Z**2 / n)
    half = Z * math.sqrt(share * (1 - share) / n + Z**2 / (4 * n**2)) / (1 + Z**2 / n)
    return 0.0 if share == 0 else centre - half, 1.0 if share == 1 else centre + half


def estimate(
    observations: Sequence[Observation],
    statistic: Statistic = Sample.mean,
    *,
    seed: int,
    is_rate: bool = True,
    draws: Sequence[Sequence[int]] | None = None,
) -> Estimate:
    """A statistic over observations that all have a value.

    A plain rate with one observation for each patient gets Wilson's interval. Anything else gets
    the percentile bootstrap over whole patients; `draws` gives its resamples, as patients'
    positions in order of appearance, in place of seeded ones.
    """
    if not observations:
        return Estimate()
    clusters = _clusters(observations)
    patients = int(clusters.max()) + 1
    names = {name for seen in observations for name in seen.by}
    sample = Sample(
        np.array([seen.value for seen in observations], dtype=np.float64),
        clusters,
        {name: np.array([seen.by.get(name, "") for seen in observations]) for name in names},
        _resamples(patients, seed) if draws is None else _weights(patients, draws),
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        figures = statistic(sample)
    value, resampled = float(figures[0]), figures[1:][np.isfinite(figures[1:])]
    if not math.isfinite(value):
        return Estimate()
    if is_rate and statistic is Sample.mean and patients == len(observations):
        return Estimate(value, *wilson(value, patients))
    low, high = np.percentile(resampled, [2.5, 97.5]) if resampled.size else (value, value)
    if math.isclose(low, high, abs_tol=1e-12):
        # At 0% or 100%, or when all patients happen to agree, every draw gives the same figure.
        # A width of zero would claim certainty.
        if is_rate:
            return Estimate(value, *wilson(value, patients))
        if patients == 1:
            return Estimate(value)
    return Estimate(value, float(low), float(high))


def _clusters(observations: Sequence[Observation]) -> NDArray[np.intp]:
    """Number the patients by first appearance, which unlike a pseudonym is the same at any site."""
    numbers: dict[tuple[str, ...], int] = {}
    patients = (tuple(subject.patient for subject in seen.subjects) for seen in observations)
    return np.array([numbers.setdefault(patient, len(numbers)) for patient in patients])


@lru_cache(maxsize=2)
def _resamples(patients: int, seed: int) -> NDArray[np.float32]:
    random = np.random.default_rng(seed)
    return _weights(patients, [random.integers(patients, size=patients) for _ in range(DRAWS)])


def _weights(
    patients: int, draws: Sequence[Sequence[int] | NDArray[np.int64]]
) -> NDArray[np.float32]:
    """How often each patient counts: once in row 0, then as often as each resample drew them."""
    weights = np.ones((len(draws) + 1, patients), dtype=np.float32)
    for row, drawn in enumerate(draws, start=1):
        weights[row] = np.bincount(drawn, minlength=patients)
    return weights
