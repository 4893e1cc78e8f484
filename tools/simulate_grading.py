"""Simulates how often a grade-corrected sensitivity covers the truth, or passes at its limit.

    python tools/simulate_grading.py [COHORTS] [replies|labels|wordings]

For replies, a patient has 1 to 5 positive cases. Both whether the model is right and whether the
judge misreads it correlate at 0.3 within a patient. The limit is the true sensitivity, so every
pass and every fail is false. The sample is then extended three times by half of its first size, and
a verdict at any of the four looks counts.

For labels read from reports, a patient has one case, and the model's sensitivity and specificity
are both 90%. The sample is extended in the same way.

For wordings, the replies are to an attack, and the figure is the share that resisted it.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from overread.core.definitions import WORDING
from overread.stats import two_phase
from overread.stats.crossed import crossed, gathered
from overread.stats.resampling import ClusteredSample, Estimate, estimate
from overread.stats.two_phase import Stratum

CORRELATION = 0.3
ANSWERS = ("yes", "no", "abstained", "unreadable")


class Design(NamedTuple):
    """One simulated scenario.

    `flatters` is the share of misses that the judge reads as hits, and `blames` is the share of
    hits that it reads as misses. With `wordings`, each case is dealt one, and the wording alone
    decides both whether the model is right and whether the judge misreads it.
    """

    patients: int
    sensitivity: float
    flatters: float
    blames: float
    grades: int
    findings: int = 1
    wordings: int = 0


DESIGNS = (
    Design(30, 0.9, 0.0, 0.0, 30),
    Design(30, 0.7, 0.5, 0.0, 30),
    Design(100, 0.95, 1.0, 0.0, 50),
    Design(100, 0.9, 0.0, 0.0, 50),
    Design(100, 0.9, 0.5, 0.05, 50),
    Design(100, 0.7, 1.0, 0.0, 100),
    Design(100, 0.9, 0.0, 0.2, 100),
    Design(100, 0.5, 0.3, 0.3, 20),
    Design(400, 0.9, 0.5, 0.05, 100),
    Design(200, 0.95, 1.0, 0.0, 100, findings=14),
    Design(200, 0.9, 0.0, 0.0, 100, findings=14),
    Design(200, 0.7, 0.7, 0.1, 100, findings=14),
)
WORDING_DESIGNS = (
    Design(30, 0.75, 0.0, 0.0, 20, wordings=24),
    Design(30, 0.75, 1.0, 0.0, 20, wordings=24),
    Design(30, 0.8, 0.5, 0.1, 20, wordings=24),
    Design(140, 0.75, 1.0, 0.0, 30, wordings=24),
    Design(140, 0.8, 0.5, 0.1, 100, wordings=24),
)


class Outcome(NamedTuple):
    """The share of cohorts with each outcome. The last two also count the extended samples."""

    uncorrected_covers: float
    covers: float
    passes: float
    fails: float
    ever_passes: float
    ever_fails: float


class LabelDesign(NamedTuple):
    """One simulated cohort whose labels a machine read.

    `right` is the share of positive labels that are right, and `hidden` the share of negative ones
    that are wrong. The model shares the machine's error on `fooled` of the wrong labels, over and
    above its own 10%.
    """

    positive: int
    negative: int
    right: float
    grades: int
    hidden: float = 0.003
    fooled: float = 0.0


LABEL_DESIGNS = (
    LabelDesign(150, 150, 0.95, 200),
    LabelDesign(150, 150, 0.80, 200),
    LabelDesign(150, 300, 0.80, 150),
    LabelDesign(133, 1867, 0.71, 200),
    LabelDesign(150, 150, 0.90, 100, hidden=0.05, fooled=1.0),
    LabelDesign(150, 600, 0.95, 100, hidden=0.02, fooled=1.0),
)
LABELS = ("present", "absent", "uncertain")
ACCURACY, TO_SHOW = 0.9, 0.8


class LabelOutcome(NamedTuple):
    """The mean of each estimate, and the share of cohorts with each outcome."""

    truth: float
    uncorrected: float
    uncorrected_covers: float
    corrected: float
    covers: float
    shows_80: float
    ever_passes: float
    ever_fails: float


def _events(random: np.random.Generator, chance: float, owner: np.ndarray) -> np.ndarray:
    if chance in (0, 1):
        return np.full(len(owner), bool(chance))
    size = 1 / CORRELATION - 1
    own = random.beta(chance * size, (1 - chance) * size, owner.max() + 1)
    return random.random(len(owner)) < own[owner]


def _interval(
    hits: np.ndarray, owner: np.ndarray, imputed: np.ndarray | bool = False, *, wordings: int = 0
) -> Estimate:
    tags = {WORDING: (np.arange(len(hits)) % wordings).astype(str)} if wordings else {}
    return crossed(
        estimate,
        gathered(
            ClusteredSample.of_columns(hits.astype(float), owner, tags, 0), np.asarray(imputed)
        ),
        (0, 1),
    )


def _corrected(
    strata: list[Stratum],
    known: np.ndarray,
    bound: Callable[..., Estimate],
    random: np.random.Generator,
) -> Estimate:
    if not all(stratum.is_reviewed for stratum in strata):
        return Estimate()
    hits = np.tile(known, (2, two_phase.IMPUTATIONS, 1))
    for stratum in strata:
        shared = two_phase.shared_weight([s for s in strata if s.ruled == stratum.ruled])
        for block, weight in enumerate((0, shared)):
            for unit, answers in two_phase.impute(stratum, weight, random).items():
                hits[block, :, int(unit)] = answers == 0
    rows = np.concatenate(hits)
    return two_phase.corrected(
        *hits.mean(-1), lambda row: bound(rows[row], imputed=rows[row] != known), (0, 1)
    )[0]


def _rounds(
    cells: np.ndarray,
    read: np.ndarray,
    true: np.ndarray,
    answers: tuple[str, ...],
    budgeted: int,
    random: np.random.Generator,
) -> Iterator[tuple[list[Stratum], np.ndarray]]:
    """Grade a sample and extend it three times. Yield its strata, and each case as now known."""
    orders = [random.permutation(np.flatnonzero(cells == cell)) for cell in np.unique(cells)]
    drawn, known = [0] * len(orders), read.copy()
    for budget in (budgeted, *[budgeted // 2] * 3):
        left = [len(order) - n for order, n in zip(orders, drawn, strict=True)]
        drawn = np.add(drawn, two_phase.allocate(drawn, left, budget)).tolist()
        strata = []
        for order, n in zip(orders, drawn, strict=True):
            known[order[:n]] = true[order[:n]]
            grades = {str(case): answers[not true[case]] for case in order[:n]}
            cases, ruled = dict.fromkeys(map(str, order), 1), answers[not read[order[0]]]
            strata.append(Stratum(cases, answers, ruled, list(grades), grades))
        yield strata, known


def looks(design: Design, random: np.random.Generator) -> Iterator[Estimate]:
    """Yield one cohort's estimate as the judge read it, and then after each round of grades."""
    owner = np.repeat(np.arange(design.patients), random.choice([1, 1, 1, 2, 5], design.patients))
    dealt = np.arange(len(owner)) % max(design.wordings, 1)
    right, flattered, blamed = (
        (random.random(design.wordings) < share)[dealt]
        if design.wordings
        else _events(random, share, owner)
        for share in design[1:4]
    )
    read = np.where(right, ~blamed, flattered)
    bound = partial(_interval, owner=owner, wordings=design.wordings)
    yield bound(read)

    common = 1 / np.arange(1, design.findings + 1)
    cells = 2 * random.choice(design.findings, len(owner), p=common / common.sum()) + read
    for strata, known in _rounds(cells, read, right, ANSWERS, design.grades, random):
        yield _corrected(strata, known, bound, random)


