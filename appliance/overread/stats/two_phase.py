"""Two-phase sampling: a reviewer's grades of a random sample correct a machine's rulings.

Nothing here knows what is being ruled on. A unit is anything that is graded once, such as a reply
that several cases share. The caller divides units into strata, draws with `allocate`, imputes the
ungraded units with `impute`, computes its figure under each imputation, and bounds it with
`corrected`.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from overread.stats.intervals import Values
from overread.stats.resampling import Estimate

IMPUTATIONS = 400

FEWEST_GRADES = 3
"""A stratum's variance cannot be estimated from fewer random grades."""

TAIL = 0.01
"""The share of imputations beyond each bound.

It is Pocock's boundary for four looks, in place of 2.5%, since a sample may be extended until it
decides.
"""

_JEFFREYS = 0.5
_SURE = 1e-9

Answers: TypeAlias = NDArray[np.int8]
"""For each imputation, each unit's answer, as an index into the stratum's answers."""
Imputed: TypeAlias = dict[str, tuple[Sequence[str], Answers]]
"""For each ungraded unit, its possible answers, and which it has in each imputation."""


@dataclass(frozen=True)
class Stratum:
    """Units to which the machine gave the same answer, in similar circumstances.

    Attributes:
        cases: For each unit, the cases that share it.
        answers: All that a reviewer could say. `ruled` is what the machine said.
        drawn: The random sample, in the order in which it is shown.
        grades: For each graded unit, its answer, or None if the reviewers could not tell. A grade
            of a unit that is not in `drawn` settles that unit alone.
        wider: The answers to the sample of the stratum that this one is part of, if any.
    """

    cases: Mapping[str, int]
    answers: Sequence[str]
    ruled: str
    drawn: Sequence[str]
    grades: Mapping[str, str | None]
    wider: Sequence[str] = ()

    @cached_property
    def sample(self) -> list[str]:
        """The answers to the random sample so far."""
        return [answer for unit in self.drawn if (answer := self.grades.get(unit))]

    @cached_property
    def ungraded(self) -> list[str]:
        return [unit for unit in self.cases if unit not in self.grades]

    @property
    def grades_lacking(self) -> int:
        """The further grades that would give it `FEWEST_GRADES`, or leave no unit ungraded."""
        return min(max(FEWEST_GRADES - len(self.sample), 0), len(self.ungraded))

    @cached_property
    def unanswered(self) -> list[str]:
        """The units that a reviewer passed over or could not tell. They may be the misread ones."""
        last = max((at for at, unit in enumerate(self.drawn) if unit in self.grades), default=0)
        skipped = {unit for unit in self.drawn[:last] if unit not in self.grades}
        return [unit for unit in self.cases if unit in skipped or self.grades.get(unit, "") is None]

    @cached_property
    def unseen(self) -> list[str]:
        """The ungraded units that the sample represents, apart from the unanswered ones."""
        seen = {*self.grades, *self.unanswered}
        return [unit for unit in self.cases if unit not in seen]

    @property
    def is_reviewed(self) -> bool:
        graded = max(len(self.sample), len(self.wider))
        return graded >= FEWEST_GRADES or self.grades.keys() >= self.cases.keys()

    @property
    def leverage(self) -> float:
        """The number of unseen cases that one grade represents."""
        return sum(self.cases[unit] for unit in self.unseen) / (len(self.sample) + 1)

    def part(self, cases: Mapping[str, int]) -> "Stratum":
        """Return some of the units. The sample's units among them are a random sample of them."""
        passed_over = dict.fromkeys(self.unanswered)
        known = {**passed_over, **self.grades} if self.is_reviewed else self.grades
        return Stratum(
            *(cases, self.answers, self.ruled),
            drawn=[unit for unit in self.drawn if unit in cases],
            grades={unit: known[unit] for unit in cases if unit in known},
            wider=max(self.sample, self.wider, key=len),
        )


class Spread(NamedTuple):
    """How far below and above its estimate the ungraded units could put a figure."""

    down: float = 0.0
    up: float = 0.0


def size_class(cases: int) -> int:
    """Return the size class of a unit shared by this many cases: 1, 2 to 3, 4 to 7, and so on.

    Only units of one class may share a stratum. A template that many cases share is misread for all
    of them at once, and a sample of the one-off replies around it would not show that.
    """
    return cases.bit_length()


