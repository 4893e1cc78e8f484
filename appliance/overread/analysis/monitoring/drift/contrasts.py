"""Tests whether a share of the patients differs between a baseline and a period.

A difference warns only if it is both unlikely to be chance and large enough to matter.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from overread.analysis.monitoring.drift.records import (
    TITLES,
    DriftCheck,
    DriftKind,
    Shift,
)
from overread.analysis.overview.words import listed, whole_percent
from overread.stats.significance import fisher_p, holm
from overread.stats.subgroups import SMALLEST_GROUP

CHANCE = 0.02
"""The most that the tests warn of an unchanged period. The four kinds of test share it evenly."""

SMALLEST_EFFECT = 0.2
"""Cohen's h, as between 50% and 60%, or between 3% and 7%."""

_QUANTILES = (0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95)
_SENSITIVE_FROM = 50


class Share(NamedTuple):
    """`k` of `n` patients. A share that was corrected has a `k` that need not be whole."""

    k: float
    n: int

    @property
    def value(self) -> float:
        return self.k / self.n

    @property
    def rest(self) -> "Share":
        return Share(self.n - self.k, self.n)

    @property
    def is_small(self) -> bool:
        """Whether it would give away the number of patients in a small group."""
        return 0 < self.k < SMALLEST_GROUP or 0 < self.rest.k < SMALLEST_GROUP

    def __str__(self) -> str:
        if not self.is_small:
            return whole_percent(self.value)
        if self.n < 2 * SMALLEST_GROUP:
            return "some"
        few = f"fewer than {SMALLEST_GROUP} of {self.n:,}"
        return few if self.k < SMALLEST_GROUP else f"all but {few}"


class Contrast(NamedTuple):
    """One share on both sides.

    Attributes:
        text: The warning, if it comes to one.
        effect: The size of the difference, as Cohen's h.
    """

    text: str
    before: Share
    after: Share
    p: float
    effect: float


@dataclass(slots=True)
class Comparison:
    """What one kind of drift has found so far.

    Attributes:
        tested: For each subject, all the ways in which it was tested.
        certain: The shifts that need no test.
        fewest: The patients on the smaller side.
    """

    kind: DriftKind
    tested: dict[str, Sequence[Contrast]] = field(default_factory=dict)
    certain: list[Shift] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    fewest: int = _SENSITIVE_FROM

    def lacks(self, subjects: Sequence[str], why: str) -> None:
        if subjects:
            self.notes.append(f"Not compared: {listed(subjects, most=8)}, as {why}.")

    def decided(self) -> DriftCheck:
        """Adjust by Bonferroni's method within a subject, and by Holm's over the subjects."""
        best = {name: _strongest(own) for name, own in self.tested.items() if own}
        raw = [found.p * len(self.tested[name]) if found else 1 for name, found in best.items()]
        shifts, notes = list(self.certain), list(self.notes)
        for p, name in sorted(zip(holm(raw), best, strict=True)):
            found = best[name]
            if found and p <= CHANCE / 4 and all(name != each.subject for each in self.certain):
                shifts.append(_shift(name, found, p))
        if best and self.fewest < _SENSITIVE_FROM:
            notes.append(f"With under {_SENSITIVE_FROM} patients, only a very large shift shows.")
        compared = tuple(dict.fromkeys([*self.tested, *(each.subject for each in shifts)]))
        return DriftCheck(
            kind=self.kind,
            title=TITLES[self.kind],
            state="warning" if shifts else "none_found" if compared else "not_compared",
            compared=compared,
            shifts=tuple(shifts),
            notes=tuple(notes),
        )


def contrast(opening: str, before: Share, after: Share, p: float | None = None) -> Contrast:
    """Compare two shares, by Fisher's exact test unless `p` is given. `opening` names the share."""
    p = _fisher(before, after) if p is None else p
    effect = abs(_angle(after) - _angle(before))
    return Contrast(moved(opening, before, after), before, after, p, effect)


def moved(opening: str, before: Share, after: Share) -> str:
    return f"{opening} went from {before} in the baseline to {after}."


def along_a_scale(
    before: Mapping[int, int], after: Mapping[int, int], tolerance: int = 0
) -> Iterator[tuple[int, bool, Contrast]]:
    """Cut two histograms at their common quantiles, and compare the shares on the side that grew.

    The outer cuts find a change in a few of the patients. Each contrast comes after the first step
    above its cut, and whether it is about the upper side. Its effect is what is left after moving
    the period back by the `tolerance`.
    """
    pooled = np.repeat([*before, *after], [*before.values(), *after.values()])
    steps = np.quantile(pooled, _QUANTILES, method="inverted_cdf").astype(int)
    # Where many patients have one value, the step below it is a cut too.
    ties = [step for step in steps if np.mean(pooled == step) > _QUANTILES[2]]
    cuts = {*(steps + 1).tolist(), *map(int, ties)}
    for cut in sorted(each for each in cuts if pooled.min() < each <= pooled.max()):
        was, now = _from(before, cut), _from(after, cut)
        is_higher = now.value > was.value
        sign = 1 if is_higher else -1
        effect = max(
            sign * (_angle(_from(after, at)) - _angle(_from(before, at - sign * tolerance)))
            for at in (cut, cut + sign * tolerance)
        )
        shares = (was, now) if is_higher else (was.rest, now.rest)
        yield cut, is_higher, contrast("", *shares)._replace(effect=effect)


def _from(histogram: Mapping[int, int], cut: int) -> Share:
    return Share(sum(n for step, n in histogram.items() if step >= cut), sum(histogram.values()))


def _angle(share: Share) -> float:
    return 2 * math.asin(math.sqrt(share.value))


def _fisher(before: Share, after: Share) -> float:
    """Return twice the smaller of the test's two tails."""
    was, now = (round(before.k), before.n), (round(after.k), after.n)
    return min(2 * fisher_p(*was, *now), 2 * fisher_p(*now, *was), 1)


def _strongest(contrasts: Sequence[Contrast]) -> Contrast | None:
    """Return the surest contrast that is large enough. Of two alike, it is the one that grew."""
    large = (each for each in contrasts if each.effect >= SMALLEST_EFFECT)
    return min(
        large, key=lambda e: (float(f"{e.p:.6g}"), e.after.value < e.before.value), default=None
    )


def _shift(subject: str, found: Contrast, p: float) -> Shift:
    before, after = (None if side.is_small else side.value for side in (found.before, found.after))
    # With the other figures, a p-value would give a small group's count away.
    shown = None if before is None or after is None else p
    return Shift(subject=subject, text=found.text, before=before, after=after, p=shown)
