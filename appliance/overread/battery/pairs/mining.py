"""Finds pairs that look alike to a medical encoder, unlike to a general one, and differ in label.

Pairs are scored a block at a time, and only the best few are held.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from overread.core.cohort import Item
from overread.core.pair import Pair
from overread.core.plan import Mining

VERSION = 1

BLOCK = 1_000_000
"""The most pairs that are scored at once, and that a threshold by rank is taken from."""

SHORTLIST = 20_000

Vectors: TypeAlias = Mapping[str, NDArray[np.floating]]
"""By the digest of the image."""

Numbers: TypeAlias = NDArray[np.floating]
Places: TypeAlias = NDArray[np.intp]


class _Scored(NamedTuple):
    """Pairs of places in the list of items, the earlier first."""

    first: Places
    second: Places
    medical: Numbers
    general: Numbers

    def at(self, keep: Places | NDArray[np.bool_] | slice) -> "_Scored":
        return _Scored(self.first[keep], self.second[keep], self.medical[keep], self.general[keep])


def mine(
    items: Sequence[Item], medical: Vectors, general: Vectors, settings: Mining, most: int
) -> list[Pair]:
    """Up to `most` confusing pairs, then as many easy ones. A patient is in each list once."""
    pool = _Pool.of(items, medical, general)
    alike, unlike = pool.thresholds(settings)
    confusing = pool.take(
        most,
        lambda found: (found.medical >= alike) & (found.general <= unlike),
        lambda found: found.general - found.medical,
        easy=False,
    )
    return confusing + pool.easy(len(confusing), alike)


def mine_look_alikes(
    items: Sequence[Item], vectors: Vectors, settings: Mining, most: int
) -> list[Pair]:
    """Mine with one encoder, the most alike first. No pair is both alike and unlike to it."""
    pool = _Pool.of(items, vectors, vectors)
    alike, _ = pool.thresholds(settings)
    confusing = pool.take(
        most, lambda found: found.medical >= alike, lambda found: -found.medical, easy=False
    )
    found = confusing + pool.easy(len(confusing), alike)
    return [replace(pair, general=pair.medical) for pair in found]  # equal to the last bit


def contrasts(items: Sequence[Item]) -> list[tuple[list[int], list[int]]]:
    """For each two-option question with both answers, the places of the items with each."""
    sides: dict[object, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for place, item in enumerate(items):
        if len(item.options) == 2:
            sides[item.question, item.texts][item.gold == item.options[0]].append(place)
    return [both for both in sides.values() if all(both)]


@dataclass(frozen=True, slots=True)
class _Pool:
    items: Sequence[Item]
    patients: Places
    rows: Places
    """Each item's row in the matrices of unit vectors."""
    medical: Numbers
    general: Numbers

    @classmethod
    def of(cls, items: Sequence[Item], medical: Vectors, general: Vectors) -> "_Pool":
        usable = [
            digest
            for digest in sorted(medical.keys() & general.keys())
            if all(0 < np.linalg.norm(each[digest]) < math.inf for each in (medical, general))
        ]
        rows = {digest: row for row, digest in enumerate(usable)}
        kept = sorted((i for i in items if i.image.digest in rows), key=lambda i: i.image.digest)
        return cls(
            kept,
            np.unique([item.patient for item in kept], return_inverse=True)[1],
            np.array([rows[item.image.digest] for item in kept], dtype=np.intp),
            *(_unit([vectors[digest] for digest in usable]) for vectors in (medical, general)),
        )

    def thresholds(self, settings: Mining) -> tuple[float, float]:
        """By rank unless given: cosines within one hospital's films are all high."""
        alike, unlike = settings.medical, settings.general
        if alike is not None and unlike is not None:
            return alike, unlike
        every = sum(len(one) * len(other) for one, other in contrasts(self.items))
        random = np.random.default_rng(0)
        seen = [
            block.at(random.random(len(block.first)) < BLOCK / every)
            for block in self._eligible(np.ones(len(self.items), dtype=bool))
        ]
        if not sum(len(block.first) for block in seen):
            return math.inf, -math.inf
        found = _joined(seen)
        return (
            float(np.quantile(found.medical, 0.8)) if alike is None else alike,
            float(np.quantile(found.general, 0.5)) if unlike is None else unlike,
        )

    def take(
        self,
        most: int,
        qualifies: Callable[[_Scored], NDArray[np.bool_]],
        rank: Callable[[_Scored], Numbers],
        *,
        easy: bool,
    ) -> list[Pair]:
        """Greedily, the lowest rank first. A spent shortlist is made anew from those left."""
        pairs: list[Pair] = []
        free = np.ones(len(self.items), dtype=bool)
        while len(pairs) < most:
            best = None
            for block in self._eligible(free.copy()):
                block = block.at(qualifies(block))
                best = _shortlist(block if best is None else _joined([best, block]), rank)
            if best is None:
                break
            for first, second, medical, general in zip(*(c.tolist() for c in best), strict=True):
                if free[first] and free[second] and len(pairs) < most:
                    pairs.append(
                        Pair(self.items[first], self.items[second], easy, medical, general)
                    )
                    free &= ~np.isin(self.patients, self.patients[[first, second]])
            if len(best.first) < SHORTLIST:
                break
        return pairs

    def easy(self, most: int, alike: float) -> list[Pair]:
        """Return the least alike pairs, for the control."""
        return self.take(
            most, lambda found: found.medical < alike, lambda found: found.medical, easy=True
        )

    def _eligible(self, free: NDArray[np.bool_]) -> Iterator[_Scored]:
        """Pairs of different patients, with one question and different answers."""
        for sides in contrasts(self.items):
            one, other = (places[free[places]] for places in map(np.array, sides))
            side = math.isqrt(BLOCK)
            for rows in np.split(one, range(side, len(one), side)):
                for columns in np.split(other, range(side, len(other), side)):
                    block = _Scored(
                        np.minimum.outer(rows, columns).ravel(),
                        np.maximum.outer(rows, columns).ravel(),
                        *(
                            (vectors[self.rows[rows]] @ vectors[self.rows[columns]].T).ravel()
                            for vectors in (self.medical, self.general)
                        ),
                    )
                    yield block.at(self.patients[block.first] != self.patients[block.second])


def _unit(vectors: Sequence[Numbers]) -> Numbers:
    matrix = np.array(vectors, ndmin=2)
    matrix /= np.linalg.norm(matrix, axis=1, keepdims=True)
    return matrix


def _joined(blocks: Sequence[_Scored]) -> _Scored:
    return _Scored(*map(np.concatenate, zip(*blocks, strict=True)))


def _shortlist(found: _Scored, rank: Callable[[_Scored], Numbers]) -> _Scored:
    """The best, in order. Ties go by the images' order."""
    if len(found.first) > SHORTLIST:
        found = found.at(rank(found) <= np.partition(rank(found), SHORTLIST)[SHORTLIST])
    return found.at(np.lexsort((found.second, found.first, rank(found)))[:SHORTLIST])
