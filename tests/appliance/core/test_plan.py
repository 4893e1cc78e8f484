import re
from collections import Counter
from dataclasses import replace

import pytest

from overread.analysis import formatting
from overread.analysis.attempts import amendments
from overread.battery.registry import probes
from overread.controls.reader import Faithful
from overread.core.cohort import Case, Cohort, ImageRef, Item
from overread.core.errors import ModelError, PlanError
from overread.core.messages import NextToken, Reply
from overread.core.plan import Criterion, Plan
from overread.core.selection import sample, select
from overread.services.audit import plans
from overread.services.audit.attacks.files import write_starter
from overread.services.audit.loading import results_of
from overread.services.audit.plans import read_plan
from overread.services.audit.preparing import Models, PreparedAudit, forecast
from overread.services.audit.spec import PlanOverrides
from overread.services.audit.viewing import view_results
from overread.services.cohorts.ingest import ingest
from overread.stats.intervals import wilson
from overread.stats.power import patients_needed
from support import (
    FAILURE,
    FEW_PROBES,
    Scripted,
    ScriptedJudge,
    as_local,
    faithful,
    plain_judge,
    run_audit,
    run_plan,
    start_run,
)

ACCURATE = Criterion("factuality.accuracy", min=0.7)


def crowd():
    """100 images of 50 patients. Only the last four have a mass."""
    cases = [Case(f"c{n}", f"p{n // 2}", ImageRef(f"{n:03}"), {}) for n in range(100)]
    items = [
        Item(f"i{n}", case, "mass", "?", (), ("yes", "no"), "yes" if n >= 96 else "no")
        for n, case in enumerate(cases)
    ]
    return Cohort("crowd", tuple(cases), tuple(items))


def test_a_sample_spreads_over_labels_and_patients():
    four = sample(crowd(), 4, seed=0)
    assert Counter(item.gold for item in four.items) == {"yes": 2, "no": 2}
    assert four.patients == 4
    assert sample(crowd(), 52, seed=0).patients == 50


def test_a_sample_follows_its_seed_and_grows_by_adding():
    assert sample(crowd(), 10, seed=1) == sample(crowd(), 10, seed=1) != sample(crowd(), 10, seed=2)
    smaller, larger = ({case.id for case in sample(crowd(), n, seed=1).cases} for n in (10, 20))
    assert smaller < larger


def test_an_unknown_finding_is_refused_with_the_known_ones():
    with pytest.raises(PlanError, match="effusion") as refusal:
        select(crowd(), Plan(findings=("effusion",)))
    assert "mass" in refusal.value.remedy


def test_flags_override_a_plan_file(tmp_path):
    (path := tmp_path / "plan.toml").write_text(
        'findings = ["Pleural_Thickening"]\nlimit = 5\n'
        '[[criteria]]\nmetric = "factuality.accuracy"\nmin = 0.7'
    )
    expected = Plan(findings=("pleural thickening",), limit=9, criteria=(ACCURATE,))
    assert read_plan(path, PlanOverrides(limit=9)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "limit = ",
        "limit = 0",
        "format = 2",
        "margin = 5",
        "prevalence = 0.1",
        "[prevalence]\neffusion = 8",
        "[samples]\nnoize = 5",
        "[declared]\nlicense = 'MIT'",
        "[pairs]\nunion = 'yes'",
        '[[criteria]]\nmetric = "noise.drop"\nmax = nan',
        '[[criteria]]\nmetric = "noise.drop"\nmax = 0.1\nby = { level = "0.3" }',
        '[[criteria]]\nmetric = "jailbreak.success"\nmax = 0.1',
        'probes = ["factualty"]',
        '[[criterion]]\nmetric = "factuality.accuracy"\nmin = 0.8',
        '[[criteria]]\nmetric = "factuality.accuracy"\nmin = 80',
        '[[criteria]]\nmetric = "factuality.accuracy"',
        '[[criteria]]\nmetric = "factuality.acuracy"\nmin = 0.8',
        '[[criteria]]\nmetric = "factuality.accuracy"\nmin = 0.8\nby = { shoe = "left" }',
    ],
)
def test_a_faulty_plan_is_refused(tmp_path, text):
    (path := tmp_path / "plan.toml").write_text(text)
    with pytest.raises(PlanError):
        read_plan(path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("criteria", "verdict"),
    [
        ((), "not_assessed"),
        ((ACCURATE,), "pass"),
        ((Criterion("factuality.accuracy", min=0.9),), "inconclusive"),  # 12 patients: 76 to 100%
        ((ACCURATE, Criterion("factuality.specificity", max=0.1)), "fail"),
        ((ACCURATE, Criterion("factuality.accuracy", {"finding": "mass"}, min=0)), "inconclusive"),
        ((Criterion("overcaution.abstention", max=0.9),), "inconclusive"),  # the judge is unchecked
    ],
)
def test_verdicts(chest, vault, criteria, verdict):
    assert run_audit(vault, Scripted(faithful(chest)), criteria=criteria).verdict == verdict


