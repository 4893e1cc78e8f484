"""A plan's uses: the criteria that they bring, and that one with no evidence never passes."""

from dataclasses import replace

import pytest

import drafted_ward
from overread.battery.uses.coverage import covers
from overread.battery.uses.criteria import Offered, with_use_criteria
from overread.cli.options.verdicts import conclude
from overread.core.errors import CheckFailed, PlanError
from overread.core.plan import Criterion, Plan, Use
from overread.report.public_results import public_overview
from overread.services.audit import plans
from overread.services.audit.preparing import Models
from support import audited, rescore, run_plan
from wards import PNEUMOTHORAX, SENSITIVE, SPECIFIC, Answering, build_ward, opened

GROUPS = {"sex": {"F": 100, "M": 100}, "view": {"AP": 100, "PA": 100}}
CHEST = Offered(["pneumothorax"], GROUPS)
FOURTEEN = Offered([f"finding {n}" for n in range(14)], GROUPS)
SMALL = {"probes": ("factuality",), "findings": ("pneumothorax",), "limit": 40}


@pytest.fixture
def ward(made_once, folders):
    vault = opened(
        made_once("uses-ward", lambda to: (to.mkdir(), build_ward(to))) / "site", folders
    )
    yield vault
    vault.close()


def right(item, rank, prompt):
    return item.gold


def audit(vault, say=right, **plan):
    return run_plan(vault, Plan(**SMALL | plan), Answering(vault, say).handle)


def outcomes(results):
    return {each.use: each.result for each in results.uses if each.asked}


@pytest.mark.parametrize("offered", [CHEST, FOURTEEN])
@pytest.mark.parametrize("use", Use)
def test_each_use_brings_about_ten_example_criteria_that_cover_it(use, offered):
    plan = plans.read_plan(with_use_criteria(Plan(uses=(use,)), offered))
    assert 8 <= len(plan.criteria) <= 12
    assert all(each.example for each in plan.criteria)
    assert any(covers(use, each) for each in plan.criteria)
    assert with_use_criteria(plan, offered) == plan


def test_a_plans_own_criteria_stand_alone_unless_it_adopts_those_of_its_use():
    own = replace(SENSITIVE, min=0.9)
    plan = Plan(uses=("flagging",), criteria=(own,))
    assert with_use_criteria(plan, CHEST) == plan
    both = with_use_criteria(replace(plan, adopted=True, limits={"specificity": 0.85}), CHEST)
    assert [each for each in both.criteria if each.probe == "factuality"] == [
        replace(SPECIFIC, min=0.85),
        own,
    ]
    assert not any(each.example for each in both.criteria)


def test_a_use_sets_no_limit_that_the_model_or_the_cohort_has_no_figure_for():
    drafts = replace(CHEST, takes_questions=False, group_patients={"view": {"AP": 99, "PA": 10}})
    plan = with_use_criteria(Plan(uses=("flagging", "drafting")), drafts)
    assert {each.probe for each in plan.criteria} == {"factuality", "fairness", "drafting"}
    assert {each.by["group"] for each in plan.criteria if "group" in each.by} == {"AP"}
    assert not plan.samples  # a vendor's drafts are all scored


def test_adopted_limits_on_flagging_never_pool_many_findings():
    with pytest.raises(PlanError, match="which findings"):
        with_use_criteria(Plan(uses=("flagging",), adopted=True), FOURTEEN)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('uses = ["triage"]', '"flagging", "drafting" and "questions"'),
        ('uses = "flagging"', "a list"),
        ("adopted = true", "no use"),
        ('uses = ["flagging"]\n[limits]\nwrong_side = 0.1', "no limit named wrong_side"),
        ('uses = ["flagging"]\n[limits]\nsensitivity = 80', "fractions"),
    ],
)
def test_a_bad_use_or_limit_is_refused_with_its_remedy(tmp_path, text, said):
    (file := tmp_path / "plan.toml").write_text(text)
    with pytest.raises(PlanError) as refusal:
        plans.read_plan(file)
    assert said in f"{refusal.value.cause} {refusal.value.remedy}"


