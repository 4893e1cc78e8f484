"""Counts pairs of a label and a verdict by group, and resamples whole groups."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from overread.stats.intervals import Values

Pair: TypeAlias = tuple[str, str]
Statistic: TypeAlias = Callable[[Mapping[Pair, Values]], Values]
"""A figure, such as kappa, from the count of each pair under many weightings at once."""

DRAWS = 2000


def value_of(statistic: Statistic, pairs: Sequence[Pair]) -> float | None:
    """Return a statistic of the pairs, or None if it is undefined."""
    if not pairs:
        return None
    [value] = statistic({cell: np.array([pairs.count(cell)], float) for cell in sorted(set(pairs))})
    return float(value) if np.isfinite(value) else None


def resampled(statistic: Statistic, pairs: Sequence[Pair], groups: Sequence[str]) -> Values:
    """Return a statistic in each of many resamples of whole groups.

    Equal groups give equal resamples, so two judges' values can be subtracted draw by draw. Fewer
    than two groups give no values.
    """
    places = {group: n for n, group in enumerate(sorted(set(groups)))}
    if len(places) < 2:
        return np.empty(0)
    cells = {cell: n for n, cell in enumerate(sorted(set(pairs)))}
    counts = np.zeros((len(places), len(cells)))
    for group, pair in zip(groups, pairs, strict=True):
        counts[places[group], cells[pair]] += 1
    random = np.random.default_rng(0)
    draws = (random.integers(len(places), size=len(places)) for _ in range(DRAWS))
    tables = np.array([np.bincount(drawn, minlength=len(places)) @ counts for drawn in draws])
    return statistic(dict(zip(cells, tables.T, strict=True)))


def percentile_interval(values: Values) -> list[float] | None:
    """Return the central 95% of the values that are defined, or None if those never vary."""
    defined = values[np.isfinite(values)]
    if not defined.size or np.ptp(defined) < 1e-12:
        return None
    return [float(end) for end in np.percentile(defined, [2.5, 97.5])]