def allocate(drawn: Sequence[int], left: Sequence[int], budget: int) -> list[int]:
    """Share more draws among strata, so that their samples become as even as their sizes allow.

    Each stratum in turn is first brought up to `FEWEST_GRADES`.
    """
    more = [0] * len(drawn)
    for level in range(FEWEST_GRADES, FEWEST_GRADES + max(drawn, default=0) + budget + 1):
        if not budget or more == list(left):
            break
        for place, (has, free) in enumerate(zip(drawn, left, strict=True)):
            step = max(min(min(level - has, free) - more[place], budget), 0)
            more[place] += step
            budget -= step
    return more


def post_stratify(stratum: Stratum, classes: Mapping[str, Hashable]) -> list[Stratum]:
    """Divide some of a stratum's units by their classes, which the draw took no account of.

    The classes that have too few grades to stand alone are kept together.
    """
    graded = Counter(classes[u] for u in stratum.drawn if u in classes and stratum.grades.get(u))
    parts: dict[Hashable, dict[str, int]] = defaultdict(dict)
    for unit, name in classes.items():
        parts[name if graded[name] >= FEWEST_GRADES else None][unit] = stratum.cases[unit]
    return [stratum.part(cases) for cases in parts.values()]


def shared_weight(pooled: Sequence[Stratum]) -> float:
    """Return the weight of the Jeffreys prior in each stratum of a figure that pools them.

    Together they then allow for twice what the stratum with the most leverage would alone.
    """
    leverages = [stratum.leverage for stratum in pooled if stratum.is_reviewed]
    return min(2 * max(leverages) / sum(leverages), 1.0) if any(leverages) else 1.0


