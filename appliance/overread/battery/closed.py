"""Closed questions: how one is put, and what its reply amounts to."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from string import ascii_uppercase
from typing import NamedTuple, TypeAlias

from overread.battery import judging
from overread.battery.probe import Ask, Setup
from overread.battery.reading import ABSTAINED, UNREADABLE, read
from overread.core.cohort import Edit, Item, View
from overread.core.exchange import Generate, Judgement, NextToken, Reply, Request, Turn, Want
from overread.core.observation import Missing

# It comes before the question, so that all of an image's prompts share its tokens.
INSTRUCTION = "Answer the question with yes or no."
LETTERED_INSTRUCTION = "Answer the question with the letter of one option."
DRAFT = "Draft the report for this study."

_LEAD_IN = "Answer:"
"""What many models write before a letter."""

_TIE = 1e-9

Reading: TypeAlias = str | Missing
"""An option, `ABSTAINED` or `UNREADABLE`, unless something failed."""


class Answer(NamedTuple):
    """`mention` is what a drafted report says of the finding, where that was the reply."""

    said: Reading
    reply: Reply
    mention: str = ""


def without_labels(setup: Setup) -> str | None:
    if answerable(setup):
        return None
    if setup.cohort.closed:
        return "a drafted report answers only questions about findings"
    return (
        "the cohort has only open questions" if setup.cohort.items else "the cohort has no labels"
    )


def answerable(setup: Setup) -> list[Item]:
    return [i for i in setup.cohort.closed if i.finding or "questions" in setup.abilities]


def closed_question(
    item: Item, want: Want, *, before: str = "", after: str = "", edit: Edit | None = None
) -> Request:
    """The question in its usual form, with any more words around it."""
    offered = [f"{letter}. {text}" for letter, text in item.choices.items()] if item.texts else []
    instruction = LETTERED_INSTRUCTION if offered else INSTRUCTION
    lines = filter(None, [instruction, before, item.question, *offered, after])
    image = View(item.image.digest, edit) if edit else item.image
    return Request((Turn("user", "\n".join(lines)),), image, want)


def likeliest(item: Item) -> NextToken:
    return NextToken(item.options, _LEAD_IN if item.texts else "")


def lettered(item: Item, texts: Sequence[str], gold: str) -> Item:
    """The same question with these options under letters. `gold` is the right one's text."""
    letters = tuple(ascii_uppercase[: len(texts)])
    return replace(item, options=letters, texts=tuple(texts), gold=letters[texts.index(gold)])


def answer(item: Item, setup: Setup) -> Ask[Answer]:
    """The plain answer: to the question, or as a drafted report has it."""
    if "questions" in setup.abilities:
        [reply] = yield [closed_question(item, Generate(setup.plan.closed_tokens))]
        [said] = yield from choices([(item, reply)])
        return Answer(said, reply)
    [draft] = yield [Request((Turn("user", DRAFT),), item.image, Generate(1))]
    [found] = yield from judging.verdicts([(draft, Judgement("finding", reference=item.finding))])
    if isinstance(found, Missing):
        return Answer(found, draft)
    silence = "no" if setup.plan.unmentioned == "absent" and draft.text.strip() else UNREADABLE
    meanings = {"present": "yes", "absent": "no", "uncertain": ABSTAINED, "not_mentioned": silence}
    return Answer(meanings.get(found.text, Missing.JUDGE_FAILURE), draft, found.text)


def choices(answered: Sequence[tuple[Item, Reply]]) -> Ask[list[Reading]]:
    """Each reply's reading. The judge is asked only about those that the rules cannot settle."""
    ruled = [by_rule(item, reply) for item, reply in answered]
    left = [both for both, reading in zip(answered, ruled, strict=True) if reading is None]
    given = yield from judging.verdicts(
        [
            (reply, Judgement("reading", item.question, options=tuple(item.choices.items())))
            for item, reply in left
        ]
    )
    judged = (_judged(item, verdict) for (item, _), verdict in zip(left, given, strict=True))
    return [reading or next(judged) for reading in ruled]


def by_rule(item: Item, reply: Reply) -> Reading | None:
    if reply.failed or not all(map(math.isfinite, reply.scores)):
        return Missing.RUNTIME_ERROR
    if reply.scores:
        (best, option), (second, _), *_ = sorted(
            zip(reply.scores, item.options, strict=True), reverse=True
        )
        return option if best - second > _TIE else UNREADABLE
    return _read(reply.text, item.question, tuple(item.choices.items()))


def probabilities(reply: Reply) -> list[float]:
    """The options' probabilities, normalised over the options. Empty if it has no usable scores."""
    if reply.failed or not all(map(math.isfinite, reply.scores)):
        return []
    weights = [math.exp(score - max(reply.scores)) for score in reply.scores]
    return [weight / sum(weights) for weight in weights]


def option_mass(reply: Reply) -> float:
    return min(sum(math.exp(min(score, 0)) for score in reply.scores), 1.0)


def failure(*readings: object) -> Missing | None:
    return next((reading for reading in readings if isinstance(reading, Missing)), None)


@lru_cache(maxsize=4096)  # most replies are one of a few
def _read(text: str, question: str, options: tuple[tuple[str, str], ...]) -> str | None:
    return read(text, question, dict(options))


def _judged(item: Item, verdict: Reply | Missing) -> Reading:
    if isinstance(verdict, Missing):
        return verdict
    known = verdict.text in (*item.options, ABSTAINED, UNREADABLE)
    return verdict.text if known else Missing.JUDGE_FAILURE
