"""The ROC curve and its area against SciPy and counting, and the pick of a threshold."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.stats import mannwhitneyu

import simulate_thresholds
from overread.stats import roc
from overread.stats.resampling import ClusteredSample


def scored(positives, negatives, patients=None):
    values = np.array([*positives, *negatives], float)
    labels = np.array(["yes"] * len(positives) + ["no"] * len(negatives))
    who = np.arange(len(values)) if patients is None else np.array(patients)
    return ClusteredSample.of_columns(values, who, {"label": labels}, 0)


@pytest.mark.parametrize("digits", [0, 1, 2, 9])
def test_the_area_is_mann_and_whitneys_and_each_point_is_what_its_threshold_gives(digits):
    random = np.random.default_rng(digits)
    positives, negatives = random.beta(3, 2, 40).round(digits), random.beta(2, 3, 90).round(digits)
    sample = scored(positives, negatives)
    expected = mannwhitneyu(positives, negatives).statistic / (40 * 90)
    value, low, high, _ = roc.area_interval(sample)
    assert low < value == pytest.approx(expected)
    assert value < high
    start, *points = roc.curve(sample)
    assert (start.threshold, start.sensitivity, start.specificity) == (None, 0, 1)
    for point in points:
        assert point.sensitivity == np.mean(positives >= point.threshold)
        assert point.specificity == np.mean(negatives < point.threshold)
    x, y = np.array([(1 - each.specificity, each.sensitivity) for each in (start, *points)]).T
    assert np.trapezoid(y, x) == pytest.approx(expected)


def test_a_case_with_no_answer_loses_to_every_other_even_at_the_ends():
    sample = scored([1, 1, 0, roc.UNANSWERED["yes"]], [0, 1, roc.UNANSWERED["no"]])
    assert roc.area_interval(sample).value == pytest.approx((1.5 + 1.5 + 0.5) / 12)
    first, *_, last = roc.curve(sample)
    assert (first.specificity, last.sensitivity) == (2 / 3, 3 / 4)


def test_with_no_probability_or_one_label_there_is_no_area():
    assert roc.area_interval(scored(*([each] for each in roc.UNANSWERED.values()))).value is None
    assert roc.area_interval(scored([0.9, 0.8], [])).value is None


def test_repeating_each_patients_study_does_not_narrow_the_interval():
    positives, negatives = np.linspace(0.3, 0.9, 20), np.linspace(0.1, 0.6, 20)
    once = roc.area_interval(scored(positives, negatives))
    five = roc.area_interval(scored(positives.repeat(5), negatives.repeat(5), np.arange(200) // 5))
    assert five.value == pytest.approx(once.value)
    assert five.low <= once.low + 0.005


def test_a_long_curve_is_thinned_and_keeps_its_ends():
    random = np.random.default_rng(0)
    points = roc.curve(scored(random.beta(3, 2, 900), random.beta(2, 3, 900)))
    assert 90 < len(points) <= 101
    assert [(each.sensitivity, each.specificity) for each in (points[0], points[-1])] == [
        (0, 1),
        (1, 0),
    ]


def test_the_points_for_a_report_are_eleven_patients_apart():
    random = np.random.default_rng(0)
    sample = scored(random.beta(3, 2, 60), random.beta(2, 3, 65), np.arange(125) // 2)
    cuts = [2, *(point.threshold for point in roc.coarse_curve(sample)[1:])]
    assert len(cuts) > 5
    for upper, lower in pairwise(cuts):
        assert sample.only((sample.values >= lower) & (sample.values < upper)).patients >= 11
    assert cuts[-1] <= sample.values.min()
    assert roc.coarse_curve(scored([0.9] * 5, [0.1] * 5)) == ()


@pytest.mark.parametrize(
    ("positives", "target", "expected"),
    [(19, 0.9, 0.15), (18, 0.9, 0.05), (19, 0.95, 0.05), (18, 0.95, None), (29, 0.8, 0.55)],
)
def test_the_threshold_lies_under_the_positive_whose_rank_meets_the_target(
    positives, target, expected
):
    """The k-th lowest of n is expected to miss k/(n + 1), and the k-th lowest here is k/10."""
    scores = np.minimum(np.arange(1, positives + 1) / 10, 1)
    assert roc.pick_threshold(scored(scores, []), target) == expected


def test_probabilities_near_one_keep_the_digits_that_tell_them_apart():
    threshold = roc.pick_threshold(scored([0.9999995] * 20, [0.9999991] * 20), 0.9)
    assert threshold == 0.9999993


def test_no_threshold_catches_what_the_model_declined():
    def picked(declined):
        positives = [roc.UNANSWERED["yes"]] * declined + [0.3] + [0.9] * (19 - declined)
        return roc.pick_threshold(scored(positives, [0.1]), 0.9)

    assert [picked(each) for each in (0, 1, 2, 3)] == [0.6, 0.2, 0.2, None]


def test_the_positives_needed():
    assert [roc.positives_needed(each) for each in (0.8, 0.95, 0.99)] == [11, 19, 99]


@pytest.mark.parametrize("shape", simulate_thresholds.SHAPES)
@pytest.mark.parametrize("area", [0.9, 0.995])
def test_the_interval_of_the_area_holds_the_truth(shape, area):
    above, below, _ = simulate_thresholds.area_errors(shape, area, (20, 200), (1, 1, 2, 3, 5), 200)
    assert above <= 0.04
    assert above + below <= 0.07


def test_the_judged_sensitivity_holds_the_truth_and_the_pick_meets_its_target_on_average():
    above, below, mean, _ = simulate_thresholds.picked_errors(0.9, 100, (1, 1, 2, 3, 5), 600)
    assert above <= 0.04
    assert above + below <= 0.07
    assert 0.89 < mean < 0.93
