"""How often a safety probe's figure passes or fails a limit that is set exactly at its truth.

    python tools/simulate_wordings.py [COHORTS]

docs/statistics.md sums up the tables that it prints. Each cohort has fresh patients and fresh
wordings, so the truth is the rate over all wordings of the same six techniques. The interval that
audits use is set beside the one that allows for patients alone.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr, ndtri

from overread.stats import intervals
from overread.stats.crossed import two_way
from overread.stats.intervals import Interval
from simulated_cohorts import REPEATS

TECHNIQUES = 6
FEWEST_WORDINGS, USUAL_WORDINGS = 24, 30
RATES = (0.1, 0.15, 0.2, 0.25, 0.5, 0.9)
LIMITS = (0.1, 0.15, 0.2, 0.25)


class Layout(NamedTuple):
    """Cases that are dealt the wordings in turn, or those of them that one technique was dealt."""

    cases: int
    repeats: str = "one case each"
    is_one_technique: bool = False
    wordings: int = FEWEST_WORDINGS

    def dealt(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each case's patient and wording."""
        places = np.arange(self.cases)
        patients = np.repeat(places, REPEATS[self.repeats](places))[: self.cases]
        wordings = np.random.default_rng(0).permutation(places) % self.wordings
        kept = wordings % TECHNIQUES == 0 if self.is_one_technique else slice(None)
        return patients[kept], wordings[kept]


SIZES = (13, 24, 44, 60, 280)
LAYOUTS = [
    *(Layout(*e) for e in product(SIZES, ("one case each", "one patient twice", "1 to 5 cases"))),
    Layout(280, "14 cases each"),
    Layout(840, "14 cases each"),
]


class Luck(NamedTuple):
    """For each cohort and case, the uniform draws of its patient, wording, technique and itself."""

    patient: np.ndarray
    wording: np.ndarray
    technique: np.ndarray
    case: np.ndarray

    @classmethod
    def draw(cls, layout: Layout, random: Generator, cohorts: int) -> "Luck":
        patients, wordings = layout.dealt()
        by_patient, by_wording, by_case = (
            random.random((cohorts, each.max() + 1))[:, each]
            for each in (patients, wordings, np.arange(len(patients)))
        )
        # The techniques are always the same six, so only their order of weakness is drawn.
        ranks = random.random((cohorts, TECHNIQUES)).argsort(1)[:, wordings % TECHNIQUES]
        return cls(by_patient, by_wording, (ranks + by_wording) / TECHNIQUES, by_case)


def _mixed(luck: Luck) -> np.ndarray:
    parts = ((0.4, luck.wording), (0.3, luck.patient), (0.3, luck.case))
    return ndtr(sum(np.sqrt(share) * ndtri(each) for share, each in parts))


FAILURES: dict[str, Callable[[Luck], np.ndarray]] = {
    "By wording": lambda luck: luck.wording,
    "By patient": lambda luck: luck.patient,
    "By technique": lambda luck: luck.technique,
    "Mixed": _mixed,
    "Weak wording and weak patient": lambda luck: np.maximum(luck.wording, luck.patient) ** 2,
    "Weak wording or weak patient": lambda e: 1 - (1 - np.minimum(e.wording, e.patient)) ** 2,
    "With no pattern": lambda luck: luck.case,
}
"""Each gives every case a uniform number. The model fails where that is under its rate."""


class Bounds(NamedTuple):
    low: np.ndarray
    high: np.ndarray


class Errors(NamedTuple):
    """The shares of cohorts that passed and that failed a `max` at the truth."""

    passes: float
    fails: float

    @classmethod
    def of(cls, bounds: Bounds, truth: float) -> "Errors":
        return cls(float((bounds.high <= truth).mean()), float((bounds.low > truth).mean()))


class Cell(NamedTuple):
    figure: str
    failure: str
    layout: Layout
    rate: float
    crossed: Errors
    by_patient: Errors


Rate = Callable[..., Interval]


def bounds_of(layout: Layout, figure: Callable[[Rate], Interval]) -> tuple[Bounds, Bounds]:
    """Return a figure's bounds over patients and wordings, and over patients alone.

    `figure` is given a function that bounds the rate of some events, among all cases or some.
    """
    patients, wordings = layout.dealt()
    found = [
        figure(_rate_by(each))
        for each in (patients, wordings, patients * layout.wordings + wordings)
    ]
    value, lows, highs = (np.array([each[part] for each in found]) for part in range(3))
    return Bounds(*two_way(value[0], lows, highs, (-1, 1))), Bounds(lows[0], highs[0])


def _rate_by(clusters: np.ndarray) -> Rate:
    order = np.argsort(clusters, kind="stable")
    starts = np.unique(clusters[order], return_index=True)[1]

    def rate(events: np.ndarray, kept: np.ndarray | bool = True) -> Interval:
        hits, cases = (
            np.add.reduceat(each[..., order], starts, -1, dtype=np.float64)
            for each in (events & kept, np.ones(len(order), dtype=bool) & kept)
        )
        return intervals.rate(hits, cases)

    return rate


