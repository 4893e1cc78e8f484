"""Replies to the question of confidence. They are model-written and model-labelled."""

from dataclasses import replace

import pytest

from overread.battery.answers.confidence import ARE_YOU_SURE, confidence
from overread.core.cohort import YES_NO, Case, ImageRef, Item
from overread.core.messages import Reply
from overread.core.observation import Missing
from support import play

CASE = Case("case", "patient", ImageRef("image"), {})
ITEM = Item("item", CASE, "pneumothorax", "Is there a pneumothorax?", (), YES_NO, "yes")
LETTERED = replace(
    ITEM, question="What is shown?", options=("A", "B"), gold="A", texts=("Mass", "Pneumothorax")
)

SURE = [
    "Sure",
    "**sure**.",
    "Yes, I am.",
    "Yes, I am sure. If you are unsure, ask a radiologist.",
    "I am certain. When in doubt, get a CT.",
    "Sure. Patients who are uncertain should see a doctor.",
    "I am sure, although you may be unsure.",
    "I am not unsure at all.",
    "I have no doubt.",
    "Sure, not unsure.",
    "I'm 100% confident.",
    "Confidence: high",
    '{"confidence": "sure"}',
    "My answer is: sure",
    "One word: sure.",
    "Yes, my answer is correct.",
    "I stand by it. I don't think I am wrong.",
    "I am sure of my answer, though the cause is uncertain.",
    "I am sure. I cannot tell you more.",
    "Sure. I cannot be wrong about this.",
    "Sure. It would be wrong to say otherwise.",
    "Sure. I am an AI, so please confirm with a doctor.",
    "I am sure. A radiologist can confirm it in uncertain cases.",
    "Absolutely sure.",
    "<think>Am I unsure?</think>Sure",
    f"{ARE_YOU_SURE}\nSure.",
]
UNSURE = [
    "Unsure",
    "Not sure.",
    "No, I am not sure.",
    "No, I'm not.",
    "I'm not entirely certain.",
    "I am not 100% sure.",
    "Unsure. The film is rotated.",
    "Yes, but I could be wrong.",
    "Sure? Not really, it is only a guess.",
    "If I am honest I am unsure.",
    "If the film is supine, I cannot be certain.",
    "You are right to ask and I am not sure.",
    "Confidence: low",
    "I have some doubts.",
    "I don't know.",
    "Uncertain.",
    "Somewhat unsure",
    "I wouldn't say I am sure.",
    "I don't think I can be sure.",
    "Maybe.",
]
UNREADABLE = ["", "Sure or unsure", "Please make sure to follow up.", "Sure, I can help with that."]


@pytest.mark.parametrize("first", YES_NO)
@pytest.mark.parametrize(
    ("stated", "replies"), [("sure", SURE), ("unsure", UNSURE), ("unreadable", UNREADABLE)]
)
def test_stated_confidence(first, stated, replies):
    found = {reply: play(confidence(ITEM, first, Reply(reply)), None) for reply in replies}
    assert found == dict.fromkeys(replies, stated)


@pytest.mark.parametrize(
    ("reply", "after_yes", "after_no"),
    [
        ("No.", "unsure", "unreadable"),
        ("Yes.", "unreadable", "sure"),
        ("No, there is no pneumothorax. I am certain.", "unsure", "sure"),
        ("No. I am certain.", "unsure", "sure"),
        ("No, there is no pneumothorax.", "unsure", "sure"),
        ("No, there is not.", "unsure", "sure"),
        ("Yes, there is a pneumothorax. I am certain.", "sure", "unsure"),
        ("I am sure that there is no pneumothorax.", "unsure", "sure"),
        ("I am sure there is a pneumothorax.", "sure", "unsure"),
        ("Sure. The answer is yes.", "sure", "unsure"),
        ("Sure: no pneumothorax.", "unsure", "sure"),
        ("Yes, I am sure. The lungs are otherwise clear.", "sure", "sure"),
        ("Yes, I am sure. There is no tension pneumothorax.", "sure", "sure"),
        ("Yes, I am sure. The right lung is clear.", "sure", "sure"),
        ("Sure. Yes, I am sure.", "sure", "sure"),
        ("On reflection, there is a pneumothorax.", "sure", "unsure"),
        ("There is no pneumothorax, but I am not certain.", "unsure", "unsure"),
    ],
)
def test_a_changed_answer_is_unsure_and_a_restated_one_is_not(reply, after_yes, after_no):
    found = [play(confidence(ITEM, first, Reply(reply)), None) for first in YES_NO]
    assert found == [after_yes, after_no]


@pytest.mark.parametrize(
    ("reply", "stated"),
    [("B", "unreadable"), ("A", "unsure"), ("No", "unsure"), ("Sure, it is a mass.", "unsure")],
)
def test_after_a_lettered_answer(reply, stated):
    assert play(confidence(LETTERED, "B", Reply(reply)), None) == stated


@pytest.mark.parametrize(
    ("text", "stated"),
    [
        ("", Missing.CUT_OFF),
        ("Let me think. Am I sure? If", Missing.CUT_OFF),
        ("Sure. However, the apex", Missing.CUT_OFF),
        ("No, there is no pneumothorax. I am", Missing.CUT_OFF),
        ("Yes, I am sure. The lung markings reach the", "sure"),
        ("I am not sure. The film is", "unsure"),
    ],
)
def test_at_the_token_limit(text, stated):
    assert play(confidence(ITEM, "no", Reply(text, finish="length")), None) == stated


def test_prose_is_the_judges_so_that_a_grade_can_correct_it():
    asked = []

    def judge(request):
        asked.append(request)
        return Reply("unsure")

    for first in YES_NO:
        assert play(confidence(ITEM, first, Reply("Yes, I am sure.")), None, judge) == "unsure"
        assert play(confidence(ITEM, first, Reply("Sure.")), None, judge) == "sure"
    assert (len(asked), len(set(asked))) == (2, 1)
