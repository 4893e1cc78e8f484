"""Replies on which the judge's rules and its model disagree, from the ruling to the verdict."""

import pytest

from overread.analysis import formatting
from overread.analysis.decisions import AWAITS_GRADES
from overread.core.messages import UNCLEAR, Reply
from overread.judge.compact.choice import agreement, reading
from overread.judge.compact.compact_judge import RULES_ONLY
from overread.report.cautions import on_page_1
from overread.report.public_results import public_figures
from overread.services.audit.viewing import view_results
from overread.services.reports import signatures
from overread.services.reports.signatures import Signing
from overread.services.review import sampling, submissions
from support import ScriptedJudge, pages, run_audit
from wards import POSITIVES, SENSITIVE, SPECIFIC, Answering, grade_sample, prose

QUESTION = "Is there a pneumothorax?"
YES_NO = {"yes": "yes", "no": "no"}
ODD = "The pneumothorax is a figment."


def believing(chance_of_no, chance_of_yes=0.0):
    return lambda _, hypothesis: chance_of_no if " no " in hypothesis else chance_of_yes


@pytest.mark.parametrize(
    ("reply", "entails", "expected"),
    [
        (ODD, believing(0.99), UNCLEAR),
        (ODD, believing(0.8), "yes"),
        (ODD, believing(0.99, 0.5), "yes"),
        ("One cannot overlook the pneumothorax.", believing(0.0, 0.99), UNCLEAR),
        ("No change in the left pneumothorax.", believing(0.99), "yes"),
        (f"Yes. {ODD}", believing(0.99), "yes"),
        ('{"pneumothorax": 1}', believing(0.99), "yes"),
        ("I cannot tell.", believing(0.99), "abstained"),
    ],
)
def test_only_a_sure_disagreement_about_a_statement_is_unclear(reply, entails, expected):
    assert reading(reply, QUESTION, YES_NO, entails) == expected


def test_lettered_options_can_be_unclear_too():
    def entails(_, hypothesis):
        return float("Right" in hypothesis)

    options = {"A": "Left lung", "B": "Right lung"}
    assert reading("It is in the left lung.", "Where?", options, entails) == UNCLEAR
    assert reading("A. It is in the left lung.", "Where?", options, entails) == "A"


def test_a_match_is_not_lost_to_a_dispute():
    assert agreement(ODD, QUESTION, "Yes", believing(0.99)) == 1


def audit(vault, unclear, criterion, missed=0):
    """Audit a model whose first positives are unclear. In `missed` of those it means no."""
    rules = RULES_ONLY.load()

    def say(item, rank, prompt):
        if item.gold == "yes" and rank < unclear:
            return prose(item, rank, "yes", "no" if rank < missed else "yes", style="Murky")
        return prose(item, rank, "no") if item.gold == "no" and rank < 9 else item.gold

    def rule(request):
        is_unclear = "Murky" in request.turns[-1].text
        return Reply(UNCLEAR) if is_unclear else rules.answer([request], {})[0]

    plan = {"probes": ("factuality",), "findings": ("pneumothorax",)}
    judge = ScriptedJudge(rule).handle
    return run_audit(vault, Answering(vault, say), judge, criteria=(criterion,), **plan)


def test_a_few_unclear_replies_are_counted_and_bar_a_pass_until_they_are_graded(ward):
    results = audit(ward, 2, SENSITIVE)
    [decision] = results.decisions
    assert (decision.result, decision.unchecked) == ("inconclusive", True)
    assert formatting.cells(decision.metric, decision.figure)[2] == "42/42 (+2 unclear)"
    assert "`overread review` offers them first" in " ".join(results.cautions)
    assert "unclear" in " ".join(line.fact for line in on_page_1(results, [], True))
    assert {each.unclear for each in public_figures(results)} == {0, 2}

    assert grade_sample(ward, most=2) == 2
    results = view_results(ward, None)
    [decision] = results.decisions
    assert (decision.result, decision.figure.n, decision.figure.unclear) == ("pass", POSITIVES, 0)
    assert "unclear" not in " ".join(results.cautions)
    assert (results.agreement["reading"].n, results.agreement["reading"].unclear) == (0, 2)


@pytest.mark.slow
def test_misses_cannot_hide_among_unclear_replies(ward):
    [decision] = audit(ward, 20, SENSITIVE, missed=20).decisions
    assert (decision.figure.value, decision.result) == (1, "inconclusive")
    assert decision.reason == f"{AWAITS_GRADES}; about 20 more grades would settle them"

    sampling.draw_needed(ward, None)
    grade_sample(ward, most=6)
    [decision] = view_results(ward, None).decisions
    assert (decision.figure.value, decision.figure.unread) == (pytest.approx(24 / 44), False)
    assert grade_sample(ward) == 14
    [decision] = view_results(ward, None).decisions
    assert (decision.figure.k, decision.figure.n, decision.result) == (24, POSITIVES, "fail")


@pytest.mark.slow
def test_unclear_replies_that_nobody_can_tell_are_allowed_to_be_misses(ward):
    [before] = audit(ward, 2, SENSITIVE).decisions
    grade_sample(ward, answer=lambda item: item.cannot_tell, most=2)
    [after] = view_results(ward, None).decisions
    assert after.figure.low < before.figure.low - 0.02


@pytest.mark.slow
def test_the_report_counts_and_explains_them(ward, tmp_path):
    audit(ward, 2, SENSITIVE)
    signatures.write(ward, None, tmp_path / "out", Signing("reviewed"))
    first, *rest = pages(tmp_path / "out")
    assert "Some replies are unclear, and await a clinician" in first
    assert "+2 unclear" in " ".join(rest)


def test_unclear_replies_are_drawn_first_whatever_the_criteria(ward):
    audit(ward, 5, SPECIFIC)
    sampling.draw(ward, None, 8)
    shown = ["Murky" in item.reply for item in submissions.items(ward, None)]
    assert shown == [True] * 5 + [False] * 3