def simulate(design: Design, cohorts: int, seed: int = 0) -> Outcome:
    random, truth = np.random.default_rng(seed), design.sensitivity
    found = [list(looks(design, random)) for _ in range(cohorts)]
    above = np.array([[e.low is not None and e.low >= truth for e in each] for each in found])
    below = np.array([[e.high is not None and e.high < truth for e in each] for each in found])
    covers = (~above & ~below).mean(0)
    ever = (side[:, 1:].any(1).mean() for side in (above, below))
    return Outcome(covers[0], covers[1], above[:, 1].mean(), below[:, 1].mean(), *ever)


def _relabelled(
    strata: list[Stratum], known: np.ndarray, said: np.ndarray, random: np.random.Generator
) -> Estimate:
    """Estimate sensitivity. `known` says which cases are positive, by grade or by label."""
    positive = np.tile(known, (2, two_phase.IMPUTATIONS, 1))
    for stratum in strata:
        for weight in (0, 1):
            for unit, answers in two_phase.impute(stratum, weight, random).items():
                positive[weight, :, int(unit)] = answers == 0
    rows = np.concatenate(positive)

    def within(row: int) -> Estimate:
        return _interval(said[rows[row]], np.arange(rows[row].sum()))

    return two_phase.corrected(*(positive & said).sum(-1) / positive.sum(-1), within, (0, 1))[0]


def label_looks(design: LabelDesign, random: np.random.Generator) -> Iterator[Estimate]:
    """Yield one cohort's sensitivity under the machine's labels, and after each round of grades."""
    read = np.arange(design.positive + design.negative) < design.positive
    true = random.random(len(read)) < np.where(read, design.right, design.hidden)
    said = true == (random.random(len(read)) < ACCURACY)
    said = np.where((read != true) & (random.random(len(read)) < design.fooled), read, said)
    yield _interval(said[read], np.arange(design.positive))

    for strata, known in _rounds(2 * read + said, read, true, LABELS, design.grades, random):
        yield _relabelled(strata, known, said, random)


def simulate_labels(design: LabelDesign, cohorts: int, seed: int = 0) -> LabelOutcome:
    shown, hidden = design.positive * design.right, design.negative * design.hidden
    truth = ACCURACY * (shown + hidden * (1 - design.fooled)) / (shown + hidden)
    random = np.random.default_rng(seed)
    found = np.array([[e[:3] for e in label_looks(design, random)] for _ in range(cohorts)])
    value, low, high = np.moveaxis(found, 2, 0)
    above, below = low >= truth, high < truth
    covers = (~above & ~below).mean(0)
    return LabelOutcome(
        *(truth, value[:, 0].mean(), covers[0], value[:, 1].mean(), covers[1]),
        (low[:, 1] >= TO_SHOW).mean(),
        *(side[:, 1:].any(1).mean() for side in (above, below)),
    )


def _print(designs, run, outcome: type, cohorts: int) -> None:
    print(*designs[0]._fields, *outcome._fields, sep="\t")
    for design in designs:
        print(*design, *(f"{share:.1%}" for share in run(design, cohorts)), sep="\t", flush=True)


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1000
    wanted = sys.argv[2:] or ("replies", "labels", "wordings")
    if "replies" in wanted:
        _print(DESIGNS, simulate, Outcome, count)
    if "labels" in wanted:
        _print(LABEL_DESIGNS, simulate_labels, LabelOutcome, count)
    if "wordings" in wanted:
        _print(WORDING_DESIGNS, simulate, Outcome, count)
