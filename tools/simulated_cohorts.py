"""Simulates cohorts with a known truth, and computes overread's intervals on them.

Each scenario draws many cohorts of one design at once, as each patient's counts, and hands them to
the functions that audits use.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import ndtri

from overread.stats import calibration, intervals, subgroups
from overread.stats.estimators import share_below
from overread.stats.intervals import Interval, Pulls, rate

REPEATS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "one case each": np.ones_like,
    "one patient twice": lambda places: 1 + (places == 0),
    "1 to 5 cases": lambda places: 1 + places % 5,
    "14 cases each": lambda places: np.full_like(places, 14),
    "a tenth have 10": lambda places: 1 + 9 * (places % 10 == 0),
}


class Design(NamedTuple):
    patients: int
    repeats: str
    rate: float
    correlation: float

    @property
    def cases(self) -> np.ndarray:
        return REPEATS[self.repeats](np.arange(self.patients)).astype(np.float64)

    @property
    def owners(self) -> np.ndarray:
        return np.repeat(np.arange(self.patients), self.cases.astype(int))


class Outcome(NamedTuple):
    """How often a limit that is set at the truth was passed, and how often failed."""

    figure: str
    variant: str
    passes: float
    fails: float


def rates(design: Design, random: Generator, cohorts: int) -> Iterator[Outcome]:
    hits, cases = _hits(design, random, cohorts), design.cases
    yield _at_least("Rate", "", rate(hits, cases), design.rate)
    # Scores with two values are the hardest, since a sample may hold only one of them.
    for good, bad in ((0.6, 0.0), (1.0, 0.6), (0.95, 0.1)):
        found = _scores(hits, cases, good, bad)
        truth = design.rate * good + (1 - design.rate) * bad
        yield _at_least("Mean score", f"{good} or {bad}", found, truth)


def differences(design: Design, random: Generator, cohorts: int) -> Iterator[Outcome]:
    cases, loss = design.cases, 1 - design.rate
    for share in (0, 0.5, 1):
        lost, gained = _changes(design, random, cohorts, loss, share * loss)
        truth, variant = (share - 1) * loss, f"{share} gained for each lost"
        found = intervals.change(rate(gained, cases), rate(lost, cases))
        yield _at_least("Paired difference", variant, found, truth)
        found = intervals.change(_scores(gained, cases, 0.2, 0), _scores(lost, cases, 0.7, 0))
        yield _at_least("Paired difference of scores", variant, found, (0.2 * share - 0.7) * loss)

        # Most of the cases that did not change are right in both runs. Some are in only one.
        steady = random.binomial((cases - lost - gained).astype(int), design.rate)
        kept = np.arange(design.patients) % 10 != 5
        after = rate((steady + gained) * kept, cases * kept)
        found = intervals.correlated_difference(after, rate(steady + lost, cases))
        yield _at_least("Partly paired difference", variant, found, truth)


def classes(design: Design, random: Generator, cohorts: int) -> Iterator[Outcome]:
    """Simulate the metrics that need both classes. `design` describes the positives."""
    chances = _chances(design, random, cohorts)
    hits = random.binomial(design.cases.astype(int), chances).astype(np.float64)
    many = Design(200, "one case each", 0.9, 0)
    for variant, other, shared in (
        ("as many negatives", design, False),
        ("200 negatives", many, False),
        ("both classes in each patient", design, True),
    ):
        own, theirs = (hits, design.cases), other.cases
        if shared:
            rest = random.binomial(theirs.astype(int), chances).astype(np.float64), theirs
        else:
            own, rest = _side_by_side([own, (_hits(other, random, cohorts), theirs)])
        yield from _of_two_classes(variant, own, rest, design.rate, other.rate)


def drawn_labels(design: Design, random: Generator, cohorts: int) -> Iterator[Outcome]:
    """Simulate F1 and precision with random labels, which correlate within a patient too."""
    present = _hits(design._replace(rate=0.3), random, cohorts)
    present = present[(present.sum(1) > 0) & (present.sum(1) < design.cases.sum())]
    absent, chances = design.cases - present, _chances(design, random, len(present))
    hits = 1.0 * random.binomial(present.astype(int), chances)
    counts = hits, present, 1.0 * random.binomial(absent.astype(int), 1 - chances), absent
    right, wrong = 0.3 * design.rate, 0.7 * (1 - design.rate)
    yield _at_least(
        "F1, labels drawn", "", intervals.f1(*counts), 2 * right / (right + wrong + 0.3)
    )
    with np.errstate(all="ignore"):  # a cohort with no answer of yes has no precision
        precision = intervals.precision(*counts)
    yield _at_least("Precision, labels drawn", "", precision, right / (right + wrong))


def group_gaps(design: Design, random: Generator, cohorts: int) -> Iterator[Outcome]:
    """Simulate the gap between groups. `design` describes the best-served group."""
    best, worse = (_hits(design, random, cohorts), design.cases), design.rate - 0.1
    for variant, others in (
        ("two fair groups", [design]),
        ("two groups", [design._replace(rate=worse)]),
        ("the worse has 4 patients", [design._replace(patients=4, rate=worse - 0.2)]),
        ("the worse has 100 patients", [design._replace(patients=100, rate=worse)]),
        ("three groups", [design, design._replace(rate=worse)]),
    ):
        groups = [best, *((_hits(each, random, cohorts), each.cases) for each in others)]
        _, low, high = subgroups.widest(partial(_separate_rates, groups), len(groups))
        yield _at_most("Gap", variant, low, high, design.rate - others[-1].rate)


def aurocs(design: Design, random: Generator, cohorts: int) -> Iterator[Outcome]:
    """Simulate AUROC. `design` describes each class, and its rate is the true AUROC."""
    negatives, noise = (_normals(design, random, cohorts) for _ in range(2))
    for variant, positives in (
        ("normal scores", noise + np.sqrt(2) * ndtri(design.rate)),
        ("some positives wholly missed", np.where(noise < ndtri(design.rate), 99.0, -99.0)),
    ):
        sides = []
        for others, own in ((negatives, positives), (-positives, -negatives)):
            placed = np.array(list(map(share_below, others, own)))
            starts = np.searchsorted(design.owners, np.arange(design.patients))
            found = rate(np.add.reduceat(placed, starts, 1), design.cases, (placed**2).sum(1))
            sides.append(_apart(found))
        yield _at_least("AUROC", variant, intervals.auroc(*sides), design.rate)


def calibrations(design: Design, random: Generator, cohorts: int) -> Iterator[Outcome]:
    """Simulate calibration error. The design's rate is the mean probability of the answers."""
    stated = random.beta(8 * design.rate, 8 * (1 - design.rate), 100_000)
    chances = random.choice(stated, (cohorts, len(design.owners)))
    luck = _normals(design, random, cohorts)
    bins = np.clip(np.ceil(chances * 10).astype(np.intp) - 1, 0, 9)
    for variant, slope, offset in (
        ("calibrated", 1.0, 0.0),
        ("overconfident", 0.9, 0.0),
        ("too extreme both ways", 0.5, 0.25),
    ):
        right = luck < ndtri(slope * chances + offset)
        found = calibration.bounded(right - chances, bins, design.owners)
        truth = float(np.abs((slope - 1) * stated + offset).mean())
        yield _at_most("Calibration error", variant, found.low, found.high, truth)


