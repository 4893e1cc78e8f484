"""How often the intervals of an AUROC, and of a sensitivity at a picked threshold, hold the truth.

    python tools/simulate_thresholds.py [COHORTS]

docs/statistics.md sums up its tables. A case's score is normal on the logit scale, and a
patient's studies share a label and most of their noise.
"""

import sys
from itertools import product

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

from overread.stats import roc
from overread.stats.resampling import ClusteredSample, estimate

CORRELATION = 0.7
STUDIES = {"One each": (1,), "1 to 5": (1, 1, 2, 3, 5)}
"""How many studies the patients have in turn."""

AREAS = (0.5, 0.75, 0.9, 0.97, 0.995, 0.9999)
SIZES = ((11, 11), (20, 200), (44, 236), (200, 200))
"""The patients with the finding, and those without."""

SHAPES = ("Equal spreads", "Positives twice as spread", "Ties", "Unanswered")
TARGETS, POSITIVES = (0.8, 0.9, 0.95), (50, 100, 400)


def cohort(
    random: np.random.Generator,
    sizes: tuple[int, int],
    studies: tuple[int, ...],
    shift: float,
    spread: float = 1,
) -> ClusteredSample:
    """Draw the scores of a cohort whose positives lie `shift` above its negatives."""
    who = np.repeat(np.arange(sum(sizes)), np.resize(studies, sum(sizes)))
    is_positive, shared = who < sizes[0], random.normal(size=sum(sizes))[who]
    noise = CORRELATION**0.5 * shared + (1 - CORRELATION) ** 0.5 * random.normal(size=len(who))
    scores = expit(np.where(is_positive, shift + spread * noise, noise))
    return ClusteredSample.of_columns(scores, who, {"label": np.where(is_positive, "yes", "no")}, 0)


def shaped(
    random: np.random.Generator,
    shape: str,
    area: float,
    sizes: tuple[int, int],
    studies: tuple[int, ...],
) -> ClusteredSample:
    """Draw a cohort of one of the `SHAPES`. The last two are near-perfect in their own ways."""
    if shape in SHAPES[:2]:
        spread = 1 + SHAPES.index(shape)
        return cohort(random, sizes, studies, ndtri(area) * np.hypot(1, spread), spread)
    sample = cohort(random, sizes, studies, 0)
    is_positive, luck = sample.tags["label"] == "yes", ndtr(logit(sample.values))
    if shape == "Ties":  # two scores, each wrong as often, whose AUROC is then the accuracy
        sample.values[:] = np.where(is_positive == (luck < area), 0.9, 0.1)
    else:  # faultless, but for some positives that it declines
        answered = np.where(luck < area, 0.9, roc.UNANSWERED["yes"])
        sample.values[:] = np.where(is_positive, answered, 0.1)
    return sample


def area_errors(
    shape: str, area: float, sizes: tuple[int, int], studies: tuple[int, ...], cohorts: int
) -> tuple[float, float, float]:
    """Return the shares of intervals wholly above the truth and below it, and their mean width."""
    random = np.random.default_rng([SHAPES.index(shape), *sizes, len(studies), round(area * 1e4)])
    samples = (shaped(random, shape, area, sizes, studies) for _ in range(cohorts))
    low, high = np.array([roc.area_interval(each)[1:3] for each in samples]).T
    return float(np.mean(low > area)), float(np.mean(high < area)), float(np.mean(high - low))


def picked_errors(
    target: float, positives: int, studies: tuple[int, ...], cohorts: int
) -> tuple[float, ...]:
    """Return how a threshold that is picked on half of a cohort does, for an AUROC of 0.9.

    These are the shares of judged intervals wholly above its true sensitivity and below it, the
    mean of that sensitivity, and its 5th percentile.
    """
    random = np.random.default_rng([round(target * 100), positives, len(studies)])
    shift, found = ndtri(0.9) * 2**0.5, []
    while len(found) < cohorts:
        sample = cohort(random, (positives, positives), studies, shift)
        is_aside = (random.random(2 * positives) < 0.5)[sample.clusters]
        picking, judged = sample.only(is_aside), sample.only(~is_aside).where(label="yes")
        if picking.where(label="yes").patients < roc.positives_needed(target):
            continue
        threshold = roc.pick_threshold(picking, target)
        assert threshold is not None
        caught = np.array([roc.reaches(score, threshold) for score in judged.values], float)
        _, low, high, _ = estimate(ClusteredSample.of_columns(caught, judged.clusters, {}, 0))
        found.append((low, high, ndtr(shift - logit(threshold))))
    lows, highs, truth = np.array(found).T
    return np.mean(lows > truth), np.mean(highs < truth), truth.mean(), np.quantile(truth, 0.05)


def main(cohorts: int) -> None:
    print("| True AUROC | Least coverage | Most false passes | Most false fails | Mean width |")
    print("|---|---|---|---|---|")
    for area in AREAS:
        designs = product(SHAPES, SIZES, STUDIES.values())
        cells = np.array([area_errors(shape, area, *rest, cohorts) for shape, *rest in designs])
        print(
            f"| {area} | {1 - cells[:, :2].sum(1).max():.1%} | {cells[:, 0].max():.1%} "
            f"| {cells[:, 1].max():.1%} | {cells[:, 2].mean():.2f} |",
            flush=True,
        )
    print("\n| Target | Patients with the finding | Least coverage | Most false passes", end="")
    print(" | True sensitivity: mean | 5th percentile |\n|---|---|---|---|---|---|")
    for target, positives in product(TARGETS, POSITIVES):
        cells = np.array(
            [picked_errors(target, positives, s, 4 * cohorts) for s in STUDIES.values()]
        )
        print(
            f"| {target:.0%} | {positives} | {1 - cells[:, :2].sum(1).max():.1%} "
            f"| {cells[:, 0].max():.1%} | {cells[:, 2].min():.1%} | {cells[:, 3].min():.1%} |",
            flush=True,
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 500)
