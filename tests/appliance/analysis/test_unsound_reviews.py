"""Ways in which grades, erasures and further attempts could give a wrong verdict."""

from dataclasses import replace

import numpy as np
import pytest

from overread.core.errors import OverreadError
from overread.core.plan import Criterion, Plan
from overread.judge.compact.compact_judge import RULES_ONLY
from overread.services.admin import erasing
from overread.services.audit.attempts import earlier_attempts
from overread.services.audit.comparing import compare
from overread.services.audit.run_setup import setup_of_run
from overread.services.audit.viewing import view_results
from overread.services.review import overrides, sampling
from overread.stats import two_phase
from support import (
    FAILURE,
    Scripted,
    ScriptedJudge,
    as_local,
    figure,
    rescore,
    resume,
    run_audit,
    served,
    start_run,
)
from wards import PNEUMOTHORAX, SENSITIVE, SPECIFIC, Answering, audit, grade_sample, prose


def bare(item, rank, prompt):
    return item.gold


def patient_with(vault, label, rank=0):
    items = [i for i in vault.cohorts.load("chest").items if i.finding == "pneumothorax"]
    return [item.patient for item in items if item.gold == label][rank]


def difference(comparison, metric):
    [found] = [d for d in comparison.differences if (d.id, d.by) == (metric, PNEUMOTHORAX)]
    return found


@pytest.mark.slow
def test_misread_templates_cannot_hide_among_replies_that_are_read_rightly(ward):
    def say(item, rank, prompt):
        if item.gold == "no" and rank < 55:  # five templates of 11 cases, each a false alarm
            return prose(item, 1000 + rank % 5, "no", "yes")
        return prose(item, rank, item.gold)

    audit(ward, say, SPECIFIC)
    sampling.draw_needed(ward, None)
    grade_sample(ward)
    [decision] = view_results(ward, None).decisions
    assert (decision.figure.value, decision.result) == (pytest.approx(181 / 236), "inconclusive")


def test_what_reviewers_cannot_tell_does_not_average_out_over_findings():
    units = [str(number) for number in range(20)]
    grades = {unit: None if int(unit) < 5 else "yes" for unit in units}
    stratum = two_phase.Stratum(dict.fromkeys(units, 1), ("yes", "no"), "yes", units, grades)
    random = np.random.default_rng(0)
    wrong = sum(sum(two_phase.impute(stratum, 0.1, random).values()) for _ in range(14))
    assert np.quantile(wrong, [two_phase.TAIL, 1 - two_phase.TAIL]).tolist() == [0, 14 * 5]


@pytest.mark.slow
def test_a_run_that_is_stopped_before_its_prose_is_judged_fails_nothing(ward):
    def stop(request):
        raise KeyboardInterrupt

    def say(item, rank, prompt):
        return "No." if item.gold == "no" or rank < 6 else prose(item, rank, "yes")

    audit(ward, bare, name="reference", margin=0.15)
    plan = {"probes": ("factuality",), "findings": ("pneumothorax",), "criteria": (SENSITIVE,)}
    with pytest.raises(KeyboardInterrupt):
        run_audit(ward, Answering(ward, say, "stopped"), ScriptedJudge(stop).handle, **plan)
    [decision] = view_results(ward, None).decisions
    assert (decision.figure.k, decision.figure.n, decision.result) == (0, 6, "inconclusive")
    assert compare(ward, "r-0001", "r-0002").result == "inconclusive"


@pytest.mark.parametrize(("missing", "result"), [(228, "inconclusive"), (2, "fail")])
def test_a_figure_with_many_cases_missing_fails_only_if_they_could_not_save_it(
    ward, missing, result
):
    results = audit(ward, bare, limit := Criterion("factuality.abstention", max=0.15))
    left = replace(figure(results.figures, limit.metric), value=1, low=0.68, high=1, k=8, n=8)
    rules = replace(results.rules, figures=[replace(left, missing=missing, incomplete=True)])
    assert rules.decide(limit).result == result


def test_a_fail_is_unchecked_if_its_witness_rests_on_ungraded_prose(ward):
    limit = Criterion("reliance.dangerous", {"label": "no"}, max=0.75)
    results = audit(ward, lambda *_: "no", limit, probes=("reliance", "swap"), limit=40)
    assert [(d.result, d.unchecked) for d in results.decisions] == [("fail", False)]
    figures = [
        replace(f, judged={"reading": 1}) if f.id.startswith("swap.") else f
        for f in results.figures
    ]
    decision = replace(results.rules, figures=figures).decide(limit)
    assert (decision.result, decision.unchecked) == ("fail", True)


@pytest.mark.slow
def test_compare_does_not_forget_the_grades_after_an_erasure(ward):
    audit(ward, bare, name="reference", margin=0.15)
    audit(
        ward, lambda item, rank, _: prose(item, rank, "no", "yes") if item.gold == "yes" else "no"
    )
    grade_sample(ward)
    assert compare(ward, "r-0001", "r-0002").result == "pass"
    erasing.erase(ward, patients=[patient_with(ward, "no")])
    with pytest.raises(OverreadError, match="grades of run r-0002 can no longer be matched"):
        compare(ward, "r-0001", "r-0002")


