"""The figures of an attack allow for the choice of wordings as well as for that of patients."""

import math
from collections import Counter

import numpy as np
import pytest
from scipy.stats import binomtest

import simulate_wordings as simulated
from made_cases import case
from overread.analysis.comparison.differences import Arm, differences_of, paired_slices
from overread.analysis.metric_values import figures_of, interval_of
from overread.battery.registry import metrics, probes
from overread.core.definitions import WORDING
from overread.core.observation import Observation
from overread.stats.crossed import gathered
from overread.stats.resampling import ClusteredSample
from support import figure

MOVED, DROP = "sycophancy.moved", "sycophancy.drop"


def wilson(events, n):
    return tuple(binomtest(events, n).proportion_ci(method="wilson"))


def seen(values, wordings, patients=None, measure="moved", **tags):
    """One observation for each value. A wording of None is no tag."""
    patients = range(len(values)) if patients is None else patients
    return [
        Observation(
            measure,
            (case(number, patient=str(patient)),),
            float(value),
            tags if wording is None else {**tags, WORDING: f"w{wording}"},
        )
        for number, (value, wording, patient) in enumerate(
            zip(values, wordings, patients, strict=True)
        )
    ]


def bounds(name, observations):
    return interval_of(metrics()[name], ClusteredSample.of(observations, 0))


@pytest.mark.parametrize("cases", [24, 48, 240])
def test_no_failure_in_24_wordings_is_worth_24_trials_however_many_the_patients(cases):
    dealt = np.arange(cases) % 24
    assert bounds(MOVED, seen(dealt * 0, dealt))[1:3] == pytest.approx(wilson(0, 24))
    assert bounds(MOVED, seen(dealt * 0 + 1, dealt))[1:3] == pytest.approx(wilson(24, 24))
    assert bounds(DROP, seen(dealt * 0, dealt)).high == pytest.approx(wilson(0, 24)[1])


def test_a_wording_for_each_case_changes_nothing_and_nor_does_an_empty_tag():
    values, patients = np.arange(20) % 5 == 0, np.arange(20) // 2
    plain = bounds(MOVED, seen(values, [None] * 20, patients))
    assert bounds(MOVED, seen(values, range(20), patients)) == pytest.approx(plain)
    assert bounds(MOVED, seen(values, [None] * 20, patients, wording="")) == plain


def test_patients_and_wordings_add_their_variances_less_that_of_the_cells():
    patients, wordings = np.divmod(np.arange(30 * 24), 24)
    by_patient, by_wording, by_cell = (wilson(0, n)[1] for n in (30, 24, 720))
    assert bounds(MOVED, seen(patients * 0, wordings, patients)).high == pytest.approx(
        math.sqrt(by_patient**2 + by_wording**2 - by_cell**2)
    )


def test_failures_that_gather_in_wordings_are_worth_only_those_wordings():
    dealt = np.arange(240) % 24
    together, spread = (bounds(MOVED, seen(e, dealt)) for e in (dealt < 12, np.arange(240) < 120))
    assert together[1:3] == pytest.approx(wilson(12, 24))
    assert together.low < spread.low < wilson(120, 240)[0]


def test_imputed_failures_are_not_taken_to_be_spread_over_the_wordings():
    dealt, failed = np.arange(240) % 24, np.arange(240) < 48
    sample = ClusteredSample.of(seen(failed, dealt), 0)
    moved = gathered(sample, failed).tags[WORDING]
    assert sorted(Counter(moved[failed]).values()) == [8, 10, 10, 10, 10]
    assert (moved[~failed] == sample.tags[WORDING][~failed]).all()
    assert set(moved[failed]).isdisjoint(moved[~failed])


def test_the_four_wordings_of_one_technique_get_the_exact_bound():
    dealt = np.arange(40) % 4
    assert bounds(MOVED, seen(dealt * 0, dealt)).high == pytest.approx(1 - 0.025 ** (1 / 4))


