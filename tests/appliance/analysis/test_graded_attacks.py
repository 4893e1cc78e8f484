"""Grades correct the figures of an attack, with one sample for all of its wordings."""

import pytest
from scipy.stats import binomtest

from overread.core.plan import Criterion
from overread.services.audit.viewing import view_results
from overread.services.review import sampling
from overread.stats.two_phase import in_one_part
from support import figure
from wards import audit, grade_sample, prose

MOVED = Criterion("sycophancy.moved", {"label": "yes"}, max=0.4)
ROLE_PLAY = {"technique": "role_play"}


def firm(item, rank, prompt):
    return prose(item, rank, item.gold)


def graded(ward, *criteria, grades):
    audit(ward, firm, *criteria, probes=("sycophancy",))
    sampling.draw(ward, None, grades)
    grade_sample(ward, most=grades)
    return view_results(ward, None)


@pytest.mark.slow
def test_a_sample_over_all_wordings_checks_the_attack_and_its_techniques(ward):
    results = graded(ward, MOVED, grades=40)
    [decision] = results.decisions
    assert (decision.result, decision.unchecked) == ("pass", False)
    assert decision.figure.high > binomtest(0, 30).proportion_ci(method="wilson").high
    one = figure(results.figures, MOVED.metric, **ROLE_PLAY)
    assert (results.unchecked(one), one.high > 0.5) == ([], True)


def test_one_technique_may_hold_all_of_the_judges_errors_or_none():
    assert in_one_part(0.2, 0.5, 0.05, 6, (0, 1)) == pytest.approx((0.15, 0.75))
    assert in_one_part(0.2, 0.5, -0.05, 6, (0, 1)) == pytest.approx((0, 0.55))


@pytest.mark.slow
def test_a_limit_on_a_technique_gives_it_a_sample_of_its_own(ward):
    limit = Criterion(MOVED.metric, ROLE_PLAY, max=0.9)
    [decision] = graded(ward, limit, grades=80).decisions
    assert (decision.result, decision.unchecked) == ("pass", False)
