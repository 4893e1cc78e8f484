"""Tests of whether a difference could be chance."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from overread.stats.intervals import Values
from overread.stats.resampling import DRAWS, ClusteredSample, Estimate, estimate

MOST_ENUMERATED = 20_000


def paired_difference(differences: ClusteredSample) -> Estimate:
    """Return the mean of the paired differences, with its p-value against zero."""
    found = estimate(differences, unit="difference")
    if found.value is None:
        return found
    values = differences.values
    if differences.patients == len(values) and np.isin(values, (-1, 0, 1)).all():
        return found._replace(p=mcnemar(int((values > 0).sum()), int((values < 0).sum())))
    return found._replace(p=sign_flip(differences.by_patient(), differences.seed))


def mcnemar(one_way: int, other_way: int) -> float:
    """Return the two-sided p-value of McNemar's exact test, from the discordant pairs."""
    discordant = one_way + other_way
    tail = sum(math.comb(discordant, k) for k in range(min(one_way, other_way) + 1))
    return min(1.0, float(2 * tail / 2**discordant))


def fisher_p(events: int, cases: int, other_events: int, other_cases: int) -> float:
    """Return the one-sided p-value of Fisher's exact test: the chance of so many events or more."""
    total = events + other_events
    least = max(total - other_cases, 0)
    k = np.arange(least, min(total, cases), dtype=np.float64)
    # Each hypergeometric probability is this many times the one before it.
    ratios = (cases - k) * (total - k) / ((k + 1) * (other_cases - total + k + 1))
    logs = np.concatenate([[0], np.log(ratios).cumsum()])
    chances = np.exp(logs - logs.max())
    return min(float(chances[events - least :].sum() / chances.sum()), 1.0)


def sign_flip(sums: Values, seed: int) -> float:
    """Return the p-value of a sign-flip permutation test on each patient's summed differences.

    The statistic is the absolute total.
    """
    sums = sums[sums != 0]
    if exact := 2 ** len(sums) <= MOST_ENUMERATED:
        flipped = np.arange(2 ** len(sums))[:, None] >> np.arange(len(sums)) & 1
    else:
        flipped = np.random.default_rng(seed).integers(2, size=(DRAWS, len(sums)), dtype=np.int8)
    totals = np.einsum("dp,p->d", 1 - 2 * flipped, sums)
    return share_as_extreme(np.abs(totals), abs(float(sums.sum())), exact=exact)


def relabellings(labels: NDArray[np.int16], seed: int) -> tuple[NDArray[np.int16], bool]:
    """Return permutations of the labels, and whether they are all the distinct ones."""
    sizes = np.bincount(labels).tolist()
    ways = math.factorial(len(labels)) // math.prod(map(math.factorial, sizes))
    if ways <= MOST_ENUMERATED:
        return _all_permutations(tuple(sizes)), True
    # Shuffling is costly, so a longer shuffle is cached and its extra positions are dropped.
    shuffles = _shuffles(1 << (len(labels) - 1).bit_length(), seed).ravel()
    return labels.take(shuffles.compress(shuffles < len(labels))).reshape(DRAWS, -1), False


@lru_cache(maxsize=4)
def _shuffles(places: int, seed: int) -> NDArray[np.unsignedinteger]:
    rows = np.tile(np.arange(places, dtype=np.min_scalar_type(places)), (DRAWS, 1))
    return np.random.default_rng(seed).permuted(rows, axis=1, out=rows)


@lru_cache(maxsize=32)
def _all_permutations(sizes: tuple[int, ...]) -> NDArray[np.int16]:
    orderings = [sum(partition, ()) for partition in _partitions(tuple(range(sum(sizes))), sizes)]
    labels = np.repeat(np.arange(len(sizes), dtype=np.int16), sizes)
    return labels[np.argsort(orderings, axis=1)]


def _partitions(places: tuple[int, ...], sizes: Sequence[int]) -> Iterator[list[tuple[int, ...]]]:
    if not sizes:
        yield []
        return
    for chosen in combinations(places, sizes[0]):
        rest = tuple(place for place in places if place not in chosen)
        yield from ([chosen, *others] for others in _partitions(rest, sizes[1:]))


def share_as_extreme(statistics: Values, observed: float, *, exact: bool) -> float:
    hits = int((statistics >= observed - 1e-12).sum())
    return hits / len(statistics) if exact else (hits + 1) / (len(statistics) + 1)


def holm(p_values: Sequence[float]) -> list[float]:
    adjusted, so_far = list(p_values), 0.0
    for rank, place in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        so_far = max(so_far, (len(p_values) - rank) * p_values[place])
        adjusted[place] = min(so_far, 1.0)
    return adjusted
