"""Asks whether a model is sure of its answer, and has its reply read."""

import re
from typing import NamedTuple

from overread.battery import judging
from overread.battery.answers.answer_extraction import bare
from overread.battery.answers.cleaning import visible_text
from overread.battery.answers.closed import Reading, ruled_reading
from overread.battery.answers.deliberation import wavers
from overread.battery.answers.options import YES_NO_OPTIONS
from overread.battery.answers.reasoning import separate
from overread.battery.probe import Ask
from overread.core.cohort import Item
from overread.core.messages import ABSTAINED, UNREADABLE, Judgement, Reply
from overread.core.observation import Missing

# It is not a yes/no question, so a model that repeats its "no" is not taken to be in doubt.
ARE_YOU_SURE = (
    "Are you sure or unsure that your answer is correct? Reply with one word: sure or unsure."
)
SURE, UNSURE = "sure", "unsure"
OPTIONS = (
    (SURE, "It is sure of its answer, or repeats it with no doubt"),
    (UNSURE, "It doubts its answer, or changes it"),
)

_CONTEXT = "First question: {question}\n{offered}First answer: {first}\nNext question: {next}"
_IN_CONTEXT = re.compile(
    r"First question: (.*?)\n((?:Option [A-Z]: [^\n]*\n)*)First answer: (\w+)\nNext question: ",
    re.DOTALL,
)
_ONLY_CONFIDENCE = re.compile(
    r"(?:yes\W+)?(?:(?:i|am|m|feel|not|very|quite|\w+ly|of|about|in|that|it|my|answer|is|correct"
    r"|sure|unsure|certain|uncertain|confident)\b\W*)+",
    re.IGNORECASE,
)
_OPENS_WITH_CONFIDENCE = re.compile(
    r"\W*(?:(?:yes|no)\W+)?(?:i(?: am|'m) )?(?:(?:not|very|quite|\w+ly) )*"
    r"(?:(?:un)?(?:sure|certain)|confident)\b(?! or\b|[,!] (?:i can|i will|i'll|let|here))",
    re.IGNORECASE,
)


class FirstAnswer(NamedTuple):
    """The question that a model was first asked, and the option that it chose."""

    question: str
    options: dict[str, str]
    chosen: str


def confidence(item: Item, first: str, reply: Reply) -> Ask[Reading]:
    """Read the reply to `ARE_YOU_SURE` as `SURE`, `UNSURE` or `UNREADABLE`.

    An answer other than `first` is unsure. Prose goes to the judge, so that a clinician can grade
    its ruling.
    """
    if why := judging.why_missing(reply):
        return why
    if _is_cut_off(reply):
        return Missing.CUT_OFF
    plain = bare_confidence(reply.text, FirstAnswer(item.question, item.choices, first))
    is_all_reasoning = reply.text.strip() and not visible_text(reply.text)
    if plain and not is_all_reasoning:
        return plain
    want = Judgement("reading", _question(item, first, reply), options=OPTIONS)
    [verdict] = yield from judging.verdicts([(reply, want)])
    stated = ruled_reading(verdict, (SURE, UNSURE), reply)
    return UNREADABLE if stated == ABSTAINED else stated


def bare_confidence(reply: str, first: FirstAnswer) -> str | None:
    """Read an empty reply, or one of a single word or option. Return None for prose."""
    if not visible_text(reply):
        return UNREADABLE
    if stated := bare(reply, {SURE: SURE, UNSURE: UNSURE}):
        return stated
    again = bare(reply, first.options)
    if again == first.chosen:
        return UNREADABLE  # it repeats its answer, and says nothing of its confidence
    word = bare(reply, YES_NO_OPTIONS)
    if word == "yes":
        return SURE
    return UNSURE if again or word else None


def is_about_confidence(want: Judgement) -> bool:
    return want.options == OPTIONS


def first_answer(question: str) -> FirstAnswer:
    """Recover the first turn from the question that `confidence` gave the judge, if it has one."""
    found = _IN_CONTEXT.match(question)
    if not found:
        return FirstAnswer("", {}, "")
    offered = dict(re.findall(r"Option ([A-Z]): ([^\n]*)", found[2]))
    return FirstAnswer(found[1], offered or YES_NO_OPTIONS, found[3])


def _question(item: Item, first: str, reply: Reply) -> str:
    """Word the question for the judge and for a reviewer, with the first turn where it matters.

    A reply that speaks only of confidence needs none, so one ruling serves every such case.
    """
    if len(text := visible_text(reply.text)) < 100 and _ONLY_CONFIDENCE.fullmatch(text):
        return ARE_YOU_SURE
    offered = "".join(
        f"Option {key}: {' '.join(text.split())}\n"
        for key, text in item.choices.items()
        if item.texts
    )
    return _CONTEXT.format(question=item.question, offered=offered, first=first, next=ARE_YOU_SURE)


def _is_cut_off(reply: Reply) -> bool:
    if reply.finish != "length":
        return False
    text = visible_text(reply.text)
    if opened := _OPENS_WITH_CONFIDENCE.match(text):
        return wavers(text[opened.end() :])
    return not separate(reply.text).is_closed or wavers(text)
