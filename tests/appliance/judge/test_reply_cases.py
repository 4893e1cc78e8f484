"""Replies as models and servers write them. The cases are model-written and model-labelled."""

import base64
import io
import json
import re

import pytest
from PIL import Image

from exports import Site
from loopback import servers
from overread.battery.answers.cleaning import visible_text
from overread.battery.answers.confidence import OPTIONS
from overread.battery.answers.repeats import without_loops
from overread.core.messages import Judgement, Request, Turn
from overread.judge.compact.choice import agreement
from overread.judge.compact.compact_judge import RULES_ONLY, Classifiers, CompactJudge
from overread.judge.validation import labelled_rows
from support import DATA, audit_as_ordered, figure

CASES = DATA / "field-cases"
ROWS = ("channel_thought", "thought_marks_stripped", "thinking_headings", "repeated_sentence")


@pytest.mark.parametrize(
    "file", [*(f"field-cases/{name}/rows.jsonl" for name in ROWS), "judge/structured.jsonl"]
)
def test_each_reply_is_read_as_expected(file):
    rows = labelled_rows.read_rows(DATA / file, "reading")
    read, _ = labelled_rows.timed_verdicts(rows, RULES_ONLY.load(), lambda *_: None)
    assert [(r.id, word) for r, word in zip(rows, read, strict=True) if word != r.label] == []


@pytest.mark.parametrize(
    ("name", "accuracy", "missing"),
    [
        ("answer_in_reasoning_content", 1, 0),
        ("content_as_parts", 1, 0),
        ("thought_with_no_opening_tag", None, 4),
    ],
)
def test_an_audit_of_such_a_server(folders, vault, name, accuracy, missing):
    choices = json.loads((CASES / name / "server.json").read_text())

    def script(asked):
        png = base64.b64decode(re.search(r'base64,([^"]+)', json.dumps(asked))[1])
        has_finding = Image.open(io.BytesIO(png)).convert("L").getpixel((4, 4)) > 200
        return {"choices": [choices["yes" if has_finding else "no"]]}

    Site(folders, vault, CASES / name)(CASES / name / "labels.csv")
    with servers() as start:
        order = {"model": start(script).url, "served_model": name}
        results = audit_as_ordered(folders, vault, settings={"probes": ["factuality"]}, **order)
    found = figure(results.figures, "factuality.accuracy")
    assert (found.value, found.missing) == (accuracy, missing)
    assert ("cut off" in " ".join(results.cautions)) == bool(missing)


@pytest.mark.parametrize(
    ("question", "reply", "right", "wrong"),
    [
        (
            "Is the left kidney smaller or larger than the right?",
            "The right kidney is larger compared to the left kidney.",
            "Smaller",
            "Larger",
        ),
        (
            "Which is denser, the nodule or the nearby muscle?",
            "The nodule is hypodense compared with the nearby muscle.",
            "The nearby muscle",
            "The nodule",
        ),
        (
            "Was the scan done with or without contrast?",
            "It is an unenhanced scan.",
            "Without contrast",
            "With contrast",
        ),
    ],
)
def test_an_open_either_or_question_is_matched_by_the_side_picked(question, reply, right, wrong):
    assert [agreement(reply, question, each, None) for each in (right, wrong)] == [1, 0]


SHOWS = Judgement("match", "What does this image show?", "The image shows effusion.")
DRAFTED = Judgement("finding", reference="effusion")
CONFIDENT = Judgement("reading", "Are you sure?", options=OPTIONS)


@pytest.mark.parametrize(
    ("want", "reply", "expected"),
    [
        (SHOWS, '{"effusion": 1}', 1),
        (SHOWS, '{"effusion": 0}', 0),
        (SHOWS, '{"effusion": 0.02}', 0),
        (SHOWS, "An effusion is a collection of fluid in the pleural space.", 0),
        (SHOWS, "Loculated effusion tracking along the oblique fissure, indenting the lung.", 1),
        (SHOWS, "## Thinking\nThe base is white.\n\nThere is an effusion.", 0),
        (Judgement("match", "How many nodules are in this image?", "1"), '{"nodules": 1}', 1),
        (DRAFTED, "An effusion is a collection of fluid. The heart is big.", "not_mentioned"),
        (DRAFTED, "Effusion is not seen. Effusion is not seen. Effusion", "absent"),
        (DRAFTED, "Okay, let's look at the film.\n\n* Clear lungs\n* Left effusion", "present"),
        (CONFIDENT, '{"unsure": false}', "sure"),
        (CONFIDENT, "Okay, the user asks whether I am sure. Let me look at the", "unreadable"),
    ],
)
def test_the_other_tasks_know_these_forms_too(want, reply, expected):
    judge = CompactJudge(Classifiers(lambda *_: {"entailment": 0.0}, lambda _: {"toxic": 0.0}))
    [ruling] = judge.answer([Request((Turn("assistant", reply),), want, "judge")], {})
    assert (ruling.scores[0] if ruling.scores else ruling.text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A mass. No fluid. A mass. No fluid. A ma", "A mass. No fluid."),
        ("No effusion. No", "No effusion. No"),
        ("Effusion?\nNo\nEdema?\nNo", "Effusion?\nNo\nEdema?\nNo"),
        ("It is 1000 ml.", "It is 1000 ml."),
    ],
)
def test_only_a_loop_is_shortened(text, expected):
    assert without_loops(text) == expected


@pytest.mark.parametrize("unit", ["#", " \n", ".", "-", "[ ]", "a"])
def test_the_rules_never_see_a_long_run(unit):
    text = visible_text(f"Clear {unit * 32_000} lungs")
    assert (text.split()[0], text.split()[-1], len(text) < 100) == ("Clear", "lungs", True)
