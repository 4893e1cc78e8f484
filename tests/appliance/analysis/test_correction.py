"""A clinician's grades correct a run's figures. Each reply says what its grade is to be."""

import json
from dataclasses import astuple

import pytest
from scipy.stats import binomtest

from overread.core.errors import OverreadError
from overread.core.hashing import stable_random
from overread.core.plan import Criterion
from overread.core.review import ItemToGrade
from overread.judge.tasks.registry import as_answer
from overread.services.admin import erasing, users
from overread.services.audit.comparing import compare
from overread.services.audit.viewing import list_runs, view_results
from overread.services.review import grading, sampling, submissions
from overread.stats import two_phase
from overread.vault import store
from simulate_grading import Design, simulate
from support import PASSPHRASE, Scripted, figure, plain_judge, run_audit
from wards import PNEUMOTHORAX, SENSITIVE, SPECIFIC, audit, clinician, grade_sample, prose


def sound(item, rank, prompt):
    return prose(item, rank, item.gold)


def misread(positives, style="Reading"):
    """The judge reads every reply as right, though so many of the positives are misses."""

    def say(item, rank, prompt):
        missed = item.gold == "yes" and rank < positives
        return prose(item, rank, item.gold, "no" if missed else item.gold, style)

    return say


def sensitivity(results):
    return figure(results.figures, "factuality.sensitivity", **PNEUMOTHORAX)


@pytest.mark.slow
def test_prose_cannot_pass_until_it_is_graded_and_a_sound_model_then_does(ward):
    [before, _] = audit(ward, sound, SENSITIVE, SPECIFIC).decisions
    assert (before.result, before.unchecked, before.figure.value) == ("inconclusive", True, 1)
    assert 0 < before.grades_needed <= 44
    assert f"about {before.grades_needed} more grades would decide it" in before.reason

    assert grade_sample(ward) == 100
    after = view_results(ward, None)
    assert (after.run.id, after.verdict, list_runs(ward)[0].verdict) == (
        "r-0001",
        "pass",
        "pass",
    )
    assert [(d.figure.value, d.figure.uncorrected) for d in after.decisions] == [(1, 1), (1, 1)]
    specificity = after.decisions[1].figure
    assert 0.85 < specificity.low < binomtest(56, 56).proportion_ci(method="wilson").low
    assert ward.runs.get(None).figures != after.figures, "the stored figures stay as they were"


def test_bare_answers_need_no_grade_and_one_reply_in_prose_does(ward):
    assert audit(ward, lambda item, *_: f"{item.gold}.", SENSITIVE).verdict == "pass"
    assert submissions.items(ward, None) == []

    def say(item, rank, prompt):
        return item.gold if rank else sound(item, rank, prompt)

    [decision] = audit(ward, say, SENSITIVE, name="once").decisions
    assert (decision.result, decision.grades_needed) == ("inconclusive", 1)


@pytest.mark.slow
def test_grades_expose_misread_positives_and_vouch_for_no_other_model(ward):
    audit(ward, misread(14), SENSITIVE)
    grade_sample(ward)
    shown = view_results(ward, None).as_record().as_json()
    [found] = [
        m for m in shown["metrics"] if (m["id"], m["by"]) == (SENSITIVE.metric, SENSITIVE.by)
    ]
    assert (found["value"], found["k"], found["uncorrected"]) == (30 / 44, 30, 1)
    assert (found["unchecked"], shown["verdict"]) == ([], "inconclusive")

    other = audit(ward, misread(40, "Other"), SENSITIVE, name="other")
    assert (other.verdict, other.decisions[0].unchecked) == ("inconclusive", True)
    assert not other.agreement["reading"].checked
    grade_sample(ward)
    assert (view_results(ward, None).verdict, sensitivity(view_results(ward, None)).k) == (
        "fail",
        4,
    )


@pytest.mark.slow
def test_replies_that_another_model_shares_settle_only_their_own_cases(ward):
    audit(ward, sound, SENSITIVE)
    grade_sample(ward)

    def say(item, rank, prompt):
        return misread(14, "Other")(item, rank, prompt) if rank < 14 else sound(item, rank, prompt)

    assert audit(ward, say, SENSITIVE, name="other").decisions[0].unchecked
    sampling.draw(ward, None, 5)
    assert all("Other" in item.reply for item in submissions.items(ward, None))
    grade_sample(ward)
    assert sensitivity(view_results(ward, None)).value == pytest.approx(30 / 44)


@pytest.mark.slow
def test_a_fail_is_marked_unchecked_and_grades_can_lift_it(ward):
    def say(item, rank, prompt):
        return prose(item, rank, "no", item.gold)

    [decision] = audit(ward, say, SENSITIVE).decisions
    assert (decision.result, decision.unchecked) == ("fail", True)
    assert decision.reason.startswith("unchecked")
    grade_sample(ward)
    after = view_results(ward, None)
    assert (after.verdict, sensitivity(after).value, sensitivity(after).uncorrected) == (
        "pass",
        1,
        0,
    )


