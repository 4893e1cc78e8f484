import numpy as np
import pytest
from scipy import stats

import simulate_statistics as simulation
from overread.core.cohort import Case, ImageRef
from overread.core.observation import Observation
from overread.stats import subgroups
from overread.stats.resampling import (
    ClusteredSample,
    Estimate,
    bootstrap,
    estimate,
    newcombe_difference,
)
from simulated_cohorts import Design


def observed(values_by_patient):
    seen = [
        Observation("", (Case("", f"p{patient}", ImageRef(""), {}),), value)
        for patient, values in enumerate(values_by_patient)
        for value in values
    ]
    return ClusteredSample.of(seen, 0)


@pytest.mark.parametrize(
    ("hits", "below", "above"),
    [
        (0, "wilson", "wilson"),
        (5, "exact", "wilson"),
        (6, "wilson", "wilson"),
        (24, "wilson", "wilson"),
        (25, "wilson", "exact"),
        (30, "wilson", "wilson"),
    ],
)
def test_one_item_a_patient_gets_scipys_intervals(hits, below, above):
    low, high = (stats.binomtest(hits, 30).proportion_ci(method=each) for each in (below, above))
    found = estimate(observed([[n < hits] for n in range(30)]))[:3]
    assert found == pytest.approx((hits / 30, low.low, high.high))


def test_repeated_patients_get_wilsons_interval_at_the_effective_size():
    """Of 40 patients with 2 cases, 18 have both right, 4 have one, and 18 have none."""
    found = estimate(observed([[1, 1]] * 18 + [[1, 0]] * 4 + [[0, 0]] * 18))
    size = 80 / ((36 + 2 * 2**2) / (80 / 4 + 2 * 2))
    half = 1.959964 / (2 * np.sqrt(size + 1.959964**2))
    assert found[:3] == pytest.approx((0.5, 0.5 - half, 0.5 + half))


def test_a_repeated_patient_does_not_let_a_miss_outscore_none():
    perfect, one_miss = (estimate(observed([[1, 1], [last], *[[1]] * 41])) for last in (1, 0))
    assert one_miss.low < perfect.low < 0.92


def test_the_first_error_does_not_lift_the_bound_of_a_few_patients():
    perfect, one_miss = (
        estimate(observed([[last] + [1] * 13, *[[1] * 14] * 4])) for last in (1, 0)
    )
    assert one_miss.low < perfect.low


@pytest.mark.parametrize(("unit", "value", "least"), [("score", 0.99, 0), ("grade", 9, 1)])
def test_identical_scores_leave_room_for_patients_who_were_not_met(unit, value, least):
    unmet = stats.binomtest(0, 50).proportion_ci(method="wilson").high
    found = estimate(observed([[value]] * 50), unit=unit)
    assert found.low <= value - unmet * (value - least) + 1e-9
    assert found.high > value


def test_scores_that_vary_little_are_worth_more_than_hits_and_misses():
    scores = np.random.default_rng(0).uniform(0.4, 0.6, (400, 1))
    _, low, high, _ = estimate(observed(scores), unit="score")
    by_t = stats.ttest_1samp(scores[:, 0], 0).confidence_interval()
    assert 0.48 < low < by_t.low < by_t.high < high < 0.52


def test_a_descriptive_statistic_is_not_certain_of_a_few_patients():
    sample = observed([[1]] * 8)
    found = estimate(sample, lambda drawn: drawn.mean())
    assert found.low == pytest.approx(stats.binomtest(8, 8).proportion_ci(method="wilson").low)
    one = np.arange(60) == 0
    assert estimate(observed([[1]] * 60), lambda drawn: drawn.only(one).mean())[:3] == (1, 0, 1)


def test_the_bootstrap_is_scipys_over_whole_patients():
    random = np.random.default_rng(1)
    patients = [random.random(random.integers(1, 7)) < random.beta(1, 1) for _ in range(150)]
    independent = stats.bootstrap(
        ([sum(p) for p in patients], [len(p) for p in patients]),
        lambda hits, counts, axis: hits.sum(axis) / counts.sum(axis),
        paired=True,
        method="percentile",
        rng=2,
    )
    _, *interval = bootstrap(observed(patients))[:3]
    assert interval == pytest.approx(list(independent.confidence_interval), abs=0.006)


def test_copies_of_a_patients_result_do_not_narrow_the_interval():
    _, low, high = estimate(observed([[n < 20] * 25 for n in range(40)]))[:3]
    assert high - low > 0.27


def test_patients_who_all_agree_do_not_give_an_interval_of_no_width():
    _, low, high = estimate(observed([[1, 0]] * 4))[:3]
    independent = stats.binomtest(4, 8).proportion_ci(method="exact")
    assert low < independent.low < independent.high < high