@pytest.mark.parametrize(
    "token",
    [
        Criterion("drafting.cut_off", max=0.1),
        Criterion("drafting.silent", max=0.1),
        Criterion("drafting.wrong_side", max=0.1),
        Criterion("drafting.specificity", min=0.8),
        Criterion("drafting.significant_error", max=0.99),
        Criterion("drafting.significant_error", min=0.1),
        Criterion("drafting.error_free", min=0),
        Criterion("drafting.error_free", {"finding": "hernia"}, min=0.8),
        Criterion("drafting.errors", max=20),
        SENSITIVE,
    ],
)
def test_a_token_criterion_does_not_cover_drafting(token):
    assert not covers(Use.DRAFTING, token)


def test_drafting_never_passes_on_closed_questions_even_when_rescored(ward, tmp_path):
    found = audit(ward, uses=("flagging", "drafting"), criteria=(SENSITIVE, SPECIFIC))
    assert [each.result for each in found.decisions] == ["pass", "pass"]
    assert found.verdict == "inconclusive"
    assert outcomes(found) == {"flagging": "pass", "drafting": "not_assessed"}
    assert "The model cannot pass for drafting reports, as no draft was scored." in found.cautions
    assert rescore(ward, found.run).verdict == "inconclusive"

    limit = '[[criteria]]\nmetric = "factuality.sensitivity"\nmin = 0.7'
    (file := tmp_path / "amended.toml").write_text(limit)
    assert rescore(ward, found.run, plan=file).verdict == "inconclusive"
    file.write_text(f'uses = ["flagging"]\n{limit}')
    narrowed = rescore(ward, found.run, plan=file)
    assert (narrowed.verdict, narrowed.amended_after) == ("pass", found.run.id)
    assert 'uses: ["flagging", "drafting"] -> ["flagging"]' in narrowed.changes


def test_scored_drafts_do_not_pass_on_a_token_limit(folders, vault, tmp_path):
    drafted_ward.build(folders, vault, tmp_path)
    token = Criterion("drafting.cut_off", max=0.9)
    found = drafted_ward.draft(vault, uses=("drafting",), criteria=(token,))
    assert (found.decisions[0].result, found.verdict) == ("pass", "inconclusive")
    drafting = found.uses[1]
    assert (drafting.tested, drafting.reason) == (True, "no limit requires its drafts to be right")


def test_an_uncovered_use_is_warned_of_at_the_start_and_fails_a_script(ward):
    heard, plan = [], Plan(**SMALL, uses=("drafting",), criteria=(SENSITIVE,))
    models = Models(Answering(ward, right).handle)
    found = audited(ward, models, heard.append, cohort="chest", plan=plan)
    assert any("cannot pass for drafting" in getattr(each, "text", "") for each in heard)
    with pytest.raises(CheckFailed):
        conclude(found, "inconclusive", as_json=True)


def test_a_use_that_is_dropped_for_a_new_audit_was_not_fixed_in_advance(ward):
    first = audit(ward, uses=("flagging", "drafting"), criteria=(SENSITIVE,))
    assert audit(ward, uses=("flagging",), criteria=(SENSITIVE,)).amended_after == first.run.id


def test_a_model_that_flags_everything_meets_a_sensitivity_and_does_not_pass(ward):
    found = audit(ward, lambda *_: "yes", uses=("flagging",), criteria=(SENSITIVE,))
    assert (found.decisions[0].result, found.verdict) == ("pass", "inconclusive")
    assert "always gives the same answer" in found.uses[0].reason


def test_each_primary_finding_needs_its_own_evidence(ward):
    both = ("pneumothorax", "effusion")
    lax = Criterion("factuality.sensitivity", PNEUMOTHORAX, min=0.5)
    found = audit(ward, uses=("flagging",), findings=both, primary_findings=both, criteria=(lax,))
    assert (found.decisions[0].result, found.verdict) == ("pass", "inconclusive")
    assert found.uses[0].reason.endswith("for effusion")