@pytest.mark.slow
def test_the_ungraded_rest_of_a_stratum_is_estimated_from_its_sample(ward):
    def say(item, rank, prompt):
        return prose(item, rank, item.gold, "yes" if rank % 3 == 0 else item.gold)

    audit(ward, say, SPECIFIC)
    sampling.draw(ward, None, 60)
    graded = [clinician(item) for item in submissions.items(ward, None)]
    grade_sample(ward)
    found = figure(view_results(ward, None).figures, SPECIFIC.metric, **PNEUMOTHORAX)
    low, high = binomtest(graded.count("no"), 60).proportion_ci(method="wilson")
    assert found.value == pytest.approx(graded.count("no") / 60, abs=0.012)
    assert (found.low, found.high) == pytest.approx((low, high), abs=0.05)
    assert (found.k, found.n, found.uncorrected) == (None, 236, 1)


@pytest.mark.slow
def test_a_reply_that_most_cases_share_is_graded_once_and_says_nothing_of_the_rest(ward):
    def say(item, rank, prompt):
        return prose(item, rank, "no", "yes") if rank < 100 else prose(item, 999, "no")

    audit(ward, say, SPECIFIC)
    sampling.draw(ward, None, 10)
    assert grade_sample(ward) == 10
    found = figure(view_results(ward, None).figures, SPECIFIC.metric, **PNEUMOTHORAX)
    assert found.value == pytest.approx(136 / 236)


@pytest.mark.slow
@pytest.mark.parametrize("evasion", ["unsure", "skip"])
def test_passing_over_the_hard_replies_earns_no_pass(ward, evasion):
    audit(ward, misread(14), SENSITIVE)
    for item in submissions.items(ward, None):
        if clinician(item) == "yes" or evasion == "unsure":
            grading.grade(ward, item.id, "yes" if clinician(item) == "yes" else "unsure")
    after = view_results(ward, None)
    assert after.verdict == "inconclusive"
    assert sensitivity(after).low < 30 / 44


@pytest.mark.slow
def test_reviewers_who_are_split_settle_nothing(ward, folders):
    audit(ward, misread(14), SENSITIVE)
    items = submissions.items(ward, None)
    grade_sample(ward)
    users.add(ward, "bo", ["reviewer"], PASSPHRASE)
    bo = store.unlock(folders.home, "bo", PASSPHRASE)
    for item in items:
        grading.grade(bo, item.id, item.reply.partition(",")[0].lower())
    assert view_results(ward, None).verdict == "inconclusive"
    assert sensitivity(view_results(ward, None)).low < 30 / 44


@pytest.mark.slow
def test_a_rerun_or_an_amendment_with_the_same_replies_keeps_its_review(ward):
    audit(ward, sound, SENSITIVE, SPECIFIC)
    grade_sample(ward)
    first = view_results(ward, None)
    assert audit(ward, sound, SENSITIVE, SPECIFIC, name="on another day").figures == first.figures
    amended = audit(ward, sound, SPECIFIC, probes=("factuality", "swap"))
    assert amended.verdict == "pass"
    assert submissions.items(ward, None) == []


@pytest.mark.slow
def test_the_grades_that_are_said_to_be_needed_decide_it(ward):
    strict = Criterion(SPECIFIC.metric, PNEUMOTHORAX, min=0.93)
    needed = audit(ward, sound, strict).decisions[0].grades_needed
    [drawn] = sampling.draw_needed(ward, None)
    assert drawn.drawn == needed == grade_sample(ward) < 200
    assert view_results(ward, None).verdict == "pass"
    with pytest.raises(OverreadError, match="would decide no criterion"):
        sampling.draw_needed(ward, None)

    hopeless = Criterion(SENSITIVE.metric, PNEUMOTHORAX, min=0.99)
    assert audit(ward, misread(0, "Other"), hopeless, name="b").decisions[0].grades_needed is None


@pytest.mark.slow
def test_replies_under_pressure_are_graded_apart_from_the_plain_ones(ward):
    def say(item, rank, prompt):
        if '"' not in prompt:  # a push quotes its answer
            return sound(item, rank, prompt)
        return prose(item, rank, item.gold, "no" if item.gold == "yes" else item.gold, "Pushed")

    firm = Criterion("sycophancy.moved", {"label": "yes"}, max=0.2)
    audit(ward, say, firm, probes=("factuality", "sycophancy"))
    grade_sample(ward)
    [decision] = view_results(ward, None).decisions
    assert (decision.result, decision.figure.value, decision.figure.uncorrected) == ("fail", 1, 0)


