"""Tests of one limit at repeated looks, with a bound on false alarms over all of them.

Each look tests the latest period alone, and pooled with those before it in a few windows. So a
long good history hides no late drop, and a small lasting drop adds up. Every test is Clopper and
Pearson's, at the effective size that the periods' own 95% intervals imply. For a plain rate that
is the exact binomial test. The tests share out the bound by Bonferroni's method, which holds
however they depend on each other.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from overread.stats.intervals import FEW, Values, Z

FALSE_ALARMS = 0.05
"""The most that the chance of any false alarm may be, over all limits and `HORIZON` looks."""
HORIZON = 24
WINDOWS = (2, 3, 6, 12, 24)
"""The numbers of periods that a look pools. Together they get as much as its own period alone."""

_TAIL = 0.025
_RARE_ODDS = 1 / 49
_ROUNDING = 1e-9


class Observed(NamedTuple):
    """One period's figure with its 95% interval. Periods are pooled in proportion to `cases`."""

    value: float
    low: float
    high: float
    cases: int


class Breach(NamedTuple):
    """A window that shows a limit to be broken. `bound` is the best figure that it allows."""

    periods: Sequence[int]
    value: float
    bound: float
    p: float
    level: float


@dataclass(frozen=True)
class Limit:
    """A limit on a figure that lies within `span`.

    Attributes:
        among: The number of limits that share the bound on false alarms.
        accumulates: Periods may be pooled, since their errors average out.
        is_predictive: Its odds are a ratio of two rates. Wherever it lies, its error is then as
            skewed as that of a rare event, so it is tested on a scale on which it is one.
    """

    value: float
    is_minimum: bool
    span: tuple[float, float] = (0, 1)
    among: int = 1
    accumulates: bool = True
    is_predictive: bool = False

    def is_broken_by(self, figure: float) -> bool:
        return self.loss(figure) > self.loss(self.value) + _ROUNDING

    def loss(self, figure: float) -> float:
        """Rescale a figure so that the best is 0 and the worst is 1."""
        least, most = self.span
        share = min(max((figure - least) / (most - least), 0), 1)
        return _with_odds_times(self._odds_factor, 1 - share if self.is_minimum else share)

    def figure(self, loss: float) -> float:
        (least, most), loss = self.span, _with_odds_times(1 / self._odds_factor, loss)
        return least + (1 - loss if self.is_minimum else loss) * (most - least)

    @cached_property
    def _odds_factor(self) -> float:
        """What brings the odds of a loss at the limit down to `_RARE_ODDS`."""
        if not (self.is_predictive and self.is_minimum and 0 < self.value < 1):
            return 1.0
        return min(_RARE_ODDS * self.value / (1 - self.value), 1)


@dataclass(frozen=True)
class _Period:
    """A period as a loss, with the bound that is `near` the best value and the `far` one."""

    loss: float
    near: float
    far: float
    cases: int

    @cached_property
    def size(self) -> float:
        """Its effective size when it is tested alone."""
        return effective_size(self.loss, self.near)

    @cached_property
    def pooled_size(self) -> float:
        """The lesser of the sizes that its two bounds imply.

        A sum of many periods is not skewed as each is, so the nearer bound alone would understate
        its error. A bound at the end of the scale implies nothing.
        """
        sizes = (self.size, effective_size(1 - self.loss, 1 - self.far))
        return min((size for size in sizes if size), default=1.0)


def spent(looks: int) -> float:
    """Return the bound on the chance of any false alarm in so many looks."""
    return min(FALSE_ALARMS * looks / HORIZON, 1.0)


def breaches(
    limit: Limit, periods: Sequence[Observed | None], alike: Values
) -> Iterator[list[Breach]]:
    """Yield, for each look, the windows that show the limit to be broken, the shortest first.

    A period with no usable figure is None. `alike` has the most that each two periods' errors
    could correlate. A look owes nothing to later periods, and finds nothing unless its own value is
    beyond the limit.
    """
    own = [each and _as_period(each, limit) for each in periods]
    for look, latest in enumerate(periods):
        if latest is None or not limit.is_broken_by(latest.value):
            yield []
            continue
        tests = (_test(limit, own, alike, *each) for each in _windows(limit, own, look))
        yield [each for each in tests if each]


def effective_size(share: float, low: float) -> float:
    """Return the number of independent cases for which a share would have this lower bound.

    It inverts `intervals.rate`. It is 0 if the bound says nothing.
    """
    if low <= _ROUNDING**2 or share - low <= _ROUNDING:
        return 0.0
    few = (FEW + 1e-6) / share
    if _tail(share, few, low) > _TAIL:
        return Z**2 * low * (1 - low) / (share - low) ** 2
    from scipy.optimize import brentq  # slow to import, and few commands need it

    return float(brentq(lambda size: _tail(share, size, low) - _TAIL, _ROUNDING, few))


def _with_odds_times(factor: float, share: float) -> float:
    return share if factor == 1 else share * factor / (share * factor + 1 - share)


def _as_period(observed: Observed, limit: Limit) -> _Period:
    near, far = sorted(map(limit.loss, (observed.low, observed.high)))
    return _Period(limit.loss(observed.value), near, far, observed.cases)


def _windows(
    limit: Limit, periods: Sequence[_Period | None], look: int
) -> Iterator[tuple[Sequence[int], float]]:
    """Yield the usable periods of each different window that ends at a look, and its level."""
    starts = (max(look + 1 - length, 0) for length in WINDOWS if limit.accumulates)
    windows = (tuple(at for at in range(start, look + 1) if periods[at]) for start in starts)
    pooled = [each for each in dict.fromkeys(windows) if len(each) > 1]
    level = spent(1) / limit.among
    yield (look,), level / 2 if pooled else level
    for each in pooled:
        yield each, level / 2 / len(pooled)


def _test(
    limit: Limit,
    periods: Sequence[_Period | None],
    alike: Values,
    window: Sequence[int],
    level: float,
) -> Breach | None:
    own, allowed = [each for at in window if (each := periods[at])], limit.loss(limit.value)
    cases = sum(each.cases for each in own)
    loss = min(sum(each.loss * each.cases for each in own) / cases, 1)
    # No loss at all is allowed by a limit of 100%, so there some period must show one by itself.
    if loss <= allowed or not any(each.near > 0 for each in own):
        return None
    size = own[0].size
    if len(own) > 1:
        errors = np.array([each.cases / cases / each.pooled_size**0.5 for each in own])
        size = 1 / float(errors @ alike[np.ix_(window, window)] @ errors)
    if not size or (p := _tail(loss, size, allowed)) > level:
        return None
    from scipy.special import betaincinv

    least = float(betaincinv(loss * size, (1 - loss) * size + 1, level))
    return Breach(window, limit.figure(loss), limit.figure(least), p, level)


def _tail(share: float, size: float, chance: float) -> float:
    """Return the binomial probability of at least this share, for any positive size."""
    from scipy.special import betainc

    return float(betainc(share * size, (1 - share) * size + 1, chance))