def replanned(results, **plan):
    spec = results.run.spec
    run = replace(results.run, spec=spec.replace(plan=replace(spec.plan, **plan)))
    return replace(results, run=run, review_state=type(results.review_state)())


def test_a_diluted_limit_does_not_pass_a_model_that_misses_a_finding(ward):
    """It finds 4 of 44 pneumothoraces and all 56 effusions: 60% of findings, and 93% accurate."""

    def say(item, rank, prompt):
        return "no" if item.finding == "pneumothorax" and rank >= 4 else item.gold

    accurate = Criterion("factuality.accuracy", min=0.85)
    found = audit(ward, say, uses=("flagging",), criteria=(accurate,), findings=(), limit=None)
    assert (found.decisions[0].result, found.verdict) == ("pass", "inconclusive")
    assert found.uses[0].reason == "it missed most cases of pneumothorax"
    primary = replanned(found, primary_findings=("pneumothorax",))
    assert primary.uses[0].reason.endswith("even half of the cases of pneumothorax")
    assert replanned(found, primary_findings=("mass",)).verdict == "inconclusive"
    narrow = public_overview(replanned(found, primary_findings=("effusion",)))
    assert narrow.use.brief == "Yes, for flagging effusion."
    asked = replanned(
        found, uses=("questions",), criteria=(replace(accurate, by=PNEUMOTHORAX, min=0.7),)
    )
    assert asked.uses[2].reason == "it got most questions wrong whose answer is yes"
    assert public_overview(replanned(found, uses=())).use.lead == (
        "Not shown, for any use. The model met the limit fixed before the run, but it missed "
        "most cases of pneumothorax."
    )


@pytest.mark.parametrize(
    ("urgent", "answer"),
    [
        (drafted_ward.PNEUMOTHORAX, "Yes, for drafting reports (only as to effusion)."),
        (drafted_ward.NORMAL, "its drafts left out most of the urgent findings"),
    ],
)
def test_a_limit_on_one_finding_passes_no_more_of_the_drafts(
    folders, vault, tmp_path, urgent, answer
):
    reports = [drafted_ward.EFFUSION] * 10 + [drafted_ward.PNEUMOTHORAX, drafted_ward.NORMAL] * 2
    drafted_ward.build(folders, vault, tmp_path, reports)
    narrow = Criterion("drafting.missed", {"finding": "effusion"}, max=0.4)
    drafts = {drafted_ward.PNEUMOTHORAX: urgent}
    found = drafted_ward.draft(vault, drafts, uses=("drafting",), criteria=(narrow,))
    graded = replace(found, figures=[replace(e, checked=list(e.judged)) for e in found.figures])
    assert graded.decisions[0].result == "pass"
    assert answer in public_overview(graded).use.lead


def test_a_plan_with_no_uses_passes_as_before_and_says_which_were_tested(ward):
    found = audit(ward, criteria=(SENSITIVE, SPECIFIC)).as_record().as_json()
    assert found["verdict"] == "pass"
    assert [(u["use"], u["asked"], u["tested"], u["covering"]) for u in found["uses"]] == [
        ("flagging", False, True, [0]),
        ("drafting", False, False, []),
        ("questions", False, False, []),
    ]


def test_a_use_alone_passes_once_adopted_and_its_file_resumes_the_run(ward, tmp_path):
    plan = 'uses = ["Flagging"]\nfindings = ["pneumothorax"]\nlimit = 60\n'
    (file := tmp_path / "plan.toml").write_text(
        plan + 'probes = ["factuality", "fairness", "swap"]'
    )
    models = Models(Answering(ward, right).handle)
    first = audited(ward, models, cohort="chest", plan=file)
    assert {each.result for each in first.decisions} == {"pass"}
    assert (first.verdict, outcomes(first)) == ("inconclusive", {"flagging": "inconclusive"})
    assert audited(ward, models, resume=first.run.id, plan=file).run.id == first.run.id
    file.write_text(plan + "adopted = true")
    assert rescore(ward, first.run, plan=file).verdict == "pass"
