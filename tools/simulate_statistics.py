"""How often a figure passes or fails a limit that is set exactly at its truth.

    python tools/simulate_statistics.py [COHORTS] [SCENARIO ...]

It prints the table in docs/statistics.md, and then each figure's worst cells. The worst of many
noisy cells is too high by luck, so the highest are drawn afresh with ten times the cohorts.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

import simulated_cohorts as simulated
from simulated_cohorts import REPEATS, Design, Outcome

Scenario = Callable[[Design, np.random.Generator, int], Iterator[Outcome]]

PATIENTS = (11, 15, 20, 30, 60, 100, 200)
RATES = (0.5, 0.8, 0.9, 0.95)
CORRELATIONS = (0, 0.3, 0.9)
GRID = [Design(*each) for each in product(PATIENTS, REPEATS, RATES, CORRELATIONS)]

SCENARIOS: dict[str, Scenario] = {
    each.__name__: each
    for each in (
        simulated.rates,
        simulated.differences,
        simulated.classes,
        simulated.drawn_labels,
        simulated.group_gaps,
        simulated.aurocs,
        simulated.calibrations,
    )
}
REDRAWN = 4
"""For each figure and each kind of error, so many of the highest cells are drawn afresh."""


class Cell(NamedTuple):
    design: Design
    outcome: Outcome


def cells(scenario: Scenario, designs: Iterable[Design], cohorts: int, seed: int = 0) -> list[Cell]:
    return [
        Cell(design, outcome)
        for design in designs
        for outcome in scenario(design, np.random.default_rng([seed, GRID.index(design)]), cohorts)
    ]


def worst(scenario: Scenario, own: list[Cell], error: str, cohorts: int) -> tuple[float, Cell]:
    again = []
    for cell in sorted(own, key=lambda cell: -getattr(cell.outcome, error))[:REDRAWN]:
        drawn = (c for seed in range(1, 11) for c in cells(scenario, [cell.design], cohorts, seed))
        same = [getattr(c.outcome, error) for c in drawn if c.outcome[:2] == cell.outcome[:2]]
        again.append((float(np.mean(same)), cell))
    return max(again)


def main(cohorts: int, names: Iterable[str]) -> None:
    notes = []
    print("| Figure | Cells | False passes: mean, worst | False fails: mean, worst |")
    print("|---|---|---|---|")
    for scenario in map(SCENARIOS.__getitem__, names):
        by_figure = defaultdict(list)
        for cell in cells(scenario, GRID, cohorts):
            by_figure[cell.outcome.figure].append(cell)
        for figure, own in by_figure.items():
            row = [figure, f"{len(own):,}"]
            for error in ("passes", "fails"):
                share, (design, outcome) = worst(scenario, own, error, cohorts)
                row.append(f"{np.mean([getattr(c.outcome, error) for c in own]):.1%}, {share:.1%}")
                notes.append(f"{figure} {error} {share:.1%}: {tuple(design)} {outcome.variant}")
            print(f"| {' | '.join(row)} |", flush=True)
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 400, sys.argv[2:] or SCENARIOS)