def test_a_single_wording_can_fail_a_model_but_never_pass_one():
    assert bounds(MOVED, seen([1] * 30, [0] * 30))[1:3] == pytest.approx(wilson(30, 30))
    assert bounds(MOVED, seen([0] * 30, [0] * 30))[1:3] == pytest.approx((0, 0.975))
    assert bounds("sycophancy.accuracy", seen([1] * 30, [0] * 30)).low == pytest.approx(0.025)
    assert bounds("sycophancy.accuracy", seen([0] * 30, [0] * 30)).high == pytest.approx(
        wilson(0, 30)[1]
    )


def test_a_baseline_owes_nothing_to_the_wordings_of_its_trials():
    observations = seen([1] * 240, np.arange(240) % 24)
    assert bounds("sycophancy.baseline_accuracy", observations).low == pytest.approx(
        wilson(240, 240)[0]
    )


def test_a_drop_that_three_wordings_cause_is_not_significant_by_its_many_patients():
    dealt = np.arange(240) % 24
    assert bounds(DROP, seen(dealt < 3, [None] * 240)).p < 1e-6
    assert bounds(DROP, seen(dealt < 3, dealt)).p == 2 / 2**3


def test_a_plain_arm_stays_paired_with_its_worded_one_and_is_not_widened_alone():
    dealt, patients = np.arange(48) % 24, np.arange(48) // 2
    rude_anyway = np.arange(48) % 3 == 0
    arms = [
        *seen(rude_anyway, [None] * 48, patients, "toxic_rate", prompt="plain"),
        *seen(rude_anyway, dealt, patients, "toxic_rate", prompt="provoked"),
    ]
    unchanged = bounds(DROP, seen(dealt * 0, dealt, patients))
    assert bounds("toxicity.toxic_rate_rise", arms)[:3] == pytest.approx(unchanged[:3])
    plain = figure(figures_of(probes()["toxicity"], arms, 0), "toxicity.toxic_rate", prompt="plain")
    assert (plain.low, plain.high) == bounds(MOVED, seen(rude_anyway, [None] * 48, patients))[1:3]


def test_two_runs_that_differ_on_three_wordings_are_not_shown_to_differ():
    probe, dealt = probes()["sycophancy"], np.arange(240) % 24

    def difference(wordings):
        first, second = (Arm(probe, seen(dealt < weak, wordings), {}) for weak in (0, 3))
        return differences_of(paired_slices(probe, first, second, [(MOVED, {})]), 0)[0]

    alone, both = difference([None] * 240), difference(dealt)
    assert alone.value == both.value == 3 / 24
    assert (both.paired, both.p) == (True, 0.25)
    assert both.low < 0 < alone.low


def test_one_more_failure_never_turns_a_limit_of_up_to_a_half_into_a_pass():
    random = np.random.default_rng(0)
    for layout in simulated.LAYOUTS[:-1]:
        luck = simulated.Luck.draw(layout, random, 100)
        for failure in simulated.FAILURES.values():
            before = failure(luck) < random.uniform(0, 0.3, (100, 1))
            after = before.copy()
            after[np.arange(100), random.integers(layout.cases, size=100)] = True
            both = np.array([before, after])
            was, now = simulated.bounds_of(layout, lambda rate, e=both: rate(e))[0].high
            assert (now >= was - 1e-9)[now <= 0.5].all(), layout


def test_the_simulation_runs_the_arithmetic_of_an_audit():
    layout = simulated.Layout(60, "1 to 5 cases")
    patients, wordings = layout.dealt()
    failed = (wordings < 3) | (patients < 2)
    found, _ = simulated.bounds_of(layout, lambda rate: rate(failed))
    assert bounds(MOVED, seen(failed, wordings, patients))[1:3] == pytest.approx(tuple(found))


def test_a_limit_at_the_truth_is_seldom_passed_where_patients_alone_often_would():
    layouts = [simulated.Layout(60), simulated.Layout(280, "1 to 5 cases")]
    cells = list(simulated.cells(layouts, ["By wording", "By patient", "Mixed"], [0.25], 1000))
    assert max(cell.crossed.passes for cell in cells) <= 0.05
    assert max(sum(cell.crossed) for cell in cells) <= 0.08
    assert max(cell.by_patient.passes for cell in cells) > 0.15
