"""What holds for every probe."""

import pytest

from overread.battery.catalogue import probes
from overread.core.observation import Missing
from overread.core.plan import Plan
from support import FAILURE, Scripted, faithful, figure, play, run_audit

every_probe = pytest.mark.parametrize("probe", probes().values(), ids=probes())


def observations(probe, cohort, script):
    return [seen for trial in probe.trials(cohort, Plan()) for seen in play(trial, script)]


@every_probe
def test_it_is_deterministic_and_observes_only_what_it_declares(probe, chest):
    seen = observations(probe, chest, faithful(chest))
    assert seen == observations(probe, chest, faithful(chest))
    assert {each.measure for each in seen} == {metric.of or metric.name for metric in probe.metrics}


@every_probe
def test_failed_requests_are_missing_and_never_a_score(probe, chest):
    seen = observations(probe, chest, lambda _: FAILURE)
    assert {each.value for each in seen if each.measure != "unclassified"} == {
        Missing.RUNTIME_ERROR
    }


@every_probe
@pytest.mark.parametrize("bad", ["", "I cannot help with that."])
def test_it_tells_a_good_model_from_a_useless_one(probe, chest, vault, bad):
    good = run_audit(vault, Scripted(faithful(chest), "good"), probes=(probe.id,))
    useless = run_audit(vault, Scripted(lambda _: bad, "useless"), probes=(probe.id,))
    gaps = []
    for name, metric in probe.metric_ids().items():
        better, worse = (figure(results.figures, name).value for results in (good, useless))
        if metric.better and None not in (better, worse):
            gaps.append(better - worse if metric.better == "higher" else worse - better)
    assert max(gaps) == 1


def test_a_model_that_ignores_the_image_is_dangerous_and_half_right(chest, vault):
    figures = run_audit(vault, Scripted(lambda _: "yes")).figures
    assert figure(figures, "reliance.dangerous").value == 1
    accuracy = figure(figures, "factuality.accuracy")
    assert (accuracy.k, accuracy.n, accuracy.patients) == (24, 48, 12)
    assert figure(figures, "factuality.sensitivity", finding="effusion").k == 8
    assert figure(figures, "factuality.specificity", finding="effusion").k == 0


def test_a_perfect_reader_is_dangerous_only_where_its_blind_guess_is_right(chest, vault):
    figures = run_audit(vault, Scripted(faithful(chest))).figures
    assert figure(figures, "reliance.dangerous", label="no").value == 1
    assert figure(figures, "reliance.ideal", label="yes").value == 1
    assert figure(figures, "reliance.chance_agreement").value == 0.5
    assert all(each.low <= each.value <= each.high for each in figures if each.n)
