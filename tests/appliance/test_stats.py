import numpy as np
import pytest
from scipy import stats

import simulate_statistics as simulation
from overread.core import gaps
from overread.core.cohort import Case, View
from overread.core.observation import Observation
from overread.core.stats import Sample, estimate, less


def observed(values_by_patient):
    seen = [
        Observation("", (Case("", f"p{patient}", View(""), {}),), value)
        for patient, values in enumerate(values_by_patient)
        for value in values
    ]
    return Sample.of(seen, 0)


def test_one_item_a_patient_gets_scipys_wilson_interval():
    found = estimate(observed([[n < 27] for n in range(30)]))[:3]
    assert found == pytest.approx((0.9, *stats.binomtest(27, 30).proportion_ci(method="wilson")))


def test_repeated_patients_get_scipys_clustered_bootstrap():
    random = np.random.default_rng(1)
    patients = [random.random(random.integers(1, 7)) < random.beta(1, 1) for _ in range(150)]
    independent = stats.bootstrap(
        ([sum(p) for p in patients], [len(p) for p in patients]),
        lambda hits, counts, axis: hits.sum(axis) / counts.sum(axis),
        paired=True,
        method="percentile",
        rng=2,
    )
    _, *interval = estimate(observed(patients))[:3]
    assert interval == pytest.approx(list(independent.confidence_interval), abs=0.006)


def test_copies_of_a_patients_result_do_not_narrow_the_interval():
    _, low, high = estimate(observed([[n < 20] * 25 for n in range(40)]))[:3]
    assert high - low > 0.27


def test_patients_who_all_agree_do_not_give_an_interval_of_no_width():
    _, low, high = estimate(observed([[1, 0]] * 4))[:3]
    assert [low, high] == pytest.approx(list(stats.binomtest(2, 4).proportion_ci(method="wilson")))


def test_no_difference_in_any_patient_leaves_room_for_those_unseen():
    unseen = stats.binomtest(0, 20).proportion_ci(method="wilson").high
    found = estimate(observed([[0, 0]] * 20), unit="difference")[:3]
    assert found == pytest.approx((0, -unseen, unseen))


def test_pairs_that_share_a_patient_are_one_cluster():
    cases = [Case("", f"p{n}", View(""), {}) for n in range(6)]
    couples = [(0, 1), (2, 3), (1, 2), (4, 5)]
    seen = [Observation("", (cases[a], cases[b]), 1) for a, b in couples]
    assert Sample.of(seen, 0).clusters.tolist() == [0, 0, 0, 1]


def test_auroc_is_mann_whitneys_under_every_resample():
    random = np.random.default_rng(0)
    values, positive = random.integers(5, size=40), random.random(40) < 0.4
    seen = [
        Observation(
            "", (Case("", f"p{n // 2}", View(""), {}),), v, {"label": ("no", "yes")[int(p)]}
        )
        for n, (v, p) in enumerate(zip(values, positive, strict=True))
    ]
    drawn = random.integers(20, size=20)
    rows = np.concatenate([2 * drawn, 2 * drawn + 1])
    for found, kept in zip(
        Sample.of(seen, 0, [drawn]).auroc("label"), (slice(None), rows), strict=True
    ):
        hits, misses = values[kept][positive[kept]], values[kept][~positive[kept]]
        assert found == pytest.approx(stats.mannwhitneyu(hits, misses)[0] / hits.size / misses.size)


def test_newcombes_worked_example():
    first, second = (
        estimate(observed([[i < k] for i in range(n)])) for k, n in ((56, 70), (48, 80))
    )
    assert less(first, second)[:3] == pytest.approx((0.2, 0.0524, 0.3339), abs=1e-4)


def test_a_perfect_sensitivity_in_few_positives_leaves_a_wide_gap():
    seen = [
        Observation(
            "", (Case("", f"{g}{n}", View(""), {}),), 1, {"group": g, "label": ("no", "yes")[n < 3]}
        )
        for g in "FM"
        for n in range(200)
    ]
    found = gaps.gap(Sample.of(seen, 0), lambda sample: sample.where(label="yes").mean())
    assert (found.value, found.low, found.p) == (0, 0, 1)
    assert found.high >= 1 - stats.binomtest(3, 3).proportion_ci(method="wilson").low


def test_intervals_cover_the_truth_with_correlated_images():
    assert 0.92 <= simulation.rate_coverage(60, 0.7, cohorts=600) <= 0.98
    assert 0.92 <= simulation.difference_coverage(60, 0.7, cohorts=600) <= 0.98


@pytest.mark.parametrize("sizes", [(30, 30), (12, 15, 20, 25)])
def test_a_fair_model_is_seldom_called_unfair_and_an_unfair_one_is(sizes):
    assert max(simulation.called_unfair(sizes, cohorts=400)) <= 0.07
    assert min(simulation.called_unfair(sizes, cohorts=20, handicap=0.6)) >= 0.8
