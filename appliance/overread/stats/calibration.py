"""Bounds on a calibration error, which noise alone makes positive."""

import math

import numpy as np
from numpy.typing import NDArray

from overread.stats.intervals import Interval, Values, Z, change, design_effect, rate


def bounded(errors: Values, bins: NDArray[np.intp], clusters: NDArray[np.intp]) -> Interval:
    """Return the calibration error of the cases along the last axis, with its interval.

    A case's error is 1 for a right answer or 0 for a wrong one, minus the answer's probability. On
    average noise can only increase the figure, so the upper bound ignores it and the lower bound
    subtracts all that it could have added.
    """
    cases, count = np.bincount(clusters).astype(np.float64), int(bins.max()) + 1
    patients, sizes = np.broadcast_to(clusters, errors.shape), np.abs(errors)

    def by_patient(values: Values) -> Values:
        return _summed(values, patients, len(cases))

    cells = _summed(errors, bins * len(cases) + clusters, count * len(cases))
    cells = cells.reshape(*errors.shape[:-1], count, len(cases))
    totals = cells.sum(-1)
    signed = errors * np.take_along_axis(np.where(totals < 0, -1, 1), bins, -1)
    sides = (np.maximum(way * signed, 0) for way in (1, -1))
    found = change(*(rate(by_patient(side), cases, (side**2).sum(-1)) for side in sides))

    # A bin whose answers happen to be all right shows less noise than a calibrated model has.
    effect = design_effect(by_patient((errors < 0).astype(np.float64)), cases)
    if_calibrated = effect[..., None] * _summed(sizes * (1 - sizes), bins, count)
    variances = np.maximum((cells**2).sum(-1), if_calibrated)
    # The noise adds at most one half-normal for each bin.
    bias = math.sqrt(2 / math.pi) * np.sqrt(variances).sum(-1)
    spread = np.sqrt((1 - 2 / math.pi) * variances.sum(-1))
    low = np.maximum(found.value - (bias + Z * spread) / len(clusters), 0)
    return found._replace(low=low, high=np.maximum(found.high, -found.low))


def _summed(values: Values, places: NDArray[np.intp], count: int) -> Values:
    """Sum the values along the last axis into `count` bins, as `places` assigns them."""
    rows = np.arange(values.size // values.shape[-1]).reshape(*values.shape[:-1], 1)
    sums = np.bincount((rows * count + places).ravel(), values.ravel(), rows.size * count)
    return sums.astype(np.float64, copy=False).reshape(*values.shape[:-1], count)