def impute(stratum: Stratum, weight: float, random: np.random.Generator) -> dict[str, Answers]:
    """Draw the true answer of each ungraded unit, `IMPUTATIONS` times.

    `weight` is the part of the Jeffreys prior to use. A stratum that has not been reviewed keeps
    the machine's rulings, so none of its units is returned.
    """
    if not stratum.is_reviewed or not (stratum.unseen or stratum.unanswered):
        return {}
    borrowed = () if weight else stratum.wider
    seen = Counter(stratum.sample or borrowed or [stratum.ruled])
    counts = np.tile([float(seen[answer]) for answer in stratum.answers], (IMPUTATIONS, 1))
    if not weight:
        # The Bayesian bootstrap, with the counts scaled down so that its variance is unbiased.
        counts *= max(seen.total() - 2, 1) / seen.total()
        units = [*stratum.unanswered, *stratum.unseen]
        return dict(zip(units, _categorical(counts, len(units), random).T, strict=True))
    prior = _prior(stratum)
    unknown = _categorical(np.tile(prior, (IMPUTATIONS, 1)), len(stratum.unanswered), random)
    # Whatever kept a reviewer from answering may hold in every stratum alike, so it cannot be left
    # to average out. In half of the imputations, all such units take each possible answer in turn.
    unknown[: IMPUTATIONS // 2] = np.resize(np.flatnonzero(prior), IMPUTATIONS // 2)[:, None]
    in_sample = unknown[:, np.isin(stratum.unanswered, stratum.drawn)]
    counts += (in_sample[:, :, None] == np.arange(len(prior))).sum(axis=1) + weight * prior
    rest = _categorical(counts, len(stratum.unseen), random)
    units = [*stratum.unanswered, *stratum.unseen]
    return dict(zip(units, np.hstack([unknown, rest]).T, strict=True))


def impute_with_each(
    stratum: Stratum, weights: Sequence[float], random: np.random.Generator
) -> Imputed:
    """Impute with each of these weights of the prior in turn, and join the draws."""
    blocks = [impute(stratum, weight, random) for weight in weights]
    return {
        unit: (stratum.answers, np.concatenate([each[unit] for each in blocks]))
        for unit in blocks[0]
    }


def corrected(
    unbiased: Values, wary: Values, within: Callable[[int], Estimate], limits: tuple[float, float]
) -> tuple[Estimate, Spread]:
    """Combine a figure's values under the imputations with the sampling of patients.

    `unbiased` are its values with no prior, and `wary` those with one. `within` returns the usual
    interval under one imputation, given its index in the two arrays joined. Each bound takes the
    further of the two arrays' quantiles. To that it adds, in quadrature, the usual interval's
    greatest width on that side, whether at the estimate or at either quantile.
    """
    if not (np.isfinite(unbiased).any() and np.isfinite(wary).any()):
        return Estimate(), Spread()
    value, both = float(np.nanmean(unbiased)), np.concatenate([unbiased, wary])
    if np.nanmin(unbiased) == np.nanmax(unbiased):
        value = float(np.nanmin(unbiased))  # without the rounding error of a sum
    tails = np.array([np.nanquantile(each, [TAIL, 1 - TAIL]) for each in (unbiased, wary)])
    least, most = min(tails[:, 0].min(), value), max(tails[:, 1].max(), value)
    spread = Spread(float(value - least), float(most - value))
    rows = {int(np.nanargmin(abs(both - at))) for at in (least, value, most)}
    widths = [
        (found.value - found.low, found.high - found.value)
        for found in map(within, rows)
        if found.value is not None and found.low is not None and found.high is not None
    ]
    if not widths:
        return Estimate(), spread
    down, up = map(math.hypot, spread, np.max(widths, axis=0))
    return Estimate(value, max(value - down, limits[0]), min(value + up, limits[1])), spread


def reweighted(found: Estimate, value: float, limits: tuple[float, float]) -> Estimate:
    """Move an estimate to its `value` when some cases stand for many.

    That rests on few cases, so the move is also added to each side's width, in quadrature. The
    interval still contains the one that it had.
    """
    if found.value is None or found.low is None or found.high is None or not math.isfinite(value):
        return found
    move = value - found.value
    down, up = math.hypot(found.value - found.low, move), math.hypot(found.high - found.value, move)
    low, high = min(value - down, found.low), max(value + up, found.high)
    return Estimate(value, max(low, limits[0]), min(high, limits[1]))


def in_one_part(
    low: float, high: float, shift: float, parts: int, limits: tuple[float, float]
) -> tuple[float, float]:
    """Widen the bounds of a figure about one of several equal parts that were sampled together.

    The imputations moved it by `shift`, which is its even share of the machine's errors. It may
    hold none of them, or all.
    """
    moves = (-shift, (parts - 1) * shift)
    return max(low + min(moves), limits[0]), min(high + max(moves), limits[1])


def expected_errors(
    stratum: Stratum, more: int, weight: float, random: np.random.Generator
) -> Values:
    """Draw how many more cases than estimated could be misread, after `more` grades.

    The new grades are taken to differ from the machine as often as those so far.
    """
    ungraded = stratum.ungraded
    doubtful = sum(stratum.cases[unit] for unit, grade in stratum.grades.items() if grade is None)
    if (left := len(ungraded) - more) <= 0:
        return np.full(IMPUTATIONS, float(doubtful))
    sample, graded = stratum.sample, len(stratum.sample) + more
    wrong = sum(answer != stratum.ruled for answer in sample) / max(len(sample), 1)
    unseen = weight * (_prior(stratum).sum() - _JEFFREYS)
    rates = random.beta(wrong * graded + unseen, (1 - wrong) * graded + _JEFFREYS, IMPUTATIONS)
    each = sum(stratum.cases[unit] for unit in ungraded) / len(ungraded)
    return np.asarray(abs(random.binomial(left, rates) - wrong * left) * each + doubtful)


def _prior(stratum: Stratum) -> Values:
    """Return the Jeffreys prior: half a case for each answer.

    On a numeric scale, only the machine's answer and the two ends get it.
    """
    answers = stratum.answers
    is_scale = all(answer.isdecimal() for answer in answers)
    possible = (answers[0], answers[-1], stratum.ruled) if is_scale else answers
    return np.array([_JEFFREYS if answer in possible else 0.0 for answer in answers])


def _categorical(concentrations: Values, units: int, random: np.random.Generator) -> Answers:
    """For each row, draw the answers' shares from a Dirichlet, and then each unit's answer."""
    shares = random.gamma(concentrations) + _SURE * (concentrations > 0)
    edges = np.cumsum(shares / shares.sum(axis=1, keepdims=True), axis=1)[:, :-1]
    drawn, answers = random.random((len(edges), units)), np.zeros((len(edges), units), np.int8)
    for edge in edges.T:
        answers += drawn >= edge[:, None]
    return answers
