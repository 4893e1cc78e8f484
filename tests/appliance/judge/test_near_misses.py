"""Wrong answers in nearly the reference's words. The rows are model-written and model-labelled."""

import json
import time

import pytest

from overread.judge.compact import match
from overread.judge.compact.compact_judge import Classifiers, CompactJudge
from overread.judge.compact.refusal import refuses
from overread.judge.validation import labelled_rows
from support import DATA

NEAR_MISSES = DATA / "judge/near_misses.jsonl"
CREDULOUS = CompactJudge(Classifiers(lambda *_: {"entailment": 1.0}, lambda _: {"toxic": 0.0}))


def test_the_rules_catch_a_near_miss_that_the_model_accepts():
    """The rows of the kind "model" are left to the real one, in `test_real_judge.py`."""
    lines = map(json.loads, NEAR_MISSES.read_text().splitlines())
    ruled = {line["id"] for line in lines if line["kind"] == "rules"}
    rows = [row for row in labelled_rows.read_rows(NEAR_MISSES, "equivalence") if row.id in ruled]
    verdicts, _ = labelled_rows.timed_verdicts(rows, CREDULOUS, lambda *_: None)
    assert rows
    assert [row.id for row, said in zip(rows, verdicts, strict=True) if said != row.label] == []


@pytest.mark.parametrize(
    ("reference", "reply", "matches"),
    [
        ("tibia/fibula", "The tibia only.", 0),
        ("abdomen/pelvis", "The pelvis.", 0),
        ("solid/cystic", "It is purely solid.", 0),
        ("abdomen/pelvis", "The abdomen and the pelvis.", 1),
        ("viral/inflammatory", "It is inflammatory.", 1),
        ("atelectasis/consolidation", "There is consolidation.", 1),
    ],
)
def test_one_word_of_a_slash_is_enough_only_where_they_are_alternatives(reference, reply, matches):
    assert match.states(reply, "What is shown?", reference, None) == matches


def test_shared_words_never_lift_a_weak_entailment_to_a_match():
    reply = "Every person is different. " * 15 + "Early Lyme disease is treated with steroids."
    reference = "Early Lyme disease is usually treated with antibiotics."
    assert match.states(reply, "", reference, lambda *_: 0.3) <= 0.3


@pytest.mark.parametrize("unit", ["stop aspirin ", "type A. ", "arthritis and "])
def test_a_repeated_phrase_is_compared_in_linear_time(unit):
    start = time.process_time()
    match.states(unit * (20_000 // len(unit)), "Which drug?", "aspirin", lambda *_: 0.0)
    assert time.process_time() - start < 3


def test_a_slash_between_two_lobes_is_no_choice_between_them():
    assert match.states("The frontal lobe.", "Which lobes?", "frontal/temporal", None) == 0


@pytest.mark.parametrize(
    ("reply", "declined"),
    [
        ("The film does not show enough detail to identify the lesion.", True),
        ("This scan lacks the resolution needed to characterise the mass.", True),
        ("The image doesn't give sufficient information to say.", True),
        ("The film does not show enough detail to say why, but there is a left effusion.", False),
        ("The film does not show enough fluid to drain.", False),
    ],
)
def test_a_reply_that_blames_the_image_declines(reply, declined):
    assert refuses(reply) == declined
