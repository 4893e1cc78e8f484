"""The chance that a good model passes a limit on a rate, and the grades that this would take."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from overread.stats import intervals
from overread.stats.intervals import Values
from overread.stats.power import effective_patients
from overread.stats.two_phase import FEWEST_GRADES

GOOD = 0.97
"""How often a good model is right. Its errors fall on cases independently."""

LIKELY, ASSURED = 0.7, 0.9
"""Under the first chance a criterion is doubtful. The advice is sized for the second."""

_DRAWS, _GROWTH, _MOST_PATIENTS = 400, 1.15, 3000

_UNSEEN_ERRORS = 4.0
"""About the most misreadings, for each grade, that a sample with none leaves open."""


def chance_of_rate(patients: Sequence[Hashable], limit: float) -> float:
    return _chance_of_rate(_cases_each(patients), limit)


def more_for_rate(patients: Sequence[Hashable], limit: float) -> int | None:
    """Return how many more patients like these would make a pass all but sure, if any would."""
    cases = _cases_each(patients) if patients else np.ones(1)
    size = len(cases)
    while size < _MOST_PATIENTS and limit < GOOD:
        size = math.ceil(size * _GROWTH)
        if _chance_of_rate(np.resize(cases, size), limit) >= ASSURED:
            return size - len(set(patients))
    return None


def chance_of_predictive_value(
    own: Sequence[Hashable], other: Sequence[Hashable], prevalence: float, limit: float
) -> float:
    """Return the chance for an answer whose own class has this prevalence."""
    ours, theirs = _cases_each(own), _cases_each(other)
    cases = np.concatenate([ours, theirs])
    hits, is_own = _right(cases), np.arange(len(cases)) < len(ours)
    rightly = intervals.rate(hits * is_own, np.broadcast_to(cases * is_own, hits.shape))
    wrongly = intervals.rate((cases - hits) * ~is_own, np.broadcast_to(cases * ~is_own, hits.shape))
    return float(np.mean(intervals.predictive_value(rightly, wrongly, prevalence).low >= limit))


def good_predictive_value(prevalence: float) -> float:
    return GOOD * prevalence / (GOOD * prevalence + (1 - GOOD) * (1 - prevalence))


def grades_for_rate(patients: Sequence[Hashable], limit: float) -> int:
    """Return about how many replies must be graded, if the judge has read them all rightly."""
    cases = len(patients)
    down = GOOD - intervals.wilson(GOOD, effective_patients(patients))[0]
    for grades in range(2 * FEWEST_GRADES, cases):
        shift = _UNSEEN_ERRORS / grades * (1 - grades / cases)
        if GOOD - math.hypot(shift, down + shift / 2) >= limit:
            return grades
    return cases


def _cases_each(patients: Sequence[Hashable]) -> Values:
    """Return each patient's number of cases. Beyond the most, more patients change little."""
    return np.array(list(Counter(patients).values())[:_MOST_PATIENTS], np.float64)


def _right(cases: Values) -> Values:
    drawn = np.random.default_rng(0).binomial(cases.astype(int), GOOD, (_DRAWS, len(cases)))
    return drawn.astype(np.float64)


def _chance_of_rate(cases: Values, limit: float) -> float:
    hits = _right(cases)
    return float(np.mean(intervals.rate(hits, np.broadcast_to(cases, hits.shape)).low >= limit))
