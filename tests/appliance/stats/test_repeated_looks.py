"""Repeated looks at a limit: exact for a plain rate, and bounded in false alarms for the rest."""

import numpy as np
import pytest
from scipy.stats import binom, binomtest

import simulate_monitoring as simulated
from overread.stats.intervals import rate
from overread.stats.repeated_looks import Limit, Observed, breaches, effective_size

AT_LEAST_80 = Limit(0.8, is_minimum=True)
LOOK = 0.05 / 24


def month(hits, cases):
    found = rate(1.0 * (np.arange(cases) < hits), np.ones(cases))
    return Observed(*map(float, found[:3]), cases)


def looks(limit, *months, alike=0.0):
    shared = np.maximum(np.eye(len(months)), alike)
    return list(breaches(limit, months, shared))


@pytest.mark.parametrize("cases", [3, 11, 40, 1000])
def test_a_plain_rates_interval_gives_back_its_cases(cases):
    for hits in {1, 2, 5, 6, cases // 2, cases - 1, cases} & set(range(1, cases + 1)):
        found = month(hits, cases)
        assert effective_size(found.value, found.low) == pytest.approx(cases)


def test_one_period_gets_the_exact_binomial_test():
    [[found]] = looks(AT_LEAST_80, month(9, 20))
    assert (found.p, found.level) == pytest.approx((binom.cdf(9, 20, 0.8), LOOK))
    exact = binomtest(9, 20, alternative="less").proportion_ci(1 - LOOK)
    assert (found.value, found.bound) == pytest.approx((0.45, exact.high))
    assert looks(AT_LEAST_80, month(10, 20)) == [[]]  # its p is 0.0026, and the level 0.0021
    [[mirrored]] = looks(Limit(0.2, is_minimum=False), month(11, 20))
    assert (mirrored.p, mirrored.bound) == pytest.approx((found.p, 1 - found.bound))


def test_a_window_pools_its_usable_periods_at_its_share_of_the_level():
    *earlier, [found] = looks(AT_LEAST_80, month(26, 40), None, month(20, 30), month(33, 50))
    assert (earlier, found.periods) == ([[], [], []], (0, 2, 3))
    assert (found.p, found.level) == pytest.approx((binom.cdf(79, 120, 0.8), LOOK / 4))


def test_a_good_history_hides_no_drop_and_a_good_month_raises_no_alarm():
    found = looks(AT_LEAST_80, *[month(1000, 1000)] * 22, month(0, 20), month(20, 20))
    assert [at for at, each in enumerate(found) if each] == [22]


def test_the_same_patients_or_a_biased_figure_never_add_up():
    months = [month(28, 40)] * 24
    assert any(looks(AT_LEAST_80, *months))
    assert not any(looks(AT_LEAST_80, *months, alike=1))
    assert not any(looks(Limit(0.8, True, accumulates=False), *months))


def test_a_limit_of_100_percent_is_broken_by_one_miss_that_is_certain():
    perfect = Limit(1, is_minimum=True)
    assert [len(each) for each in looks(perfect, month(50, 50), month(49, 50))] == [0, 2]
    assert not any(looks(perfect, *[Observed(0.99, 0.9, 1, 50)] * 6))


def test_a_predictive_value_is_reported_on_its_own_scale():
    [[found]] = looks(Limit(0.5, True, is_predictive=True), Observed(0.2, 0.15, 0.26, 200))
    assert found.value == pytest.approx(0.2)
    assert 0.26 < found.bound < 0.5


@pytest.mark.parametrize(
    "scenario",
    [
        simulated.Scenario("plain", AT_LEAST_80, simulated.rates(0.8, 50)),
        simulated.Scenario("repeats", AT_LEAST_80, simulated.rates(0.8, 20, "14 cases each", 0.5)),
        simulated.Scenario("returning", AT_LEAST_80, simulated.returning(0.8, 50, 0.9)),
        simulated.of_two_classes("PPV at a prevalence of 10%", 20, 80),
    ],
    ids=lambda each: each.name,
)
def test_a_model_at_its_limit_seldom_raises_an_alarm(scenario):
    """tools/simulate_monitoring.py runs more figures, and more sites."""
    assert simulated.false_alarms(scenario, 300) <= 0.05


def test_a_drop_of_20_points_is_found_as_soon_late_as_early():
    for start in (1, 19):
        found = simulated.delay(AT_LEAST_80, 50, 0.2, start, 100)
        assert found.median <= 2
        assert found.found == 1