def test_no_difference_in_any_patient_leaves_room_for_those_unseen():
    unseen = stats.binomtest(0, 20).proportion_ci(method="wilson").high
    found = estimate(observed([[0, 0]] * 20), unit="difference")[:3]
    assert found == pytest.approx((0, -unseen, unseen))


def test_pairs_that_share_a_patient_are_one_cluster():
    cases = [Case("", f"p{n}", ImageRef(""), {}) for n in range(6)]
    couples = [(0, 1), (2, 3), (1, 2), (4, 5)]
    seen = [Observation("", (cases[a], cases[b]), 1) for a, b in couples]
    assert ClusteredSample.of(seen, 0).clusters.tolist() == [0, 0, 0, 1]


def test_auroc_is_mann_whitneys_under_every_resample():
    random = np.random.default_rng(0)
    values, positive = random.integers(5, size=40), random.random(40) < 0.4
    seen = [
        Observation(
            "", (Case("", f"p{n // 2}", ImageRef(""), {}),), v, {"label": ("no", "yes")[int(p)]}
        )
        for n, (v, p) in enumerate(zip(values, positive, strict=True))
    ]
    drawn = random.integers(20, size=20)
    rows = np.concatenate([2 * drawn, 2 * drawn + 1])
    for found, kept in zip(
        ClusteredSample.of(seen, 0, [drawn]).auroc("label"), (slice(None), rows), strict=True
    ):
        hits, misses = values[kept][positive[kept]], values[kept][~positive[kept]]
        assert found == pytest.approx(stats.mannwhitneyu(hits, misses)[0] / hits.size / misses.size)


def test_newcombes_worked_example():
    first, second = (
        estimate(observed([[i < k] for i in range(n)])) for k, n in ((56, 70), (48, 80))
    )
    assert newcombe_difference(first, second)[:3] == pytest.approx((0.2, 0.0524, 0.3339), abs=1e-4)


def test_a_bound_that_was_clipped_to_the_end_of_its_scale_still_gives_a_difference():
    found = newcombe_difference(Estimate(0.7, 0.4, 1), Estimate(0.4, 0, 0.8))
    assert found[:3] == pytest.approx((0.3, 0.3 - 0.5, 0.3 + 0.5))
    assert newcombe_difference(Estimate(0.7, 0.4, 1), Estimate()) == Estimate()


def test_a_perfect_sensitivity_in_few_positives_leaves_a_wide_gap():
    seen = [
        Observation(
            "",
            (Case("", f"{g}{n}", ImageRef(""), {}),),
            1,
            {"group": g, "label": ("no", "yes")[n < 3]},
        )
        for g in "FM"
        for n in range(200)
    ]
    sample = subgroups.with_large_groups(ClusteredSample.of(seen, 0), "FM")
    found = subgroups.gap(sample.where(label="yes"))
    assert (found.value, found.low, found.p) == (0, 0, 1)
    assert found.high >= 1 - stats.binomtest(3, 3).proportion_ci(method="wilson").low


@pytest.mark.slow
@pytest.mark.parametrize("name", simulation.SCENARIOS)
def test_a_limit_at_the_truth_is_seldom_passed_or_failed(name):
    """These designs are those on which simpler methods did worst."""
    designs = [
        Design(30, "one patient twice", 0.9, 0),
        Design(11, "14 cases each", 0.5, 0.9),
        Design(11, "one case each", 0.95, 0),
        Design(20, "a tenth have 10", 0.5, 0.9),
        Design(60, "a tenth have 10", 0.8, 0.9),
    ]
    cells = simulation.cells(simulation.SCENARIOS[name], designs, cohorts := 1500)
    for _, outcome in cells:
        for found, most in ((outcome.passes, 0.04), (outcome.fails, 0.06)):
            assert found <= most + 2 * np.sqrt(most * (1 - most) / cohorts), outcome
    assert max(outcome.passes + outcome.fails for _, outcome in cells) > 0


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [(30, 30), (12, 15, 20, 25)])
def test_a_fair_model_is_seldom_called_unfair_and_an_unfair_one_is(sizes):
    random, owners = np.random.default_rng(3), np.repeat(np.arange(sum(sizes)), 3)
    groups = np.repeat(np.arange(len(sizes)), sizes)[owners]

    def called_unfair(cohorts, handicap):
        calls = []
        for _ in range(cohorts):
            chances = random.beta(2, 0.5, sum(sizes))[owners] * (1 - handicap * (groups == 0))
            right = 1.0 * (random.random(len(owners)) < chances)
            found = subgroups.gap(
                ClusteredSample.of_columns(right, owners, {"group": groups.astype(str)}, 0)
            )
            calls.append((found.low > 0, found.p < 0.05))
        return np.mean(calls, axis=0)

    assert max(called_unfair(300, 0)) <= 0.07
    assert min(called_unfair(20, 0.75)) >= 0.8