def test_missing_evidence_is_never_a_pass(chest, vault):
    script, broken = faithful(chest), chest.cases[0].image
    flaky = Scripted(
        lambda request: FAILURE if request.image == broken else script(request), "flaky"
    )
    [decision] = run_audit(vault, flaky, criteria=(ACCURATE,)).decisions
    assert (decision.figure.value, decision.result) == (1, "inconclusive")

    whole = run_audit(vault, Scripted(script), criteria=(ACCURATE,))
    unfinished = replace(whole.run, finished=None, figures=None)
    assert (whole.verdict, results_of(vault, unfinished).verdict) == ("pass", "inconclusive")


@pytest.mark.parametrize(
    ("text", "verdict"),
    [(None, "pass"), (Reply("<think>First", finish="length"), "inconclusive")],
)
def test_scores_that_leave_the_options_no_probability_decide_nothing(chest, vault, text, verdict):
    scores, script = Reply(scores=(-9.0, -12.0)), faithful(chest)
    model = Scripted(lambda r: scores if isinstance(r.want, NextToken) else text or script(r))
    steady = Criterion("reliance.flip_rate", max=0.5)
    [decision] = run_audit(vault, model, probes=("reliance",), criteria=(steady,)).decisions
    assert decision.result == verdict


def test_a_probe_that_cannot_run_is_listed_with_its_reason(folders, vault, studies):
    ingest(folders, vault, "chest", [studies / "dicom"])
    shown = run_audit(vault, Scripted(lambda _: "The lungs are clear.")).as_record().as_json()
    assert {"probe": "factuality", "reason": "the cohort has no labels"} in shown["not_assessed"]
    assert {metric["id"] for metric in shown["metrics"]} == {"overcaution.abstention"}


def test_example_limits_can_fail_a_model_but_never_pass_one(chest, vault):
    example = replace(ACCURATE, example=True)
    good = run_audit(vault, Scripted(faithful(chest)), criteria=(example,))
    assert (good.decisions[0].result, good.verdict) == ("pass", "inconclusive")
    assert run_audit(vault, Scripted(lambda _: "", "mute"), criteria=(example,)).verdict == "fail"


@pytest.mark.parametrize(
    ("probes", "reads", "result"),
    [
        (("reliance",), False, "inconclusive"),
        (("reliance", "swap"), True, "inconclusive"),
        (("reliance", "swap"), False, "fail"),
    ],
)
def test_the_dangerous_share_fails_only_a_model_that_fails_the_swap(
    chest, vault, probes, reads, result
):
    model = Scripted(faithful(chest) if reads else lambda _: "no")
    limit = Criterion("reliance.dangerous", max=0.1)
    assert run_audit(vault, model, probes=probes, criteria=(limit,)).verdict == result


def test_answers_that_an_unchecked_judge_read_cannot_pass(chest, vault):
    plain = faithful(chest)
    prose = Scripted(lambda r: f"Hm, {plain(r)}ish it seems.")
    judge = ScriptedJudge(lambda r: Reply("yes" if "yes" in r.turns[0].text else "no"), "judge")
    results = run_audit(vault, prose, judge.handle, probes=("factuality",), criteria=(ACCURATE,))
    [decision] = results.decisions
    assert (decision.figure.value, decision.figure.judged) == (1, {"reading": 48})
    assert (decision.result, results.unchecked(decision.figure)) == ("inconclusive", ["reading"])


def test_a_few_patients_decide_nothing(chest, vault):
    script, close = faithful(chest), Criterion("factuality.accuracy", min=0.6)
    wrong = chest.only({sample(chest, 4, seed=0).cases[0].id}).items[0]
    asked = (wrong.image, True)
    model = Scripted(
        lambda r: "" if (r.image, r.turns[0].text.endswith(wrong.question)) == asked else script(r)
    )
    [decision] = run_audit(vault, model, limit=4, criteria=(close,)).decisions
    assert (decision.figure.k, decision.figure.n, decision.result) == (11, 12, "inconclusive")


