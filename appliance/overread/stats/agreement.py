"""Cohen's kappa: the agreement of two raters beyond chance."""

import operator
from collections import defaultdict
from collections.abc import Callable, Mapping

import numpy as np

from overread.stats.intervals import Values


def kappa(
    counts: Mapping[tuple[str, str], Values], apart: Callable[[str, str], float] = operator.ne
) -> Values:
    """Return kappa from the count of each pair of answers, under many weightings at once.

    `apart` weighs a disagreement. Where only one answer occurs, the result is not finite.
    """
    first: dict[str, Values] = defaultdict(lambda: np.zeros(1))
    second: dict[str, Values] = defaultdict(lambda: np.zeros(1))
    for (a, b), count in counts.items():
        first[a], second[b] = first[a] + count, second[b] + count
    seen = sum(apart(a, b) * count for (a, b), count in counts.items()) * sum(counts.values())
    by_chance = sum(apart(a, b) * first[a] * second[b] for a in first for b in second)
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.atleast_1d(np.divide(by_chance - seen, by_chance))