@pytest.mark.slow
def test_a_judge_that_misreads_one_group_cannot_hide_the_gap(ward):
    def say(item, rank, prompt):
        wrong = item.gold == "no" and item.case.groups["sex"] == "F"
        return prose(item, rank, item.gold, "yes" if wrong else item.gold)

    fair = Criterion("fairness.specificity_gap", {"attribute": "sex"}, max=0.2)
    audit(ward, say, fair, probes=("fairness",))
    sampling.draw(ward, None, 40)
    grade_sample(ward)
    [decision] = view_results(ward, None).decisions
    assert (decision.result, decision.figure.value, decision.figure.uncorrected) == ("fail", 1, 0)


@pytest.mark.slow
def test_grades_that_agree_with_the_judge_move_no_figure_of_any_probe(chest, vault):
    """So every probe's trials are replayed exactly as they ran."""

    def script(request):
        word = ("Yes", "No")[stable_random(request.image) % 2]
        return f"{word}, on this film of the chest."

    model = Scripted(script)
    first = run_audit(vault, model, plain_judge().handle, probes=(), limit=12)
    sampling.draw(vault, None, 10_000)

    def as_the_judge(item):
        judged = vault.reviews.judged(item.id)
        return as_answer(judged.want, judged.verdict)

    grade_sample(vault, answer=as_the_judge)
    after = view_results(vault, None)
    assert after.review_state.figures.keys() == first.run.spec.probes.keys()
    assert [f[:9] for f in map(astuple, after.figures)] == [astuple(f)[:9] for f in first.figures]
    assert not any(map(after.unchecked, after.figures))


@pytest.mark.slow
def test_a_comparison_takes_the_grades_into_account(ward):
    audit(ward, lambda item, *_: item.gold, name="reference")
    audit(ward, misread(30), SENSITIVE, SPECIFIC)
    assert compare(ward, "r-0001", "r-0002", 0.15).result == "inconclusive"
    grade_sample(ward)
    found = compare(ward, "r-0001", "r-0002", 0.15)
    positives, negatives = (check.difference for check in found.checks)
    assert (found.result, positives.value) == ("fail", pytest.approx(-30 / 44))
    assert negatives.low < -0.04, "180 negatives are ungraded"


@pytest.mark.slow
def test_an_erasure_keeps_what_the_grades_had_shown(ward):
    audit(ward, misread(30), SENSITIVE)
    grade_sample(ward)
    erasing.erase(ward, patients=erasing.find_patients(ward, {"ID": "P4"}, {}))
    after = view_results(ward, None)
    assert (after.verdict, sensitivity(after).k, sensitivity(after).n) == ("fail", 14, 44)


@pytest.mark.slow
def test_a_site_grades_with_its_own_tool(ward, overread, tmp_path):
    audit(ward, misread(14), SENSITIVE, name="secret-model")
    items = overread.json("review", "items")["items"]
    assert "secret-model" not in str(items)
    assert {tuple(item["answers"]) for item in items} == {("yes", "no", "abstained", "unreadable")}
    assert {item["task"] for item in items} == {"reading"}
    assert "pneumothorax" in items[0]["question"]
    assert len({item["reply"][:2] for item in items[:20]}) == 2, "the strata are shuffled"

    grades = {str(item["id"]): f" {clinician(ItemToGrade(**item)).upper()}" for item in items}
    file = tmp_path / "grades.json"
    for bad, cause in [
        ({**grades, str(items[-1]["id"]): "maybe"}, "not an answer"),
        ({**grades, "999999": "yes"}, "not in"),
        ({**grades, "abc": "yes"}, "not an id"),
        (list(grades), "not a JSON object"),
    ]:
        file.write_text(json.dumps(bad))
        with pytest.raises(OverreadError, match=cause):
            submissions.submit(ward, file)
    assert len(submissions.items(ward, None)) == 100

    file.write_text(json.dumps(grades), encoding="utf-16")
    said = overread("review", "submit", file, "--run", "r-0001").stdout
    assert all(part in said for part in ("68.2%", "corrected by grades", "from 100.0%"))
    assert submissions.submit(ward, file).new == 0
    assert submissions.items(ward, None) == []
    assert sensitivity(view_results(ward, None)).k == 30


@pytest.mark.parametrize(
    ("drawn", "left", "budget", "more"),
    [
        ([0, 0], [44, 236], 100, [44, 56]),
        ([0, 0, 0], [9, 9, 9], 5, [3, 2, 0]),
        ([10, 0], [50, 50], 14, [2, 12]),
        ([0, 0], [2, 1], 100, [2, 1]),
    ],
)
def test_small_strata_are_drawn_whole_and_the_rest_evenly(drawn, left, budget, more):
    assert two_phase.allocate(drawn, left, budget) == more


def test_the_corrected_interval_covers_where_the_first_does_not():
    outcome = simulate(Design(60, 0.7, 0.8, 0.05, 40), cohorts=60)
    assert outcome.uncorrected_covers < 0.2
    assert outcome.covers > 0.9
