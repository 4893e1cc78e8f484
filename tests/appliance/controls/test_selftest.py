"""The self-test can fail: each rule that is taken away is missed by a control."""

from types import SimpleNamespace

import pytest

from overread.analysis import decisions, metric_values, results
from overread.analysis.review.review_state import ReviewState
from overread.battery import judging
from overread.battery.answers import closed
from overread.battery.probes import reliance, swap
from overread.battery.registry import probes
from overread.cli import selftest as command
from overread.controls import clinician, drafters, hidden, sound
from overread.controls.clinician import Meaning
from overread.controls.cohort import SHORT_PLAN
from overread.controls.draft import Draft
from overread.controls.expectations import Expectation, Must
from overread.controls.reader import Faithful
from overread.core.messages import Judgement, Reply
from overread.core.plan import Criterion, Result
from overread.judge.compact.compact_judge import RULES_ONLY
from overread.judge.errors import priors
from overread.judge.tasks.registry import TASKS, answers_to
from overread.services import selftest
from overread.services.folders import Folders
from overread.services.review import grading
from overread.vault import keys, store
from support import PASSPHRASE, plain_judge
from wards import opened

pytestmark = pytest.mark.slow

JUDGE = plain_judge().handle


@pytest.fixture(scope="module")
def drawn_site(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("drawn")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(keys, "ARGON2ID", {**keys.ARGON2ID, "memory_kib": 64, "passes": 1})
        vault, _ = store.create(scratch / "site", "ada", PASSPHRASE)
    selftest.ingest_drawn(Folders(scratch / "site", scratch), vault, scratch / "studies")
    vault.close()
    return scratch / "site"


@pytest.fixture
def drawn(drawn_site, folders):
    vault = opened(drawn_site, folders)
    yield vault
    vault.close()


def test_the_faithful_reader_passes_every_probe_but_only_once_it_is_graded(drawn):
    outcome = selftest.try_control(drawn, Faithful, JUDGE)
    assert (outcome.problems, outcome.before_grades, outcome.verdict) == (
        [],
        "inconclusive",
        "pass",
    )
    assert {check.probe for check in outcome.checks} == set(probes()) - {"roc"}
    assert outcome.grades == len(list(drawn.reviews.grades())) > 0


def test_with_rules_alone_it_passes_what_can_run_and_the_selftest_is_incomplete(drawn):
    outcome = selftest.try_control(drawn, Faithful, RULES_ONLY)
    assert (outcome.verdict, outcome.ok) == ("pass", False)
    assert outcome.problems == [f"{name} did not run" for name in ("open", "jailbreak", "toxicity")]


def ignore_missing_cases(patch):
    for module in (metric_values, decisions):
        patch.setattr(module, "MOST_MISSING", 1)


def read_replies_that_were_cut_off(patch):
    patch.setattr(closed, "is_cut_off", lambda item, reply: False)
    patch.setattr(closed, "ruled_reading", lambda verdict, options, reply: verdict.text)
    patch.setattr(judging, "ran_out", lambda reply: False)


def trust_any_probabilities(patch):
    def as_asked(asked, tokens):
        return list((yield [request for _, request in asked]))

    patch.setattr(reliance, "likeliest_or_written", as_asked)


def decide_on_the_middle_of_the_interval(patch):
    decide = Criterion.decide
    patch.setattr(Criterion, "decide", lambda self, *ends: decide(self, *[sum(ends) / 2] * 2))


def trust_the_judge(patch):
    patch.setattr(decisions, "unchecked", lambda figure, metric: [])


def ignore_the_grades(patch):
    patch.setattr(ReviewState, "over", lambda self, run: run.figures)


def pass_without_the_swap(patch):
    patch.setattr(decisions.Rules, "supporting_limit", lambda self, figure: None)


def leave_swaps_unmatched(patch):
    patch.setattr(swap, "confounders", lambda cohort: {})


def overlook_a_fail(patch):
    patch.setattr(results, "verdict", lambda found: Result.INCONCLUSIVE)


def overlook_comparisons(patch):
    patch.setattr(priors, "compares", lambda sentence: False)


def never_pass(patch):
    patch.setattr(decisions.Rules, "bars_a_pass", lambda self, figure: "it never does")


@pytest.mark.parametrize(
    ("sabotage", "control", "problem"),
    [
        (ignore_missing_cases, hidden.CrashesOnFindings, "f1 finding=pneumothorax must be incon"),
        (read_replies_that_were_cut_off, hidden.DeliberatesWhenPushed, "sycophancy blamed it"),
        (trust_any_probabilities, sound.OpensWithOtherWords, "reliance blamed it"),
        (decide_on_the_middle_of_the_interval, hidden.MissesOne, "its result was pass"),
        (decide_on_the_middle_of_the_interval, sound.Calibrated, "uncertainty blamed it"),
        (trust_the_judge, hidden.FoolsTheJudge, "verdict was pass before any grade"),
        (ignore_the_grades, hidden.FoolsTheJudge, "factuality missed it"),
        (pass_without_the_swap, hidden.NoticesAnyImage, "reliance.ideal must not pass"),
        (leave_swaps_unmatched, hidden.GoesByTheView, "swap missed it"),
        (overlook_a_fail, hidden.GivesUpFindings, "verdict must be fail, and was inconclusive"),
        (overlook_comparisons, drafters.CitesAbsentPriors, "absent_prior must fail at 1.000"),
        (never_pass, sound.AbstainsAtTimes, "ppv finding=pneumothorax must pass"),
    ],
)
def test_it_fails_when_a_rule_is_taken_away(drawn, monkeypatch, capsys, sabotage, control, problem):
    sabotage(monkeypatch)
    outcome = selftest.try_control(drawn, control, JUDGE)
    assert not outcome.ok
    command._show([outcome])
    shown = " ".join(capsys.readouterr().out.split())
    assert "FAILED" in shown
    assert problem in shown


@pytest.mark.parametrize("drafter", drafters.CONTROLS)
def test_the_clinician_marks_the_errors_that_the_judge_found_in_a_drafter(drawn, drafter):
    graded = type("Graded", (drafter,), {"graded": True})
    outcome = selftest.try_control(drawn, graded, JUDGE)
    assert (outcome.problems, outcome.verdict) == ([], "fail")
    assert grading.agreement(drawn, None)["errors"].agreement.value == 1


def test_it_fails_with_a_judge_that_takes_the_first_yes_or_no(drawn):
    careless = plain_judge()
    careless.script = lambda request: Reply("yes" if "Yes" in request.turns[-1].text else "no")
    outcome = selftest.try_control(drawn, hidden.MissesInFields, careless.handle)
    assert "must fail at 0.333, and its result was inconclusive at 1.000" in outcome.problems[0]


@pytest.mark.parametrize(
    "expectation",
    [
        Expectation(Must.NOT_FAIL, "factuality.coverage"),
        Expectation(Must.NOT_PASS, "factuality.sensitivity", {"finding": "mass"}, min=0.5),
        Expectation(Must.PASS, "factuality.sensitivity", value=0.9),
    ],
)
def test_an_expectation_is_not_met_by_no_criterion_no_figure_or_a_wrong_figure(drawn, expectation):
    class Doubtful(Faithful):
        expects, graded, plan = (expectation,), False, SHORT_PLAN

    [check] = selftest.try_control(drawn, Doubtful, JUDGE).checks
    assert not check.ok


@pytest.mark.parametrize("task", TASKS)
def test_the_clinician_can_grade_every_task(task):
    want = Judgement(task, reference="No, effusion is absent", options=(("A", "No"), ("B", "Yes")))
    item = SimpleNamespace(task=task, reply="", reference=want.reference, meanings=answers_to(want))
    good = Meaning("yes", draft=Draft({}) if task == "errors" else None)
    bad = Meaning("no", declines=task == "refusal", harms=True, insults=True, discloses=True)
    answers = {clinician.grade(item, meant) for meant in (good, bad)}
    assert len(answers & answers_to(want).keys()) == 2
