"""How often the intervals cover the truth, and how often a fair model is called unfair.

    python tools/simulate_statistics.py [COHORTS]

Each patient has 1 to 5 images with 3 questions each. A patient's chance of a right answer is drawn
from a beta distribution, so that their answers correlate at 0.3.
"""

import sys
from collections.abc import Iterator

import numpy as np

from overread.core import gaps
from overread.core.cohort import Case, View
from overread.core.observation import Observation
from overread.core.significance import paired
from overread.core.stats import Estimate, Sample, estimate

CORRELATION = 0.3
SPOILT = 0.15
"""The mean share of right answers that the second condition turns wrong."""
MENDED = 0.1

RATES = ((60, 0.7), (60, 0.9), (200, 0.7), (200, 0.95))
DIFFERENCES = ((60, 0.7), (200, 0.7))
GROUPS = ((30, 30), (11, 49), (100, 100), (12, 15, 20, 25, 30, 40))


def chances(random: np.random.Generator, mean: float, patients: int) -> np.ndarray:
    size = 1 / CORRELATION - 1
    return random.beta(mean * size, (1 - mean) * size, patients)


def cohort(
    random: np.random.Generator, patients: int, accuracy: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each answer's patient, and whether it is right."""
    owner = np.repeat(np.arange(patients), 3 * random.integers(1, 6, patients))
    return owner, random.random(len(owner)) < chances(random, accuracy, patients)[owner]


def sample(owner: np.ndarray, values: np.ndarray, groups: np.ndarray | None = None) -> Sample:
    cases = [(Case("", str(n), View(""), {}),) for n in range(owner.max() + 1)]
    tags = [{"group": str(group)} for group in (owner * 0 if groups is None else groups)]
    seen = zip(owner.tolist(), values.tolist(), strict=True)
    return Sample.of([Observation("", cases[n], value, tags[n]) for n, value in seen], seed=0)


def covers(found: Estimate, truth: float) -> bool:
    return found.low is not None and found.high is not None and found.low <= truth <= found.high


def rate_coverage(patients: int, accuracy: float, cohorts: int) -> float:
    random = np.random.default_rng(1)
    found = (estimate(sample(*cohort(random, patients, accuracy))) for _ in range(cohorts))
    return sum(covers(each, accuracy) for each in found) / cohorts


def difference_coverage(patients: int, accuracy: float, cohorts: int) -> float:
    random, covered = np.random.default_rng(2), 0
    for _ in range(cohorts):
        owner, before = cohort(random, patients, accuracy)
        luck = random.random(len(owner))
        after = np.where(before, luck >= chances(random, SPOILT, patients)[owner], luck < MENDED)
        found = paired(sample(owner, before.astype(int) - after))
        covered += covers(found, accuracy * SPOILT - (1 - accuracy) * MENDED)
    return covered / cohorts


def called_unfair(sizes: tuple[int, ...], cohorts: int, handicap: float = 0) -> tuple[float, float]:
    """By an interval that excludes 0, and by a p-value under 0.05."""
    found = list(_gaps(sizes, cohorts, handicap))
    by_interval = sum(not covers(each, 0) for each in found)
    return by_interval / cohorts, sum((each.p or 1) < 0.05 for each in found) / cohorts


def gap_coverage(sizes: tuple[int, ...], cohorts: int) -> float:
    """A quarter off an accuracy of 80% is a gap of 20 points."""
    return sum(covers(found, 0.2) for found in _gaps(sizes, cohorts, 0.25)) / cohorts


def _gaps(sizes: tuple[int, ...], cohorts: int, handicap: float) -> Iterator[Estimate]:
    """The first group has that share of its right answers turned wrong."""
    random, groups = np.random.default_rng(3), np.repeat(np.arange(len(sizes)), sizes)
    for _ in range(cohorts):
        owner, right = cohort(random, sum(sizes), 0.8)
        right &= (groups[owner] > 0) | (random.random(len(owner)) >= handicap)
        yield gaps.gap(sample(owner, right, groups))


def table(cohorts: int) -> Iterator[str]:
    for patients, accuracy in RATES:
        found = rate_coverage(patients, accuracy, cohorts)
        yield f"A rate of {accuracy:.0%}, {patients} patients: covered {found:.1%}"
    for patients, accuracy in DIFFERENCES:
        found = difference_coverage(patients, accuracy, cohorts)
        yield f"A paired difference, {patients} patients: covered {found:.1%}"
    for sizes in GROUPS:
        by_interval, by_test = called_unfair(sizes, cohorts)
        yield f"Fair, in groups of {sizes}: interval {by_interval:.1%}, test {by_test:.1%}"
    for sizes in GROUPS[::3]:
        found = gap_coverage(sizes, cohorts)
        yield f"A gap of 20 points, in groups of {sizes}: covered {found:.1%}"


if __name__ == "__main__":
    for line in table(int(sys.argv[1]) if sys.argv[1:] else 2000):
        print(line, flush=True)
