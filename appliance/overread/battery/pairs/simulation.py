"""How many confusing pairs a cohort's labels allow, and how many mining is likely to find."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from overread.battery.pairs import mining
from overread.core.cohort import Item
from overread.core.pair import Pair
from overread.core.plan import Mining

_DRAWS = ((0.3, 0.1), (0.4, 0.2), (0.45, 0.3), (0.5, 0.35), (0.5, 0.4), (0.55, 0.45), (0.65, 0.6))
"""For each draw, the share of variance that the two encoders have in common, and how much the
images differ in oddness. The middle ones were fitted to SmolVLM and DINOv2 on chest films."""

_DIMENSIONS = 8

_MOST_OF_AN_ANSWER = 150, 300
"""A draw takes at most so many images with a question's rarer answer, and with its commoner."""


class Simulated(NamedTuple):
    """The fewest, the median and the most pairs among the draws, and the median draw's own."""

    low: int
    median: int
    high: int
    pairs: Sequence[Pair]


def most_possible(items: Sequence[Item]) -> int:
    """Return a count that no mining can exceed.

    A patient is in one pair at most, and each pair has one with its question's rarer answer.
    """
    rarer, everyone = set[str](), set[str]()
    for sides in mining.contrasts(items):
        one, other = ({items[place].patient for place in side} for side in sides)
        if len(one | other) > 1:
            rarer |= min(one, other, key=len)
            everyone |= one | other
    return min(len(rarer), len(everyone) // 2)


def simulate(items: Sequence[Item], most: int, *, neutral: bool) -> Simulated:
    """Mine the real labels by rank, with made-up embeddings. A large cohort is sampled."""
    part = [
        items[place]
        for sides in mining.contrasts(items)
        for side, limit in zip(sorted(sides, key=len), _MOST_OF_AN_ANSWER, strict=True)
        for place in side[:limit]
    ]
    possible = most_possible(items)
    scale = possible / max(most_possible(part), 1)
    draws = sorted((_draw(part, most, n, neutral) for n in range(len(_DRAWS))), key=len)
    middle = draws[len(draws) // 2]
    low, median, high = (
        min(round(len(each) * scale), most, possible) for each in (draws[0], middle, draws[-1])
    )
    return Simulated(low, median, high, middle)


def _draw(items: Sequence[Item], most: int, number: int, neutral: bool) -> list[Pair]:
    images = sorted({item.image.digest for item in items})
    random, (agreement, spread) = np.random.default_rng(number), _DRAWS[number]
    shared, *own = random.normal(size=(3, len(images), _DIMENSIONS))
    oddness = random.lognormal(0, spread, (len(images), 1))
    mixed = (oddness * (agreement**0.5 * shared + (1 - agreement) ** 0.5 * each) for each in own)
    # One hospital's films all point nearly the same way.
    medical, general = (
        dict(zip(images, np.insert(each, 0, 10, axis=1), strict=True)) for each in mixed
    )
    if neutral:
        found = mining.mine_look_alikes(items, general, Mining(), most)
    else:
        found = mining.mine(items, medical, general, Mining(), most)
    return [pair for pair in found if not pair.easy]
