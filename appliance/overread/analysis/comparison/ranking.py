"""Ranks three or more runs on the same patients, and says which differences are beyond chance."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, permutations
from statistics import NormalDist

import numpy as np

from overread.analysis.comparison.cautions import unlike_runs
from overread.analysis.comparison.compared_run import ComparedRun
from overread.analysis.comparison.imputations import adjustment_in_part, adjustment_of
from overread.analysis.comparison.noninferiority import is_unchecked, why_undecided
from overread.analysis.comparison.primary_figures import Stratum, strata_of
from overread.analysis.comparison.regressions import FALSE_ALARMS
from overread.analysis.results import Results
from overread.core.definitions import Unit
from overread.core.difference import Difference
from overread.core.errors import OverreadError, join_names
from overread.core.plan import Result, Use
from overread.stats.estimators import sum_over_classes
from overread.stats.intervals import Interval, Values, Z
from overread.stats.multiplicity import max_t
from overread.stats.resampling import ClusteredSample, clusters_of
from overread.stats.two_phase import Spread

_DIGITS = 9


@dataclass(frozen=True, slots=True)
class Ranked:
    """One run's place. Equal scores share a `rank`.

    Attributes:
        score: The weighted share of right answers, in which a missing reply is a wrong one.
        high: Its upper bound, in which a missing reply is a right one.
        shares: The share of right answers in each stratum.
        unchecked: The score rests on prose or labels that no clinician has graded.
    """

    results: Results
    rank: int
    score: float
    low: float
    high: float
    shares: Sequence[float]
    missing: int
    unchecked: bool


@dataclass(frozen=True, slots=True)
class Gap:
    """By how much one run leads another. The interval holds whatever the missing replies were.

    `p_adjusted` allows for every pair. `reason` says what but chance keeps it from being `real`.
    """

    higher: str
    lower: str
    value: float
    low: float
    high: float
    p_adjusted: float
    real: bool
    reason: str | None


@dataclass(frozen=True, slots=True)
class Ranking:
    """The runs, best first, and the gap between each and all that are below it."""

    runs: Sequence[Ranked]
    gaps: Sequence[Gap]
    strata: Sequence[Stratum]
    images: int
    patients: int
    warnings: Sequence[str]

    def mean(self, ranked: Ranked, use: Use, label: str | None = None) -> float | None:
        """Return a run's score on one use, or on one label of it."""
        own = [
            (stratum.weight, share)
            for stratum, share in zip(self.strata, ranked.shares, strict=True)
            if stratum.use is use and label in (None, stratum.label)
        ]
        return sum(w * share for w, share in own) / sum(w for w, _ in own) if own else None


class Scoring:
    """The weighted sums over a set of strata, with the patient as the sampling unit."""

    def __init__(self, strata: Sequence[Stratum]) -> None:
        sizes = [len(each.patients) for each in strata]
        self._right = np.hstack([each.right for each in strata])
        self._weights = np.repeat([s.weight / len(s.patients) for s in strata], sizes)
        self._cases = ClusteredSample.of_columns(
            np.zeros(sum(sizes)),
            clusters_of([[patient] for each in strata for patient in each.patients]),
            {"label": np.repeat([f"{each.use} {each.label}" for each in strata], sizes)},
            seed=0,
        )
        self.patients = self._cases.patients

    def bounds(self, run: int) -> tuple[float, float]:
        """Bound a run's score, with its missing replies all wrong and then all right."""
        low, high = (self._sum(np.nan_to_num(self._right[run], nan=n), "rate") for n in (0, 1))
        return float(low.low), float(high.high)

    def least_lead(self, run: int, other: int) -> float:
        """Return the lower bound of one run's score minus another's."""
        return float(self._sum(self._leads(run, other), "difference").low)

    def p_values(self, runs: int, seed: int) -> dict[tuple[int, int], float]:
        """Test each run for a lead over each other one, adjusted for all pairs and both ways."""
        pairs = list(permutations(range(runs), 2))
        sums = [self._cases.summed(self._leads(*pair) * self._weights) for pair in pairs]
        return dict(zip(pairs, max_t(np.column_stack(sums), seed).tolist(), strict=True))

    def _leads(self, run: int, other: int) -> Values:
        """Return each case's lead at its least, so that no missing reply can make one."""
        ours, theirs = self._right[run], self._right[other]
        lead = np.nan_to_num(ours, nan=0) - np.nan_to_num(theirs, nan=1)
        return np.where(np.isnan(ours) & np.isnan(theirs), 0, lead)

    def _sum(self, values: Values, unit: Unit) -> Interval:
        return sum_over_classes(replace(self._cases, values=values), self._weights, unit)


@dataclass(frozen=True, slots=True)
class _Score:
    """A run's shares as corrected by grades, of which `shift` is owed to ungraded replies."""

    shares: Sequence[float]
    value: float
    shift: float
    spread: Spread
    is_imputed: bool