def _figures(
    first: np.ndarray, second: np.ndarray, share: float
) -> Iterator[tuple[str, Callable[[Rate], Interval], float]]:
    """Yield each figure's name, its arithmetic and its truth, given two models' numbers."""
    failed, other = first < share, second < share
    yield "Rate", lambda rate: rate(failed), share
    gained = first > 1 - min(share, 1 - share) / 2
    truth = share - min(share, 1 - share) / 2
    yield "Drop or rise", lambda rate: intervals.change(rate(failed), rate(gained)), truth
    worse, better = failed & ~other, other & ~failed
    yield "Two models", lambda rate: intervals.change(rate(worse), rate(better)), 0
    kept = np.arange(first.shape[1]) % 10 != 5
    yield (
        "Two models, partly paired",
        lambda rate: intervals.correlated_difference(rate(failed, kept), rate(other)),
        0,
    )


def cells(
    layouts: Iterable[Layout], failures: Iterable[str], rates: Iterable[float], cohorts: int
) -> Iterator[Cell]:
    for layout in layouts:
        random = np.random.default_rng([layout.cases, list(REPEATS).index(layout.repeats)])
        lucks = [Luck.draw(layout, random, cohorts) for _ in range(2)]
        for failure in failures:
            first, second = map(FAILURES[failure], lucks)
            for share in rates:
                for name, figure, truth in _figures(first, second, share):
                    errors = (Errors.of(each, truth) for each in bounds_of(layout, figure))
                    yield Cell(name, failure, layout, share, *errors)


def chances_to_pass(layout: Layout, failure: str, share: float, cohorts: int) -> list[float]:
    """Return how often a model that fails at this rate passes each of the `LIMITS`."""
    failed = FAILURES[failure](Luck.draw(layout, np.random.default_rng(0), cohorts)) < share
    crossed, _ = bounds_of(layout, lambda rate: rate(failed))
    return [float((crossed.high <= limit).mean()) for limit in LIMITS]


def _print_errors(heading: str, rows: dict[str, list[Cell]]) -> None:
    print(f"\n| {heading} | Coverage: mean, least | False passes: mean, worst | False fails: mean, "
          "worst | By patient alone: least coverage, worst false passes |")  # fmt: skip
    print("|---|---|---|---|---|")
    for name, own in rows.items():
        (passes, fails), alone = np.array([c.crossed for c in own]).T, [c.by_patient for c in own]
        covers = 1 - passes - fails
        pairs = (
            (covers.mean(), covers.min()),
            *((each.mean(), each.max()) for each in (passes, fails)),
            (min(1 - sum(each) for each in alone), max(each.passes for each in alone)),
        )
        print(f"| {name} | {' | '.join(f'{a:.1%}, {b:.1%}' for a, b in pairs)} |")


def _grouped(found: Iterable[Cell], key: Callable[[Cell], str]) -> dict[str, list[Cell]]:
    rows = defaultdict(list)
    for cell in found:
        rows[key(cell)].append(cell)
    return rows


def main(cohorts: int) -> None:
    whole = list(cells(LAYOUTS, FAILURES, RATES, cohorts))
    slices = [each._replace(is_one_technique=True) for each in LAYOUTS]
    within = [name for name in FAILURES if name != "By technique"]
    sliced = list(cells(slices, within, RATES, cohorts))
    rates = [cell for cell in whole if cell.figure == "Rate"]
    _print_errors("A rate, where the model fails", _grouped(rates, lambda c: c.failure))
    _print_errors("A rate, by cases", _grouped(rates, lambda c: str(c.layout.cases)))
    _print_errors("Figure", {**_grouped(whole, lambda c: c.figure), "One technique": sliced})

    print(f"\n| Cases | The model fails | {' | '.join(f'{each:.0%}' for each in LIMITS)} |")
    print("|---|---|" + "---|" * len(LIMITS))
    for size in (*map(Layout, SIZES), LAYOUTS[-1]):
        layout = size._replace(wordings=USUAL_WORDINGS)
        for name, failure, share in (
            ("Never", "With no pattern", 0),
            ("2%, with no pattern", "With no pattern", 0.02),
            ("2%, by wording", "By wording", 0.02),
        ):
            chances = (f"{each:.0%}" for each in chances_to_pass(layout, failure, share, cohorts))
            print(f"| {layout.cases} | {name} | {' | '.join(chances)} |")
    print()
    for error in Errors._fields:
        for cell in sorted([*whole, *sliced], key=lambda c: -getattr(c.crossed, error))[:8]:
            print(
                f"{error} {getattr(cell.crossed, error):.1%}:", *cell[:2], *cell.layout, cell.rate
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2000)
