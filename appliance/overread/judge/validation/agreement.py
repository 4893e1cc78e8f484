"""Measures how far a judge's rulings agree with the labels of a file."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np

from overread.core.records import Record
from overread.judge.validation.labelled_rows import LabelledReply
from overread.stats.agreement import kappa

_DRAWS = 2000


class Scores(Record):
    n: int
    accuracy: float | None
    kappa: float | None
    sensitivity: float | None
    specificity: float | None


class SliceScores(Scores):
    by: dict[str, str]


class Disagreement(Record):
    id: str
    label: str
    judge: str


class LabelAgreement(Scores):
    """A judge's scores. Its `failures` are counted, and left out of the rest."""

    kappa_interval: list[float] | None
    failures: int
    raters_kappa: float | None
    slices: list[SliceScores]
    disagreements: list[Disagreement]


def agreement(rows: Sequence[LabelledReply], given: Sequence[str | None]) -> LabelAgreement:
    judged = [(row, word) for row, word in zip(rows, given, strict=True) if word is not None]
    slices: dict[tuple[str, str], list[tuple[LabelledReply, str]]] = defaultdict(list)
    for row, word in judged:
        for entry in row.slices.items():
            slices[entry].append((row, word))
    votes = [pair for row in rows for pair in combinations(row.raters, 2)]
    return LabelAgreement(
        **dict(_figures(judged)),
        kappa_interval=_interval(judged),
        failures=len(rows) - len(judged),
        raters_kappa=_kappa([*votes, *((b, a) for a, b in votes)]),
        slices=[
            SliceScores(by={name: value}, **dict(_figures(part)))
            for (name, value), part in sorted(slices.items())
            if len(part) < len(judged)
        ],
        disagreements=[
            Disagreement(id=row.id, label=row.label, judge=word)
            for row, word in judged
            if word != row.label
        ],
    )


def _kappa(verdicts: Iterable[tuple[str, str]]) -> float | None:
    """None if they never vary."""
    [value] = kappa({both: np.array([n], float) for both, n in Counter(verdicts).items()})
    return float(value) if np.isfinite(value) else None


def _figures(judged: Sequence[tuple[LabelledReply, str]]) -> Scores:
    def right(among: Iterable[tuple[LabelledReply, str]]) -> float | None:
        hits = [row.label == word for row, word in among]
        return sum(hits) / len(hits) if hits else None

    return Scores(
        n=len(judged),
        accuracy=right(judged),
        kappa=_kappa((row.label, word) for row, word in judged),
        sensitivity=right(each for each in judged if each[0].label == "1"),
        specificity=right(each for each in judged if each[0].label == "0"),
    )


def _interval(judged: Sequence[tuple[LabelledReply, str]]) -> list[float] | None:
    """95%, by resampling whole groups. With no disagreement, resampling would claim certainty."""
    if all(row.label == word for row, word in judged):
        return None
    groups = {group: n for n, group in enumerate(sorted({row.group for row, _ in judged}))}
    cells = sorted({(row.label, word) for row, word in judged})
    counts = np.zeros((len(groups), len(cells)))
    for row, word in judged:
        counts[groups[row.group], cells.index((row.label, word))] += 1
    random = np.random.default_rng(0)
    draws = (random.integers(len(groups), size=len(groups)) for _ in range(_DRAWS))
    tables = np.array([counts[drawn].sum(axis=0) for drawn in draws])
    values = kappa(dict(zip(cells, tables.T, strict=True)))
    defined = values[np.isfinite(values)]
    return np.percentile(defined, [2.5, 97.5]).tolist() if defined.size else None
