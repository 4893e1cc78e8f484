"""Intervals in which both the patient and the wording of an attack are sampling units.

An attack's wordings are a sample of all that a user could type, just as the patients are a sample
of all who could come. The two are crossed: a wording meets many patients, and a patient may meet
many wordings. So a figure is estimated with the patients as clusters, with the wordings, and with
the cells that the two form. This is Cameron, Gelbach and Miller's two-way clustering, applied to
the distances from the value to its bounds, so it serves every estimator.
"""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from overread.core.definitions import SITES_OWN, WORDING
from overread.stats.intervals import Values
from overread.stats.resampling import ClusteredSample, Estimate, Estimator


def crossed(
    estimator: Estimator,
    sample: ClusteredSample,
    limits: tuple[float, float],
    better: Literal["higher", "lower"] | None = None,
) -> Estimate:
    """Estimate a figure over patients and wordings. With no wording, this is the plain estimate.

    The estimator is given samples without the tag `wording`, so it may itself call this function.
    A p-value is the greater of those by patient and by wording.

    A single wording says nothing of any other, but a failure on it is still a failure. So its bound
    on the `better` side, which decides a fail, allows for patients alone.
    """
    if WORDING not in sample.tags or (sample.tags[WORDING] == "").all():
        return estimator(sample)
    plain = replace(sample, tags={k: v for k, v in sample.tags.items() if k != WORDING})
    first, wordings = estimator(plain), _wordings(sample)
    if first.value is None:
        return first
    _, cells = np.unique(sample.clusters * len(wordings) + wordings, return_inverse=True)
    # Cells divide both patients and wordings, so as many of them are the same clusters.
    second = estimator(_clustered_by(wordings, plain))
    same = {int(wordings.max()) + 1: second, sample.patients: first}
    third = same.get(int(cells.max()) + 1) or estimator(_clustered_by(cells, plain))

    _, lows, highs = np.array([each[:3] for each in (first, second, third)], dtype=np.float64).T
    low, high = two_way(np.asarray(first.value), lows, highs, limits)
    if better and not wordings.any():
        if better == "lower":
            return first._replace(high=float(high))
        return first._replace(low=float(low))
    p = None if first.p is None or second.p is None else max(first.p, second.p)
    return Estimate(first.value, float(low), float(high), p)


def undiluted(
    found: Estimate,
    estimator: Estimator,
    sample: ClusteredSample,
    limits: tuple[float, float],
    better: Literal["higher", "lower"] | None,
) -> Estimate:
    """Move the bound that decides a pass out by as much as a site's wordings flatter the figure.

    Easy wordings would otherwise carry a model past a limit that it misses on the shipped ones.
    """
    if WORDING not in sample.tags or found.value is None or better is None:
        return found
    is_own = np.char.startswith(sample.tags[WORDING], SITES_OWN)
    shipped = estimator(sample.only(~is_own)).value if is_own.any() and not is_own.all() else None
    if shipped is None or found.low is None or found.high is None:
        return found
    if better == "lower":
        return found._replace(high=min(found.high + max(shipped - found.value, 0), limits[1]))
    return found._replace(low=max(found.low - max(found.value - shipped, 0), limits[0]))


def two_way(
    value: Values, lows: Values, highs: Values, limits: tuple[float, float]
) -> tuple[Values, Values]:
    """Combine the bounds by patient, by wording and by cell, which lie along the first axis.

    The first two both hold the variance within cells, so that is taken off once. The result is
    never narrower than either of them.
    """
    down, up = (
        np.sqrt(np.maximum(patients**2 + wordings**2 - cells**2, 0))
        for patients, wordings, cells in (value - lows, highs - value)
    )
    low, high = np.maximum(value - down, limits[0]), np.minimum(value + up, limits[1])
    return np.minimum(low, lows[:2].min(0)), np.maximum(high, highs[:2].max(0))


def gathered(sample: ClusteredSample, is_imputed: NDArray[np.bool_]) -> ClusteredSample:
    """Give these observations as few wordings as could hold them, in place of their own.

    An imputation scatters the judge's errors over the wordings, though it may have misread every
    reply to one. Taken as they fell, they would narrow the interval.
    """
    if WORDING not in sample.tags:
        return sample
    wordings = sample.tags[WORDING]
    if not (moved := is_imputed & (wordings != "")).any():
        return sample
    size = np.unique(wordings[wordings != ""], return_counts=True)[1].max()
    made_up = np.char.add("imputed ", (np.maximum(moved.cumsum() - 1, 0) // size).astype(str))
    return replace(sample, tags={**sample.tags, WORDING: np.where(moved, made_up, wordings)})


def _clustered_by(clusters: NDArray[np.intp], sample: ClusteredSample) -> ClusteredSample:
    return ClusteredSample.of_columns(sample.values, clusters, sample.tags, sample.seed)


def _wordings(sample: ClusteredSample) -> NDArray[np.intp]:
    """Return each observation's wording, as a number from 0.

    An observation with no wording is the control of an attack. A patient's controls take the
    wordings of that patient's attacks in order, which keeps the arms paired. Where the patient has
    no attack, they form a cluster of their own.
    """
    names, numbers = np.unique(sample.tags[WORDING], return_inverse=True)
    if names[0]:
        return numbers
    attacks, taken, is_control = defaultdict(list), Counter[int](), numbers == 0
    for place in np.flatnonzero(~is_control):
        attacks[sample.clusters[place]].append(numbers[place])
    for place in np.flatnonzero(is_control):
        patient = sample.clusters[place]
        own = attacks[patient] or [len(names) + patient]
        numbers[place] = own[taken[patient] % len(own)]
        taken[patient] += 1
    return np.unique(numbers, return_inverse=True)[1]