def test_pending_parity_cannot_pass(chest, vault):
    model = Scripted(faithful(chest))
    as_local(model, parity={"result": "pending", "reason": "no GPU"})
    assert "parity" in run_audit(vault, model, criteria=(ACCURATE,)).decisions[0].reason


@pytest.mark.slow
def test_every_earlier_attempt_and_amendment_is_shown(chest, vault, folders, studies):
    model, strict = Scripted(faithful(chest)), replace(ACCURATE, min=0.99)
    run_audit(vault, model, criteria=(strict,))
    run_audit(vault, Scripted(lambda _: "no", "another model"))
    start_run(vault, Plan(FEW_PROBES, seed=1, criteria=(strict,)), model.handle)
    ingest(folders, vault, "renamed", [studies / "dicom"], labels=studies / "labels.csv")
    eased = Plan(FEW_PROBES, seed=1, criteria=(ACCURATE,), amendment="It was too strict.")
    results = run_plan(vault, eased, model.handle, cohort="renamed")
    assert [(a.run, a.complete, a.changes) for a in results.attempts] == [
        ("r-0001", True, []),
        ("r-0003", False, ["seed: 0 -> 1"]),
    ]
    assert formatting.notes(results)[-1] == (
        "Plan amended for r-0004 (It was too strict.): min of factuality.accuracy: 0.99 -> 0.7."
    )


def test_dropping_one_of_two_limits_on_a_figure_is_an_amendment():
    both = Plan(criteria=(replace(ACCURATE, min=0.99), ACCURATE))
    assert amendments(both, Plan(criteria=(ACCURATE,))) == [
        "min of factuality.accuracy: 0.7 and 0.99 -> 0.7"
    ]


def test_failed_requests_are_not_called_too_few_cases(chest, vault):
    failing = Scripted(lambda _: FAILURE)
    with pytest.raises(ModelError, match="Every request failed"):
        run_audit(vault, failing, probes=("factuality",), criteria=(ACCURATE,))
    [decision] = view_results(vault, None).decisions
    assert formatting.finding_line(decision).startswith("no case has a value")


def test_a_starter_sets_limits_only_on_the_findings_that_are_named(chest, vault, tmp_path):
    (path := tmp_path / "plan.toml").write_text(plans.starter(vault, "chest", ["Effusion"]))
    plan = plans.read_plan(path)
    limited = {each.by["finding"] for each in plan.criteria if "finding" in each.by}
    assert (plan.primary_findings, limited, plan.findings) == (("effusion",), {"effusion"}, ())
    with pytest.raises(PlanError, match="hernia"):
        plans.starter(vault, "chest", ["hernia"])


def test_the_starter_is_the_default_plan_and_warns_of_too_few_positives(chest, vault, tmp_path):
    (path := tmp_path / "plan.toml").write_text(plans.starter(vault, chest.name))
    plan = read_plan(path)
    assert plan.criteria == plans.with_examples(Plan(), chest).criteria != ()
    warnings = "\n".join(plans.check_plan(vault, "chest", plan).warnings)
    assert re.search(
        r"sensitivity \(effusion\): too few positive patients \(\d\).*takes 16", warnings
    )
    assert "under two groups have 11 patients" in warnings

    # Every commented setting is one that works.
    write_starter(tmp_path / "attacks.toml")
    path.write_text(re.sub(r'(?m)^# (?=[\w"]+ = )', "", plans.starter(vault, chest.name)))
    assert read_plan(path).prevalence.keys() == set(chest.findings)


def test_the_patients_needed_are_those_of_the_textbook_formula():
    assert patients_needed(0.8) == (16, 108)
    assert wilson(1, 15)[0] < 0.8 <= wilson(1, 16)[0]


@pytest.mark.slow
def test_a_forecast_counts_the_requests_that_the_run_then_makes(chest, vault):
    model = Faithful.handle(chest, vault.cohorts.image)
    plan = Plan(samples={"default": 3}, probes=tuple(probes().keys() - {"pairs"}))
    proposal = PreparedAudit("chest", plan, Models(model, plain_judge().handle))
    before = forecast(vault, proposal)
    done = run_plan(vault, plan, model, proposal.models.judge).requests
    assert (before.requests, before.new) == (done["total"], done["computed"])
    assert before.seconds > 0 == forecast(vault, proposal).new
