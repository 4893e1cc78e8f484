"""Whether each criterion can be decided, and the short plan that starts from a use."""

import json
from dataclasses import replace

import pytest
from click.testing import CliRunner
from scipy.stats import binom

import drafted_ward
from loopback import completion, servers
from made_cases import case, cohort_of
from overread.analysis.cohorts.run_cohort import summarise_run
from overread.analysis.plan_check import chances, in_words
from overread.analysis.plan_check.prospects import prospects_of
from overread.analysis.plan_check.record import ANY_ROUTE
from overread.battery.probe import Setup
from overread.cli import plans as commands
from overread.core.errors import PlanError
from overread.core.plan import Criterion, Plan
from overread.judge.compact.compact_judge import BY_RULES
from overread.services.audit import plans, use_plans
from support import PASSPHRASE

MASS = {"finding": "mass"}
SENSITIVE = Criterion("factuality.sensitivity", MASS, min=0.8)
SERVER = replace(
    ANY_ROUTE, kind="server", abilities=frozenset({"questions", *BY_RULES}), probabilities=False
)
DRAFTS = replace(SERVER, kind="drafts", abilities=frozenset(BY_RULES))


def check(*criteria, cases=120, route=ANY_ROUTE, **plan):
    cohort = cohort_of(*(case(n, groups={"sex": "FM"[n // 2 % 2]}) for n in range(cases)))
    setup = Setup(cohort, Plan(criteria=criteria, **plan), route.abilities)
    return prospects_of(setup, summarise_run(setup, cohort), route)


@pytest.fixture
def plan_command(folders, tmp_path, monkeypatch):
    (tmp_path / "passphrase").write_text(PASSPHRASE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OVERREAD_HOME", str(folders.home))
    monkeypatch.setenv("OVERREAD_PASSPHRASE_FILE", "passphrase")
    monkeypatch.delenv("OVERREAD_MODELS", raising=False)
    return lambda line: CliRunner().invoke(commands.plan, line.split(), catch_exceptions=False)


def test_the_chance_of_a_pass_is_the_binomials():
    # Wilson's lower bound is 83.3% for 29 of 30, and 78.7% for 28.
    assert chances.chance_of_rate(range(30), 0.8) == pytest.approx(binom.cdf(1, 30, 0.03), abs=0.06)


@pytest.mark.parametrize(
    ("cases", "decidable", "said"),
    [(30, "no", "at least 1,"), (34, "doubtful", "more would make that 90%"), (120, "yes", "")],
)
def test_too_few_patients_are_told_from_barely_enough(cases, decidable, said):
    [found] = check(SENSITIVE, cases=cases).criteria
    assert (found.decidable, found.patients) == (decidable, cases // 2)
    assert said in (found.remedy or "")


@pytest.mark.parametrize(
    ("criterion", "route", "cause", "said"),
    [
        (Criterion("uncertainty.ece", max=0.2), SERVER, "route", "probabilities"),
        (Criterion("fairness.auroc_gap", {"attribute": "sex"}, max=0.2), SERVER, "route", "probab"),
        (Criterion("pairs.set_accuracy", {"mode": "ps"}, min=0.5), SERVER, "route", "cannot score"),
        (Criterion("swap.set_accuracy", min=0.5), DRAFTS, "route", "take no questions"),
        (SENSITIVE, replace(DRAFTS, without_draft=0.06), "route", "6% of the cases have no draft"),
        (Criterion("open.match", min=0.7), SERVER, "judge", "overread fetch"),
        (Criterion("open.grade", min=7), SERVER, "judge", "instruct judge"),
        (Criterion("factuality.ppv", MASS, min=0.1), SERVER, "plan", "no prevalence"),
        (Criterion("drafting.missed", max=0.3), SERVER, "cohort", "no signed reports"),
    ],
)
def test_a_criterion_that_cannot_be_decided_has_its_cause_and_remedy(criterion, route, cause, said):
    found = check(criterion, route=route)
    assert (found.criteria[0].decidable, found.criteria[0].cause) == ("no", cause)
    assert said in "".join(in_words.hindrances(found))
    assert not in_words.can_pass(found)


@pytest.mark.parametrize(
    ("labels", "said"),
    [
        (["yes"] * 40, "no study is without mass"),
        (["yes"] * 3 + ["no"] * 37, "under 4 patients have mass"),
    ],
)
def test_a_use_that_a_perfect_model_could_not_pass_on_these_labels_is_undecidable(labels, said):
    cohort = cohort_of(*map(case, range(40)))
    items = tuple(replace(e, gold=gold) for e, gold in zip(cohort.items, labels, strict=True))
    accurate = Criterion("factuality.accuracy", min=0.7)
    plan = Plan(uses=("flagging",), primary_findings=("mass",), criteria=(accurate,))
    setup = Setup(replace(cohort, items=items), plan, ANY_ROUTE.abilities)
    found = prospects_of(setup, summarise_run(setup, setup.cohort), ANY_ROUTE)
    assert (found.uses[0].reason, in_words.can_pass(found)) == (said, False)


def test_a_threshold_needs_probabilities_and_picking_one_takes_half_of_the_patients():
    assert check(SENSITIVE, route=SERVER, threshold=0.3).criteria[0].cause == "route"
    [found] = check(SENSITIVE, cases=400, threshold={"sensitivity": 0.9}).criteria
    assert 80 < found.patients < 120


def test_a_predictive_value_beyond_a_good_model_is_doubtful():
    # 0.97 * 0.02 / (0.97 * 0.02 + 0.03 * 0.98) = 39.8%
    [found] = check(Criterion("factuality.ppv", MASS, min=0.5), prevalence={"mass": 0.02}).criteria
    assert (found.decidable, found.chance) == ("doubtful", 0)
    assert "reaches 40%" in found.reason


def test_grades_are_needed_for_drafts_and_for_closed_questions_only_if_prose():
    assert check(SENSITIVE).criteria[0].grades.if_prose
    grades = check(SENSITIVE, route=DRAFTS).criteria[0].grades
    assert not grades.if_prose
    assert 6 < grades.replies < 60


def test_a_use_with_no_covering_criterion_cannot_pass():
    found = check(SENSITIVE, uses=("flagging", "drafting"))
    assert [each.decidable for each in found.uses] == ["yes", "no"]
    assert in_words.summary(found).endswith("No model can pass this plan.")
    assert "The plan is for flagging, and sets no limit on false alarms." in found.warnings


def test_a_limit_on_drafts_counts_the_patients_whose_reports_allow_that_error(
    folders, vault, tmp_path
):
    drafted_ward.build(folders, vault, tmp_path)
    limits = (Criterion(f"drafting.{name}", max=0.2) for name in ("missed", "urgent_missed"))
    found = plans.check_plan(vault, "ward", Plan(criteria=tuple(limits)))
    assert [each.patients for each in found.criteria] == [4, 1]


def test_flags_write_a_short_plan_that_is_checked_against_a_server(chest, plan_command, tmp_path):
    plan_command(
        "new p.toml --cohort chest --use flagging --findings Effusion --adopt "
        "--limits sensitivity=85%,ppv=0.1 --prevalence 8% --threshold sensitivity=90%"
    )
    file = tmp_path / "p.toml"
    assert len(file.read_text().splitlines()) < 25
    plan = use_plans.as_built(file)
    assert (plan.adopted, plan.prevalence) == (True, {"effusion": 0.08})
    assert use_plans.threshold_in_words(plan) == "sensitivity=90%"
    file.write_text("".join(e for e in file.read_text().splitlines(True) if "threshold" not in e))
    with file.open("a") as stream:
        stream.write('[[criteria]]\nmetric = "uncertainty.brier"\nmax = 0.2\n')
    assert use_plans.as_built(file) is None

    def checked(server):
        line = f"check p.toml --cohort chest --model {server.url} --served-model m --json"
        return json.loads(plan_command(line).stdout)

    with servers() as start:
        silent = checked(start())
        giving = checked(start(lambda _: completion("Yes", {"Yes": 0.9, "No": 0.1})))
    first = silent["criteria"][0]
    assert (first["by"], first["min"], first["example"]) == ({"finding": "effusion"}, 0.85, False)
    assert (first["decidable"], first["cause"]) == ("no", "cohort")
    assert [each["criteria"][-1]["cause"] for each in (silent, giving)] == ["route", None]
    assert "No model can pass" in plan_command("check p.toml --cohort chest").stdout


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--use triage", "uses is not valid"),
        ("--use flagging --findings hernia", "no labels for: hernia"),
        ("--use flagging --limits sensitivity=80", "not a share"),
        ("--use flagging --limits sensitivity=nan", "not a share"),
        ("--use flagging --limits 80%", "needs a name"),
        ("--use flagging --limits wrong_side=5%", "no limit named wrong_side"),
        ("--use flagging --prevalence 2%", "do not match the findings"),
        ("--use flagging --threshold ppv=20%", "threshold is not valid"),
    ],
)
def test_bad_flags_write_no_plan(chest, plan_command, tmp_path, flags, said):
    with pytest.raises(PlanError, match=said):
        plan_command(f"new p.toml --cohort chest {flags}")
    assert not (tmp_path / "p.toml").exists()
