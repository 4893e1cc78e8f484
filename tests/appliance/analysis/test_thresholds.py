"""A plan's threshold, from its file to the report. Expected figures are counted here."""

import itertools
import json
import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import mannwhitneyu

import reported_wards
from overread.analysis import formatting
from overread.analysis.cases.case_list import Query
from overread.battery.holdout import set_aside
from overread.cli.output.results import show_results
from overread.core.errors import PlanError
from overread.core.messages import NextToken, Reply
from overread.core.model_info import TEXT_ONLY
from overread.core.plan import Criterion, Plan, Result
from overread.core.plan_format import parse_plan
from overread.core.threshold import Target
from overread.services.audit import case_lookup, plans
from overread.services.audit.comparing import compare
from overread.services.audit.loading import results_of
from overread.services.reports import signatures
from support import FAILURE, Scripted, figure, pages, rescore, resume, run_audit
from wards import PNEUMOTHORAX, SENSITIVE, SPECIFIC, build_ward, grade_sample, opened

FINDING = "pneumothorax"
CATCHES = replace(SENSITIVE, min=0.6)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build_ward(tmp_path_factory.mktemp("ward"))


@pytest.fixture
def ward(built, folders):
    vault = opened(built, folders)
    yield vault
    vault.close()


def timid(item):
    """It ranks well, with ties, and never gives yes the greater probability."""
    step = int(item.image.digest[:6], 16) % 20
    return (0.2 if item.gold == "yes" else 0.02) + step / 100


def model_of(vault, chance=timid, name="timid"):
    """`chance` gives an item's probability of yes, or else the whole reply."""
    items = {(i.image.digest, i.finding): i for i in vault.cohorts.load("chest").items}

    def script(request):
        finding = FINDING if FINDING in request.prompt.lower() else "effusion"
        given = chance(items[request.image.digest, finding]) if request.image else 0.1
        if not isinstance(given, float):
            return given
        if isinstance(request.want, NextToken):
            return Reply(scores=(math.log(given), math.log(1 - given)))
        return "Yes." if given > 0.5 else "No."

    return Scripted(script, name)


def audit(vault, threshold, *criteria, model=None, **plan):
    plan = {"probes": ("factuality", "roc"), "findings": (FINDING,), **plan}
    return run_audit(
        vault, model or model_of(vault), threshold=threshold, criteria=criteria, **plan
    )


def items_of(vault, label):
    return [i for i in vault.cohorts.load("chest").items if (i.finding, i.gold) == (FINDING, label)]


def counted(results, metric, **by):
    found = figure(results.figures, metric, finding=FINDING, **by)
    return found.k, found.n


@pytest.mark.parametrize(
    ("stated", "read"),
    [
        (0.3, 0.3),
        ({"sensitivity": 0.9}, Target(0.9)),
        (
            {"Pleural_Effusion": 0.3, "mass": {"sensitivity": 0.9}},
            {"pleural effusion": 0.3, "mass": Target(0.9)},
        ),
    ],
)
def test_a_plan_states_a_number_a_target_or_one_for_each_finding(stated, read):
    plan = parse_plan({"threshold": stated})
    assert plan.threshold == read
    assert plans.read_plan(plan) == plan


@pytest.mark.parametrize(
    "stated",
    [0, 1, 1.0, 30, "0.3", True, math.nan, [0.3], {}, {"sensitivity": 90}, {"mass": {"ppv": 0.5}}],
)
def test_any_other_threshold_is_refused_with_the_ways_to_write_one(stated):
    with pytest.raises(PlanError, match="threshold is not valid") as refusal:
        parse_plan({"threshold": stated})
    assert "sensitivity = 0.9" in refusal.value.remedy


def test_a_threshold_that_would_apply_to_nothing_or_mislead_is_refused(ward):
    with pytest.raises(PlanError, match="no labels: pneumotorax"):
        audit(ward, {"pneumotorax": 0.3})
    with pytest.raises(PlanError, match="written answers"):
        audit(ward, 0.3, uses=("questions",))
    run = audit(ward, None, limit=20).run
    with pytest.raises(PlanError, match="no labels: specificity"):
        rescore(ward, run, plan=replace(run.spec.plan, threshold={"specificity": 0.9}))


