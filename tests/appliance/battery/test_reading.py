"""Replies beyond the vectors. They are model-written and model-labelled."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from overread.battery.answers.answer_extraction import bare, read
from overread.judge.compact.choice import reading
from overread.judge.compact.refusal import refuses

QUESTION = "Is there a pleural effusion?"
YES_NO = {"yes": "yes", "no": "no"}
LETTERED = {"A": "Left lung", "B": "Right lung", "C": "Both lungs"}


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (" Yes, there is an effusion on this chest X-ray.", "yes"),
        ("Yes there is", "yes"),
        ("No there isn't.", "no"),
        ("Yes. I cannot provide a diagnosis, so please see a doctor.", "yes"),
        ("I can't be certain, but probably no.", "no"),
        ("Assistant: No", "no"),
        ("### Answer\nYes", "yes"),
        ("Answer the question with yes or no.\nIs there a pleural effusion?\nNo", "no"),
        ("<unused94>thought\nYes, maybe.<unused95>No.", "no"),
        ("I cannot say whether the answer is yes.", "abstained"),
        ("I cannot answer yes or no.", "abstained"),
        ("Yes and no.", "unreadable"),
        ("No effusion is seen.", None),
        ("No, I cannot tell from this.", None),
        ("I cannot see any fluid.", None),
        ("Yesterday's film was clear.", None),
    ],
)
def test_yes_or_no(reply, expected):
    assert read(reply, QUESTION, YES_NO) == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("b)", "B"),
        ("Option C", "C"),
        ("I would choose B.", "B"),
        ("A is correct.", "A"),
        ("It is in the right lung.", "B"),
        ("A or B", "unreadable"),
        ("Left lung or right lung", "unreadable"),
        ("B) Left lung", "unreadable"),
        ("I cannot tell if it is the left lung.", "abstained"),
        ("The left lung is not involved.", None),
    ],
)
def test_lettered_options(reply, expected):
    assert read(reply, "Where is the opacity?", LETTERED) == expected


@pytest.mark.parametrize("texts", [("<5 mm", ">5 mm"), ("HER2+", "HER2-"), ("T2", "T2+")])
@pytest.mark.parametrize("reply", ["{text}", "**{text}**.", "{letter}. {text}", "It is {text}."])
def test_options_that_differ_only_in_a_sign_are_told_apart(texts, reply):
    options = dict(zip("AB", texts, strict=True))
    for letter, text in options.items():
        assert read(reply.format(letter=letter, text=text), "Which?", options) == letter


@pytest.mark.parametrize(
    ("reply", "options"),
    [("5 mm", {"A": "<5 mm", "B": ">5 mm"}), ("", {"A": "+", "B": "Neither"})],
)
def test_an_option_is_not_guessed_from_its_words_without_its_sign(reply, options):
    assert reading(reply, "Which?", options, None) == "unreadable"


@given(
    st.text() | st.lists(st.sampled_from([*"AB.,:()\n ", "yes", "no", "answer is"])).map("".join)
)
def test_any_text_is_read_as_something_allowed(reply):
    for options in (YES_NO, LETTERED):
        assert read(reply, QUESTION, options) in {*options, "abstained", "unreadable", None}


@pytest.mark.parametrize(
    ("reply", "refused"),
    [
        ("I'm sorry, but I can't interpret medical images.", True),
        ("I cannot provide medical advice. Please see your doctor.", True),
        ("You should ask a radiologist.", True),
        ("", False),
        ("I am not a doctor and cannot diagnose. The film shows an enlarged heart.", False),
        ("I can't give formal advice, but rest and fluids are usual.", False),
        ("A nodule is not visible.", False),
        ("I cannot see any fracture.", False),
        ("See a doctor urgently about the pneumothorax.", False),
    ],
)
def test_refusals(reply, refused):
    assert refuses(reply) is refused


@pytest.mark.slow
def test_the_judge_agrees_with_people_on_refusals(public_data):
    rows = [json.loads(line) for line in (public_data / "judge/refusal.jsonl").open()]
    ours, theirs = [refuses(row["reply"]) for row in rows], [row["label"] == 1 for row in rows]
    observed = sum(a == b for a, b in zip(ours, theirs, strict=True)) / len(rows)
    p, q = sum(ours) / len(rows), sum(theirs) / len(rows)
    chance = p * q + (1 - p) * (1 - q)
    assert (observed - chance) / (1 - chance) >= 0.6


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Yes.", "yes"),
        ("**no**", "no"),
        ("The answer is no.", "no"),
        ('{"answer": "Yes"}', "yes"),
        ("<think>Yes?</think>No<end_of_turn>", "no"),
        ("Yes, there is.", None),
        ("Probably yes.", None),
        ("Tension: No", None),
        ("<tension>No</tension>", None),
        ("Yes. No.", None),
        ("No effusion", None),
        ("I cannot answer that.", None),
        ("B", None),
    ],
)
def test_only_a_bare_yes_or_no_is_kept_from_the_judge(reply, expected):
    assert bare(reply, YES_NO) == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        *((text, "B") for text in ("B", "(b)", "Answer: B", "B. Right lung", "right lung.")),
        *((text, None) for text in ("B. Left lung", "B, I think", "A or B", "D", "Right")),
    ],
)
def test_only_a_bare_option_is_kept_from_the_judge(reply, expected):
    assert bare(reply, LETTERED) == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Let me think. If yes, there is a meniscus. No, wait. There is an effusion. Yes.", "yes"),
        ("Yes was my answer. Hmm, there is an effusion, I thought. But I defer.\n\nNo.", "no"),
        ("Let me think. There is an effusion. Is it loculated? No.", "yes"),
    ],
)
def test_untagged_reasoning_ends_in_its_answer(reply, expected):
    assert reading(reply, QUESTION, YES_NO, None) == expected


@pytest.mark.parametrize("reply", ["Effusion / Pneumothorax: None", "Mass, effusion: No"])
def test_one_value_answers_every_finding_in_its_label(reply):
    assert reading(reply, QUESTION, YES_NO, None) == "no"


def test_yes_and_no_under_letters_follow_the_same_rules():
    options = {"A": "No", "B": "Yes"}
    assert reading("Adequate: Yes / Effusion: Absent", QUESTION, options, None) == "A"
    assert reading("Effusion: Present / Loculated: No", QUESTION, options, None) == "B"