def _of_two_classes(
    variant: str,
    positives: tuple[np.ndarray, np.ndarray],
    negatives: tuple[np.ndarray, np.ndarray],
    sensitivity: float,
    specificity: float,
) -> Iterator[Outcome]:
    (found, present), (cleared, absent) = positives, negatives
    recalls = [rate(found, present), rate(cleared, absent)]
    balanced = intervals.weighted_sum(recalls, [0.5, 0.5])
    yield _at_least("Balanced accuracy", variant, balanced, (sensitivity + specificity) / 2)

    alarms = rate(absent - cleared, absent)
    apart = intervals.unpaired_difference(recalls[0], alarms)
    yield _at_least("Unpaired difference", variant, apart, sensitivity + specificity - 1)

    counts = found, present, absent - cleared, absent
    hits, wrong = sensitivity * present.sum(), (1 - specificity) * absent.sum()
    f1 = intervals.f1(*counts)
    yield _at_least("F1", variant, f1, 2 * hits / (hits + wrong + present.sum()))
    with np.errstate(all="ignore"):  # a cohort with no answer of yes has no precision
        precision = intervals.precision(*counts)
    yield _at_least("Precision", variant, precision, hits / (hits + wrong))

    # The prevalence moves the value and its bounds alike, so one serves for all.
    ppv = intervals.predictive_value(recalls[0], alarms, 0.5)
    truth = sensitivity / (sensitivity + 1 - specificity)
    yield _at_least("Positive predictive value", variant, ppv, truth)
    npv = intervals.predictive_value(recalls[1], rate(present - found, present), 0.5)
    truth = specificity / (specificity + 1 - sensitivity)
    yield _at_least("Negative predictive value", variant, npv, truth)