def test_a_fixed_threshold_governs_accuracy_the_groups_and_the_swap_alike(ward, capsys):
    probes = ("factuality", "fairness", "swap", "order")
    results = audit(ward, 0.2, SENSITIVE, SPECIFIC, probes=probes, prevalence={FINDING: 0.1})
    positives, negatives = (list(map(timid, items_of(ward, label))) for label in ("yes", "no"))
    cleared = sum(round(each, 9) < 0.2 for each in negatives)
    assert counted(results, "factuality.sensitivity") == (44, 44)
    assert counted(results, "factuality.specificity") == (cleared, 236)
    by_sex = [counted(results, "fairness.specificity", attribute="sex", group=g) for g in "FM"]
    assert tuple(np.sum(by_sex, axis=0)) == (cleared, 236)
    ppv = figure(results.figures, "factuality.ppv", **PNEUMOTHORAX).value
    assert ppv == pytest.approx(0.1 / (0.1 + 0.9 * (1 - cleared / 236)))
    assert figure(results.figures, "swap.set_accuracy").value > 0.7
    area = figure(results.figures, "roc.auroc", **PNEUMOTHORAX).value
    beaten = mannwhitneyu(np.round(positives, 9), np.round(negatives, 9)).statistic
    assert area == pytest.approx(beaten / 44 / 236)
    assert results.verdict is Result.PASS
    assert "does not use the plan's threshold" in " ".join(results.remarks("order"))

    show_results(results)
    shown = " ".join(capsys.readouterr().out.split())
    assert "Threshold 0.2 for pneumothorax, set in the plan" in shown
    assert "hold only if the model is deployed at that threshold" in shown
    assert "44 studies with it, and 236 without. Threshold Sensitivity Specificity" in shown


@pytest.mark.parametrize(
    "odds", [(0.25, 3 / 7, 9 / 11), (math.exp(27), math.exp(28), math.exp(29))]
)
def test_equal_probabilities_tie_and_a_threshold_at_one_flags_just_from_there(ward, odds):
    """The options share more or less of the first token, which leaves noise in the last digit."""
    items = {item.image: item for label in ("yes", "no") for item in items_of(ward, label)}

    def level(item):
        return int(item.image.digest[:4], 16) % 2 + (item.gold == "yes")

    def script(request):
        own = odds[level(items[request.image])]
        mass = 1 - int(request.image.digest[4:6], 16) / 1000
        scores = math.log(mass * own / (1 + own)), math.log(mass / (1 + own))
        return Reply(scores=scores) if isinstance(request.want, NextToken) else "no"

    results = audit(ward, odds[1] / (1 + odds[1]), model=Scripted(script))
    positives, negatives = (list(map(level, items_of(ward, label))) for label in ("yes", "no"))
    area = mannwhitneyu(positives, negatives).statistic / 44 / 236
    assert figure(results.figures, "roc.auroc", **PNEUMOTHORAX).value == pytest.approx(area)
    assert counted(results, "factuality.sensitivity") == (44, 44)
    assert counted(results, "factuality.specificity") == (negatives.count(0), 236)
    assert len(results.run.stats.curves[0].points) == 4


def test_a_run_that_was_stopped_says_that_it_was_read_at_a_threshold(ward):
    asked = itertools.count()

    def chance(item):
        if next(asked) > 100:
            raise KeyboardInterrupt
        return timid(item)

    with pytest.raises(KeyboardInterrupt):
        audit(ward, 0.2, model=model_of(ward, chance))
    stopped = ward.runs.get(None)
    assert [(each.finding, each.threshold) for each in stopped.stats.thresholds] == [(FINDING, 0.2)]


def test_a_finding_with_no_threshold_keeps_its_written_answers(ward):
    results = audit(ward, {"effusion": 0.2}, findings=())
    assert counted(results, "factuality.sensitivity") == (0, 44)
    assert figure(results.figures, "factuality.sensitivity", finding="effusion").value == 1
    assert "There is none for pneumothorax" in " ".join(results.remarks("factuality"))


