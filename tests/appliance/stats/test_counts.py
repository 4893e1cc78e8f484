"""The interval of a mean count of errors can decide a limit, and still covers."""

import numpy as np
import pytest
from scipy.stats import binomtest

from overread.analysis.comparison.difference_interval import contrast
from overread.battery.registry import metrics
from overread.stats.resampling import ClusteredSample, estimate
from simulate_counts import PATTERNS, wrong_verdicts


def sample(counts):
    return ClusteredSample.of_columns(100.0 * np.array(counts), np.arange(len(counts)), {}, 0)


def test_no_error_allows_for_five_in_each_draft_that_was_not_met():
    unmet = binomtest(0, 107).proportion_ci(method="wilson").high
    clean = sample([0] * 107)
    assert estimate(clean, unit="per_100")[:3] == pytest.approx((0, 0, 500 * unmet))
    metric = metrics()["drafting.wrong_sides_per_100"]
    change = contrast(metric, clean, clean, case_by_case=True).difference
    assert (change.low, change.high) == pytest.approx((-500 * unmet, 500 * unmet))


def test_one_more_error_never_lowers_the_upper_bound():
    random, counts, highs = np.random.default_rng(0), [0] * 60, []
    for place in random.geometric(0.1, 60) % 60:
        counts[place] = min(counts[place] + 1, 10)
        highs.append(estimate(sample(counts), unit="per_100").high)
    assert highs == sorted(highs)


@pytest.mark.parametrize("name", list(PATTERNS)[:6])
def test_a_limit_at_the_truth_is_seldom_passed_or_failed(name):
    passes, fails, _ = wrong_verdicts(name, 107, 12, 300)
    assert passes <= 0.04
    assert fails <= 0.06


def test_drafts_that_err_five_times_at_once_cannot_pass_by_being_unmet():
    # At 12 per 100, 107 drafts have none of them in 7% of cohorts.
    assert wrong_verdicts("Always 5 at once", 107, 12, 300)[0] <= 0.04