def _at_least(figure: str, variant: str, found: Interval, truth: float) -> Outcome:
    passes, fails = found.low > truth + 1e-12, found.high < truth - 1e-12
    return Outcome(figure, variant, float(passes.mean()), float(fails.mean()))


def _at_most(figure: str, variant: str, low: np.ndarray, high: np.ndarray, truth: float) -> Outcome:
    passes, fails = high < truth - 1e-12, low > truth + 1e-12
    return Outcome(figure, variant, float(passes.mean()), float(fails.mean()))


def _chances(design: Design, random: Generator, cohorts: int) -> np.ndarray:
    """Draw each patient's own rate from a beta distribution, so that their cases correlate."""
    if not design.correlation:
        return np.full((cohorts, design.patients), design.rate)
    size = 1 / design.correlation - 1
    return random.beta(design.rate * size, (1 - design.rate) * size, (cohorts, design.patients))


def _hits(design: Design, random: Generator, cohorts: int) -> np.ndarray:
    chances = _chances(design, random, cohorts)
    return random.binomial(design.cases.astype(int), chances).astype(np.float64)


def _changes(
    design: Design, random: Generator, cohorts: int, loss: float, gain: float
) -> tuple[np.ndarray, np.ndarray]:
    """Draw each patient's lost and gained cases from a Dirichlet-multinomial distribution."""
    lost = _hits(design._replace(rate=loss), random, cohorts)
    share = gain / (1 - loss)
    if 0 < share < 1 and design.correlation:
        size = (1 / design.correlation - 1) * (1 - loss)
        share = random.beta(share * size, (1 - share) * size, lost.shape)
    return lost, random.binomial((design.cases - lost).astype(int), share).astype(np.float64)


def _normals(design: Design, random: Generator, cohorts: int) -> np.ndarray:
    """Draw a standard normal for each case, which correlates with its patient's others."""
    shared = random.standard_normal((cohorts, design.patients))[:, design.owners]
    own = random.standard_normal(shared.shape)
    return np.sqrt(design.correlation) * shared + np.sqrt(1 - design.correlation) * own


def _scores(hits: np.ndarray, cases: np.ndarray, good: float, bad: float) -> Interval:
    sums, squares = (hits * good**power + (cases - hits) * bad**power for power in (1, 2))
    return rate(sums, cases, squares.sum(-1))


def _apart(found: Interval) -> Interval:
    """Mark a figure as sharing no patient with any other."""
    return found._replace(pulls=Pulls(np.zeros(1), np.zeros(1)))


def _separate_rates(groups: list[tuple[np.ndarray, np.ndarray]], z: float) -> list[Interval]:
    return [_apart(rate(*group, z=z)) for group in groups]


def _side_by_side(
    parts: list[tuple[np.ndarray, np.ndarray]],
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Make the parts' patients different people of one cohort."""
    ends, placed = np.cumsum([len(cases) for _, cases in parts]), []
    for (hits, cases), end in zip(parts, ends, strict=True):
        padding = (end - len(cases), ends[-1] - end)
        placed.append((np.pad(hits, ((0, 0), padding)), np.pad(cases, padding)))
    return placed