def test_a_target_is_picked_on_some_patients_and_judged_only_on_the_others(ward, tmp_path):
    model = model_of(ward)
    results = audit(ward, Target(0.9), CATCHES, model=model, probes=("factuality", "fairness"))
    aside, [point] = set_aside(ward.cohorts.load("chest"), 0), results.run.stats.thresholds
    picking = [item for item in items_of(ward, "yes") if item.patient in aside]
    judged = [item for item in items_of(ward, "yes") if item.patient not in aside]
    assert np.mean([timid(item) >= point.threshold for item in picking]) >= 0.9
    caught = sum(timid(item) >= point.threshold for item in judged)
    assert counted(results, "factuality.sensitivity") == (caught, len(judged))
    by_sex = [counted(results, "fairness.sensitivity", attribute="sex", group=g) for g in "FM"]
    assert tuple(np.sum(by_sex, axis=0)) == (caught, len(judged))
    assert (point.picked_on.patients, point.judged_on.patients) == (len(aside), 273 - len(aside))
    assert point.picked_on.with_finding == len({item.patient for item in picking})
    assert (results.verdict, results.amended_after) == (Result.PASS, None)
    assert len(model.asked) == len(set(model.asked)) == 2 * 280
    assert results.as_record().as_json()["thresholds"][0]["threshold"] == point.threshold

    signatures.write(ward, None, tmp_path / "out", signatures.Signing("reviewed"))
    first, *others = pages(tmp_path / "out")
    assert f"{point.threshold} for pneumothorax" in first
    assert f"{len(aside)} ({point.picked_on.with_finding})" in " ".join(others)
    [curve] = json.loads((tmp_path / "out" / "report.json").read_text())["roc"]
    assert {*curve["points"][1]} == {"sensitivity", "specificity"}


def test_the_judged_patients_replies_do_not_move_the_threshold(ward):
    aside = set_aside(ward.cohorts.load("chest"), 0)
    worse = model_of(ward, lambda i: timid(i) if i.patient in aside else 0.01, "worse")
    first, second = (audit(ward, Target(0.9), CATCHES, model=each) for each in (None, worse))
    assert first.run.stats.thresholds == second.run.stats.thresholds
    assert second.verdict is Result.FAIL


def test_the_split_goes_by_the_seed_and_not_by_labels_or_pseudonyms(ward):
    cohort = ward.cohorts.load("chest")
    renamed = tuple(replace(case, patient=f"x{case.patient}") for case in cohort.cases)
    elsewhere = replace(cohort, cases=renamed, items=())
    assert {name[1:] for name in set_aside(elsewhere, 0)} == set_aside(cohort, 0)
    assert set_aside(cohort, 1) != set_aside(cohort, 0)


def test_too_few_positives_to_pick_from_is_said_before_and_after_and_decides_nothing(ward):
    threshold = {FINDING: Target(0.99), "effusion": 0.2}
    pooled = Criterion("factuality.sensitivity", min=0.5)
    other = replace(pooled, by={"finding": "effusion"})
    plan = Plan(probes=("factuality",), threshold=threshold, criteria=(CATCHES, pooled, other))
    assert "too few patients have the finding" in " ".join(
        plans.check_plan(ward, "chest", plan).warnings
    )
    results = audit(ward, threshold, *plan.criteria, findings=())
    assert [each.result for each in results.decisions] == ["inconclusive", "inconclusive", "pass"]
    assert "too few patients have the finding" in results.decisions[0].reason
    said = " ".join(results.cautions)
    assert "99% takes 99 of them" in said
    assert "cut off" not in said


@pytest.mark.parametrize(
    ("abilities", "threshold"), [(("questions", TEXT_ONLY), Target(0.8)), (("questions",), 0.3)]
)
def test_with_no_probabilities_a_threshold_passes_nothing(ward, abilities, threshold):
    model = model_of(ward, lambda item: Reply(f"{item.gold}.")).describe(abilities=abilities)
    steady = Criterion("noise.drop", {"level": "0.02"}, max=0.9)
    plan = {"probes": ("factuality", "noise"), "samples": {"noise": 20}, "limit": 40}
    results = audit(ward, threshold, CATCHES, steady, model=model, **plan)
    assert {each.result for each in results.decisions} == {Result.INCONCLUSIVE}
    assert all("gave no probabilities" in each.reason for each in results.decisions)
    assert results.run.stats.curves == ()
    assert ("roc" in results.run.spec.not_assessed) == (TEXT_ONLY in abilities)
    assert all(each.value is None for each in results.figures if each.id == "roc.auroc")


def test_a_case_with_no_probability_never_flatters_the_area(ward):
    hard = {item.id for item in items_of(ward, "yes")[:11]}
    limit = Criterion("roc.auroc", PNEUMOTHORAX, min=0.8)

    def withholding(reply):
        def chance(item):
            return reply if item.id in hard else 0.9 if item.gold == "yes" else 0.1

        results = audit(ward, None, limit, model=model_of(ward, chance, reply.text))
        [decision], [curve] = results.decisions, results.run.stats.curves
        assert decision.result is Result.INCONCLUSIVE
        return decision.figure.value, decision.figure.missing, curve.unanswered, curve.missing

    assert withholding(Reply("I cannot tell from this image.")) == (0.75, 0, 11, 0)
    area = case_lookup.find_metric(ward, None, "roc.auroc", PNEUMOTHORAX)
    worst_first = case_lookup.filter_cases(ward, area, case_lookup.entries(ward, area), Query())
    assert {entry.seen.subjects[0].id for entry in worst_first[:11]} == hard
    assert worst_first[0].value == "0.000"
    assert withholding(Reply("No.")) == (1, 11, 0, 11)


