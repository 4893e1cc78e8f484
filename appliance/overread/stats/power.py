"""How many patients it takes to show a rate, and how many a cohort is worth."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from statistics import NormalDist

from overread.stats.intervals import Z

POWER = NormalDist().inv_cdf(0.8)
"""The normal quantile for a power of 80%."""


def patients_needed(limit: float) -> tuple[int, int]:
    """Count the patients who show a rate above a limit, if it is perfect and if halfway to that.

    Each has one case, so the interval is Wilson's. The second count has 80% power.
    """
    true = (limit + 1) / 2
    spread = Z * math.sqrt(limit * (1 - limit)) + POWER * math.sqrt(true * (1 - true))
    return math.ceil(Z**2 * limit / (1 - limit)), math.ceil((spread / (true - limit)) ** 2)


def effective_patients(patients: Sequence[Hashable]) -> float:
    """Return Kish's effective sample size, which is that of a rate with no error."""
    return len(patients) ** 2 / sum(cases**2 for cases in Counter(patients).values())