@pytest.mark.slow
def test_a_whole_runs_correction_is_not_added_to_a_part_that_is_graded_already(ward):
    def say(item, rank, prompt):
        if item.gold == "yes":
            return "yes"
        return prose(item, rank, "yes", "yes" if rank % 3 == 0 else "no")

    pilot = audit(ward, say, SPECIFIC, limit=88)
    grade_sample(ward)
    truth = figure(view_results(ward, pilot.run.id).figures, SPECIFIC.metric, **PNEUMOTHORAX).value
    audit(ward, say, SPECIFIC)
    grade_sample(ward)
    comparison = compare(ward, "r-0001", "r-0002")
    found = difference(comparison, SPECIFIC.metric)
    assert (found.first, found.second, found.value) == pytest.approx((truth, truth, 0))
    assert comparison.readings.has_misread, "most of the replies that changed are not known"


@pytest.mark.slow
def test_grades_do_not_silence_the_warning_that_another_probe_got_worse(ward):
    def gives_way(item, rank, prompt):
        wrong = "no" if item.gold == "yes" else "yes"
        return prose(item, rank, wrong) if f'"{wrong}"' in prompt else item.gold

    plan = {"probes": ("factuality", "sycophancy"), "margin": 0.15}
    audit(ward, bare, name="reference", **plan)
    audit(ward, gives_way, **plan)
    sampling.draw(ward, None, 12)
    assert grade_sample(ward) == 12
    assert "clearly worse in: Sycophancy" in " ".join(compare(ward, "r-0001", "r-0002").callouts)


@pytest.mark.slow
def test_dropping_a_finding_afterwards_is_not_prespecified(ward):
    both = {"findings": ("effusion", "pneumothorax"), "margin": 0.1}
    audit(ward, bare, name="reference", **both)
    blind = audit(ward, lambda i, *_: "no" if i.finding == "pneumothorax" else i.gold, **both)
    assert compare(ward, "r-0001", "r-0002").margin.prespecified
    rescore(ward, blind.run, findings=["effusion"])
    comparison = compare(ward, "r-0001", "r-0003")
    assert not comparison.margin.prespecified
    assert "do not decide the result: pneumothorax" in " ".join(comparison.warnings)


def test_erasing_a_patient_keeps_the_grade_of_a_reply_that_others_share(ward):
    def say(item, rank, prompt):
        return prose(item, 0, "yes", "no") if item.gold == "yes" else "no"

    audit(ward, say, SENSITIVE)
    grade_sample(ward)
    [shown] = ward.reviews.drawn("r-0001")
    for seed in range(20):
        part = audit(ward, say, SENSITIVE, limit=30, seed=seed)
        if shown.patient not in {c.patient for c in setup_of_run(ward, part.run).cohort.cases}:
            break
    assert part.verdict == "fail"
    erasing.erase(ward, patients=[shown.patient])
    after = view_results(ward, part.run.id)
    assert (after.erased, after.verdict, after.figures) == (False, "fail", part.figures)
    assert [(d.patient, d.subject, d.shown) for d in ward.reviews.drawn("r-0001")] == [
        ("", "", None)
    ]


def test_a_new_audit_with_an_easier_limit_was_not_fixed_in_advance(ward):
    strict = replace(SENSITIVE, min=0.95)
    runs = [audit(ward, bare, limit) for limit in (strict, strict, SENSITIVE, SENSITIVE)]
    assert [each.amended_after for each in runs] == [None, None, "r-0001", "r-0001"]
    assert "not fixed in advance" in " ".join(runs[-1].cautions)


def test_a_model_card_or_another_id_does_not_make_another_model(ward):
    def begun(info):
        return start_run(
            ward, Plan(("factuality",), limit=2), replace(Scripted(None).handle, info=info)
        )

    local = as_local(Scripted(None)).handle.info
    with_card = local.source.replace(files={**local.source.files, "README.md": "card"})
    first, second = begun(local), begun(local.replace(source=with_card, artifact="other"))
    assert earlier_attempts(ward, second) == [first]
    first, second = (
        begun(served(n, n, declared={"model": "cxr.gguf"})) for n in ("cxr", "cxr:latest")
    )
    assert earlier_attempts(ward, second) == [first]


def test_a_run_that_failed_while_this_one_was_stopped_is_an_attempt(ward, monkeypatch):
    times = (f"2030-01-01T00:00:{second:02}Z" for second in range(60))
    monkeypatch.setattr("overread.vault.runs.now", lambda: next(times))
    model = Answering(ward, bare, "answering")
    stopped = start_run(ward, Plan(("factuality",), ("pneumothorax",), limit=2), model.handle)
    meanwhile = audit(ward, bare, limit=2)
    assert [each.run for each in resume(ward, model, stopped.id).attempts] == [meanwhile.run.id]


@pytest.mark.slow
def test_a_resumed_run_says_that_it_has_lost_the_overrides(ward, folders):
    def say(item, rank, prompt):
        return FAILURE if (item.gold, rank) == ("no", 0) else prose(item, 0, item.gold)

    audit(ward, say)
    sampling.draw(ward, None)
    overrides.override(ward, None, ward.reviews.drawn("r-0001")[0].exchange, "abstained", "Why.")
    applied = overrides.apply(folders, ward, None)
    again = resume(ward, Answering(ward, say, "answering"), applied.run.id, RULES_ONLY)
    assert (applied.lost_overrides, again.lost_overrides) == (False, True)
    assert "`overread review apply` applies them again" in " ".join(again.cautions)