def test_a_threshold_that_is_set_afterwards_is_marked_and_compare_says_so(ward):
    model = model_of(ward)
    first = audit(ward, None, CATCHES, model=model)
    asked, second = len(model.asked), rescore(ward, first.run, threshold=0.2)
    assert (first.verdict, second.verdict) == (Result.FAIL, Result.PASS)
    assert "threshold: not set -> 0.2" in " ".join(formatting.notes(second))
    third = rescore(ward, second.run, threshold=Target(0.9))
    again = audit(ward, 0.2, CATCHES, model=model)
    assert [each.amended_after for each in (second, third, again)] == ["r-0001", "r-0002", "r-0001"]
    assert len(model.asked) == asked

    found = compare(ward, first.run.id, third.run.id, 0.05)
    differences = {each.id: each for each in found.differences if each.by == PNEUMOTHORAX}
    assert differences["factuality.sensitivity"].n == counted(third, "factuality.sensitivity")[1]
    assert (differences["roc.auroc"].value, differences["roc.auroc"].paired) == (0, True)
    assert "different thresholds" in " ".join(found.warnings)


def test_another_seed_for_the_same_target_is_an_amendment(ward):
    audit(ward, Target(0.8), CATCHES, limit=10)
    assert audit(ward, Target(0.8), CATCHES, limit=10, seed=1).amended_after == "r-0001"


def test_a_retry_picks_the_threshold_that_an_unbroken_run_would(ward):
    lost = {item.id for item in items_of(ward, "yes")[:38]}
    broken = model_of(ward, lambda item: FAILURE if item.id in lost else timid(item))
    first = audit(ward, Target(0.9), CATCHES, model=broken)
    assert "each with a probability" in first.run.stats.thresholds[0].why_not
    retried = resume(ward, model_of(ward))
    whole = audit(ward, Target(0.9), CATCHES, model=model_of(ward, name="whole"))
    assert (retried.run.stats.thresholds, retried.figures) == (
        whole.run.stats.thresholds,
        whole.figures,
    )


def test_a_report_withholds_a_rare_findings_curve_and_counts(ward, tmp_path):
    audit(ward, Target(0.8), CATCHES, limit=16)
    signatures.write(ward, None, tmp_path / "out", signatures.Signing("reviewed"))
    report = json.loads((tmp_path / "out" / "report.json").read_text())
    [point] = report["thresholds"]
    assert (report["roc"], point["threshold"]) == ([], None)
    assert {*point["picked_on"].values(), *point["judged_on"].values()} == {None}


def test_grades_of_labels_correct_the_judged_figures_and_leave_the_threshold(
    folders, vault, tmp_path
):
    """Every fifth report that was read as positive is truly negative, and the model knows it."""
    studies = [(n, "yn"[n >= 60], "yn"[n >= 60 or n % 5 == 0]) for n in range(100)]
    reported_wards.build(folders, vault, tmp_path, studies)
    model = model_of(vault, lambda i: timid(replace(i, gold=reported_wards.truth_of(i))))
    limit = Criterion("factuality.sensitivity", {"finding": "effusion"}, min=0.5)
    before = audit(vault, Target(0.6), limit, model=model, findings=())
    assert before.verdict is Result.INCONCLUSIVE
    grade_sample(vault, answer=reported_wards.grade_of)
    after = results_of(vault, vault.runs.get(None))
    [point], cohort = after.run.stats.thresholds, vault.cohorts.load("chest")
    judged = [i for i in cohort.items if i.patient not in set_aside(cohort, 0)]
    sick = [replace(i, gold="yes") for i in judged if reported_wards.truth_of(i) == "yes"]
    caught = np.mean([timid(item) >= point.threshold for item in sick])
    assert (point,) == before.run.stats.thresholds
    assert after.decisions[0].figure.value == pytest.approx(caught)
    area = figure(after.figures, "roc.auroc", finding="effusion")
    assert area.value > 0.98 > area.uncorrected
