"""How often a mean count of errors passes or fails a limit that is set exactly at its truth.

    python tools/simulate_counts.py [COHORTS]

docs/statistics.md sums up its table. The count is that of one kind of error per 100 drafts.
"""

import sys
from collections.abc import Callable
from itertools import product

import numpy as np
from numpy.typing import NDArray

from overread.battery.drafts.measures import MOST_OF_A_KIND
from overread.stats.resampling import ASSURED_ERRORS, ClusteredSample, estimate

Counts = NDArray[np.int64]
Pattern = Callable[[np.random.Generator, float, NDArray[np.intp]], Counts]

PATIENTS = (20, 60, 107, 400)
PER_100 = (1, 3, 7, 12, 30, 100)


def mixed(shape: float) -> Pattern:
    """Give each patient a rate from a gamma distribution, which makes a negative binomial."""
    return lambda random, mean, who: random.poisson(
        random.gamma(shape, mean / shape, who[-1] + 1)[who]
    )


def bursts(size: int, share: float = 1) -> Pattern:
    """Put that share of the errors in drafts that have so many at once."""
    return lambda random, mean, who: (
        size * (random.random(len(who)) < share * mean / size)
        + random.poisson((1 - share) * mean, len(who))
    )


PATTERNS: dict[str, tuple[Pattern, tuple[int, ...]]] = {
    "Independent (Poisson)": (bursts(1, 0), (1,)),
    "Overdispersed, shape 1": (mixed(1), (1,)),
    "Overdispersed, shape 0.3": (mixed(0.3), (1,)),
    "Overdispersed, shape 0.1": (mixed(0.1), (1,)),
    "Clustered in patients with 1 to 5 drafts, shape 0.2": (mixed(0.2), (1, 2, 3, 4, 5)),
    "Always 3 at once": (bursts(3), (1,)),
    "Always 5 at once": (bursts(5), (1,)),
    "A quarter of them 10 at once": (bursts(10, 0.25), (1,)),
    "Always 10 at once": (bursts(10), (1,)),
}
"""How errors fall on drafts, and how many drafts the patients have in turn."""


def wrong_verdicts(name: str, patients: int, per_100: int, cohorts: int) -> tuple[float, ...]:
    """Return the shares of cohorts whose whole interval is under the truth, and over it.

    The third is the share under the truth with each draft counted only up to `ASSURED_ERRORS`.
    """
    pattern, drafts = PATTERNS[name]
    random = np.random.default_rng([list(PATTERNS).index(name), patients, per_100])

    def draw(who: NDArray[np.intp]) -> NDArray[np.float64]:
        return 100.0 * np.minimum(pattern(random, per_100 / 100, who), MOST_OF_A_KIND)

    everyone = draw(np.arange(10**6))
    truth, assured = everyone.mean(), np.minimum(everyone, 100 * ASSURED_ERRORS).mean()
    who = np.repeat(np.arange(patients), np.resize(drafts, patients))
    samples = (ClusteredSample.of_columns(draw(who), who, {}, 0) for _ in range(cohorts))
    low, high = np.array([estimate(each, unit="per_100")[1:3] for each in samples]).T
    return float(np.mean(high < truth)), float(np.mean(low > truth)), float(np.mean(high < assured))


def main(cohorts: int) -> None:
    print(
        "| Errors | Least coverage | False passes: mean, worst | False fails: mean, worst", end=""
    )
    print(f" | False passes, counting up to {ASSURED_ERRORS} a draft: mean, worst |")
    print("|---|---|---|---|---|")
    for name in PATTERNS:
        cells = np.array([wrong_verdicts(name, *e, cohorts) for e in product(PATIENTS, PER_100)])
        both = " | ".join(f"{each.mean():.1%}, {each.max():.1%}" for each in cells.T)
        print(f"| {name} | {1 - cells[:, :2].sum(1).max():.1%} | {both} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
