"""Tests many paired differences at once, and adjusts each for the search among them."""

import numpy as np

from overread.stats.intervals import Values

FLIPS = 4000
_AT_ONCE = 500
_ROUNDING = 1e-4


def standardised(sums: Values) -> Values:
    """Return each comparison's total, over its standard error under no difference.

    `sums` has a row for each patient, with their summed differences in each comparison.
    """
    return np.asarray(sums.sum(0) / np.maximum(np.linalg.norm(sums, axis=0), _ROUNDING**3))


def max_t(sums: Values, seed: int) -> Values:
    """Return one-sided p-values for totals above 0, adjusted by Westfall and Young's max-T.

    Each draw swaps the two sides for a random half of the patients, in all comparisons at once.
    So comparisons that overlap, or that have too few changes to reach any level, cost little.
    """
    observed, sums = standardised(sums), sums[sums.any(axis=1)]
    if not sums.size:
        return np.ones(len(observed))
    scaled = (sums / np.maximum(np.linalg.norm(sums, axis=0), _ROUNDING**3)).astype(np.float32)
    random, largest = np.random.default_rng(seed), []
    for _ in range(FLIPS // _AT_ONCE):
        signs = 1 - 2 * random.integers(2, size=(_AT_ONCE, len(sums)), dtype=np.int8)
        largest.append((signs.astype(np.float32) @ scaled).max(axis=1))
    below = np.searchsorted(np.sort(np.concatenate(largest)), observed - _ROUNDING)
    return np.asarray((FLIPS - below + 1) / (FLIPS + 1))