def rank(compared: Sequence[ComparedRun]) -> Ranking:
    """Rank the runs by their primary figures. The order in which they are given plays no part."""
    runs = sorted(compared, key=lambda each: each.results.run.number)
    results = [each.results for each in runs]
    if not (strata := strata_of(runs)):
        raise OverreadError(
            f"Runs {join_names(each.run.id for each in results)} share no primary finding that "
            "some of their common cases have and others lack, and no questions or drafts.",
            remedy="Audit every model with the same plan, on one cohort.",
        )
    scoring = Scoring(strata)
    scores = [_score(strata, place, each) for place, each in enumerate(results)]
    rounded = [round(each.value, _DIGITS) for each in scores]
    order = sorted(range(len(runs)), key=lambda place: -rounded[place])
    ranked = []
    for place in order:
        (low, high), own = scoring.bounds(place), scores[place]
        ranked.append(
            Ranked(
                results[place],
                1 + sum(other > rounded[place] for other in rounded),
                own.value,
                max(own.value - math.hypot(own.value - own.shift - low, own.spread.down), 0),
                min(own.value + math.hypot(high + own.shift - own.value, own.spread.up), 1),
                own.shares,
                sum(int(np.isnan(each.right[place]).sum()) for each in strata),
                any(is_unchecked(results[place], figure) for figure in _figures(strata)),
            )
        )
    p_values = scoring.p_values(len(runs), results[0].run.spec.plan.seed)
    gaps = [
        _gap(scoring, strata, pair, results, scores, p_values) for pair in combinations(order, 2)
    ]
    images = len({image for each in strata for image in each.images})
    warnings = (
        text for other in runs[1:] for text in unlike_runs(runs[0], other, images, "every run")
    )
    return Ranking(ranked, gaps, strata, images, scoring.patients, list(dict.fromkeys(warnings)))


def _score(strata: Sequence[Stratum], place: int, results: Results) -> _Score:
    shares, moved, down, up, is_imputed = [], 0.0, 0.0, 0.0, False
    for stratum in strata:
        share = plain = float(np.nan_to_num(stratum.right[place]).mean())
        for source, n in stratum.sources.items():
            whole = adjustment_of(source.name, source.by, results)
            if whole and (part := adjustment_in_part(source.name, source.by, n, results)):
                # The misread replies are taken to lie evenly, and the spread allows for the rest.
                size, excess = n / len(stratum.patients), whole.shift - part.shift
                share, is_imputed = share + size * whole.shift, True
                down += stratum.weight * size * max(part.spread.down + excess, 0)
                up += stratum.weight * size * max(part.spread.up - excess, 0)
        shares.append(min(max(share, 0), 1))
        moved += stratum.weight * (shares[-1] - plain)
    value = sum(each.weight * share for each, share in zip(strata, shares, strict=True))
    return _Score(shares, value, moved, Spread(down, up), is_imputed)


def _figures(strata: Sequence[Stratum]) -> Iterator[Difference]:
    """Yield the runs' own figures that a score is made of, as differences with no value."""
    for source in dict.fromkeys(source for each in strata for source in each.sources):
        yield Difference.of_no_cases(source.name, source.by)


def _gap(
    scoring: Scoring,
    strata: Sequence[Stratum],
    pair: tuple[int, int],
    results: Sequence[Results],
    scores: Sequence[_Score],
    p_values: dict[tuple[int, int], float],
) -> Gap:
    above, below = pair
    ours, theirs, p = scores[above], scores[below], p_values[pair]
    value = max(ours.value - theirs.value, 0)
    as_read = ours.value - ours.shift - theirs.value + theirs.shift
    down = as_read - scoring.least_lead(above, below)
    up = -scoring.least_lead(below, above) - as_read
    down = math.hypot(down, ours.spread.down + theirs.spread.up)
    up = math.hypot(up, ours.spread.up + theirs.spread.down)
    if ours.is_imputed or theirs.is_imputed:
        # Grades leave no p-value, so go by the corrected interval, and adjust by Bonferroni.
        p = min(NormalDist().cdf(-Z * value / down) * len(p_values), 1)
    doubts = (
        why_undecided(results[above], results[below], f, Result.FAIL) for f in _figures(strata)
    )
    reason = next(filter(None, doubts), None)
    is_real = p <= FALSE_ALARMS and value > down and not reason
    lacking = sum(each.weight * float(np.isnan(each.right[below]).mean()) for each in strata)
    if not (is_real or reason) and value and lacking >= value / 2:
        reason = f"the replies that {results[below].run.id} lacks could account for it"
    ids = results[above].run.id, results[below].run.id
    return Gap(*ids, value, max(value - down, -1), min(value + up, 1), p, is_real, reason)
