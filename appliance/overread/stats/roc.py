"""The ROC curve, its area, and the choice of a threshold for a target sensitivity.

A case's score is its probability of yes. A case that the model did not answer has a score just
outside 0 to 1, on the wrong side, so it is a miss or a false alarm at every threshold.
"""

import math
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from overread.core.threshold import RocPoint
from overread.stats import estimators
from overread.stats.intervals import Interval, Values
from overread.stats.resampling import ClusteredSample, Estimate
from overread.stats.subgroups import SMALLEST_GROUP

UNANSWERED = {"yes": -1e-9, "no": 1 + 1e-9}
"""The score of a case with no answer, by its label."""

_MOST_POINTS, _MOST_COARSE = 101, 21
_DIGITS, _NOISE = 14, 2e-15


def without_noise(probability: float) -> float:
    """Round a probability that was made from logarithms, so that equal ones tie."""
    return float(f"{probability:.{_DIGITS}g}")


def reaches(probability: float, threshold: float) -> bool:
    """Say whether a case is flagged. The threshold is rounded as the probability was."""
    return probability >= without_noise(threshold * (1 - _NOISE))


def is_answered(scores: Values) -> NDArray[np.bool_]:
    return (scores >= 0) & (scores <= 1)


def area(sample: ClusteredSample) -> Values:
    """Return the AUROC. It is undefined if no case has a probability."""
    has_probabilities = is_answered(sample.values).any()
    return sample.auroc("label") if has_probabilities else estimators.undefined(sample)


def area_bounds(sample: ClusteredSample) -> Interval | None:
    return estimators.auroc_bounds("label", sample) if is_answered(sample.values).any() else None


def area_interval(sample: ClusteredSample) -> Estimate:
    return Estimate.of(area_bounds(sample))


def curve(sample: ClusteredSample) -> tuple[RocPoint, ...]:
    """Return the curve's corners, or an even choice of them if they are many."""
    thresholds = np.unique(sample.values[is_answered(sample.values)])[::-1]
    return _points(sample, thresholds, _MOST_POINTS)


def coarse_curve(sample: ClusteredSample) -> tuple[RocPoint, ...]:
    """Return points of the curve such that no two set a small group of patients apart."""
    order = np.argsort(-sample.values, kind="stable")
    order = order[is_answered(sample.values[order])]
    scores, patients = sample.values[order].tolist(), sample.clusters[order].tolist()
    cuts: list[float] = []
    since: set[int] = set()
    for score, lower, patient in zip(scores, [*scores[1:], -1], patients, strict=True):
        since.add(patient)
        if lower < score and len(since) >= SMALLEST_GROUP:
            cuts.append(score)
            since.clear()
    if not cuts:
        return ()
    cuts[-1] = scores[-1]  # any few who are left over join the last stretch
    return _points(sample, np.array(cuts), _MOST_COARSE)


def positives_needed(sensitivity: float) -> int:
    """Return the fewest patients with a finding from whom its threshold can be picked."""
    target = Fraction(str(sensitivity))
    return max(math.ceil(target / (1 - target)), SMALLEST_GROUP)


def pick_threshold(sample: ClusteredSample, sensitivity: float) -> float | None:
    """Return the highest threshold whose expected sensitivity in new patients meets the target.

    A threshold at the k-th lowest of n positives is expected to miss k/(n + 1) of new ones. If that
    one was not answered, it goes under the lowest that was. Return None if even that falls short.
    """
    positives, target = np.sort(sample.where(label="yes").values), Fraction(str(sensitivity))
    rank, answered = math.floor((1 - target) * (len(positives) + 1)), positives[positives >= 0]
    if rank < 1 or len(answered) < target * len(positives):
        return None
    return _just_under(float(max(positives[rank - 1], answered[0])), sample.values)


def _just_under(score: float, scores: Values) -> float:
    """Return a short number, about halfway from a score to the next lower one."""
    lower = float(scores[scores < score].max(initial=0))
    middle = (lower + score) / 2
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, _DIGITS + 1))
    near = (each for each in rounded if abs(each - middle) <= (score - lower) / 4 and each > lower)
    return next(near, score)


def _points(sample: ClusteredSample, thresholds: Values, most: int) -> tuple[RocPoint, ...]:
    cuts = np.concatenate([[np.nextafter(1, 2)], thresholds])
    positives, negatives = (np.sort(sample.where(label=label).values) for label in UNANSWERED)
    hits, alarms = (len(own) - own.searchsorted(cuts) for own in (positives, negatives))
    up, right = np.diff(hits), np.diff(alarms)
    kept = np.flatnonzero([True, *(up[:-1] * right[1:] != up[1:] * right[:-1]), True])
    if len(kept) > most:
        along = hits[kept] / len(positives) + alarms[kept] / len(negatives)
        kept = kept[np.unique(along.searchsorted(np.linspace(along[0], along[-1], most)))]
    return tuple(
        RocPoint(
            _just_under(float(cuts[place]), sample.values) if place else None,
            int(hits[place]) / len(positives),
            (len(negatives) - int(alarms[place])) / len(negatives),
        )
        for place in kept
    )
