import numpy as np
import pytest
from scipy import stats

from overread.core.cohort import Case, View
from overread.core.observation import Observation
from overread.core.stats import estimate


def observed(values_by_patient):
    return [
        Observation("", (Case("", f"p{patient}", View(""), {}),), value)
        for patient, values in enumerate(values_by_patient)
        for value in values
    ]


def test_one_item_a_patient_gets_scipys_wilson_interval():
    found = estimate(observed([[n < 27] for n in range(30)]), seed=0)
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
    _, *interval = estimate(observed(patients), seed=0)
    assert interval == pytest.approx(list(independent.confidence_interval), abs=0.006)


def test_copies_of_a_patients_result_do_not_narrow_the_interval():
    _, low, high = estimate(observed([[n < 20] * 25 for n in range(40)]), seed=0)
    assert high - low > 0.27


def test_patients_who_all_agree_do_not_give_an_interval_of_no_width():
    _, low, high = estimate(observed([[1, 0]] * 4), seed=0)
    assert [low, high] == pytest.approx(list(stats.binomtest(2, 4).proportion_ci(method="wilson")))


def test_one_patients_mean_has_no_interval():
    assert estimate(observed([[0.25, 0.75]]), seed=0, is_rate=False) == (0.5, None, None)
