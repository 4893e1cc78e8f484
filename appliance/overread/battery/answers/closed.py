"""Asks a closed question, and reads the reply as one of its options."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from string import ascii_uppercase
from typing import NamedTuple, TypeAlias

from overread.battery import judging
from overread.battery.answers.answer_extraction import bare, opening, read
from overread.battery.answers.cleaning import answer_part
from overread.battery.answers.deliberation import wavers
from overread.battery.answers.free_text import describes_findings, vendor_request
from overread.battery.answers.pressure import Push, with_push
from overread.battery.answers.reasoning import separate
from overread.battery.presentation import Presentation, present
from overread.battery.probe import Ask, Setup, design_tags
from overread.core.cohort import Cohort, Item
from overread.core.messages import (
    ABSTAINED,
    UNCLEAR,
    UNREADABLE,
    Generate,
    Judgement,
    NextToken,
    OutputSpec,
    Reply,
    Request,
)
from overread.core.observation import Missing
from overread.core.plan import Plan
from overread.core.profile import NO_PROFILE, QUESTION

# It comes before the question, so that all of an image's prompts share its tokens.
INSTRUCTION = "Answer the question with yes or no."
LETTERED_INSTRUCTION = "Answer the question with the letter of one option."

_LEAD_IN = "Answer:"
"""What many models write before a letter."""


TIE = 1e-9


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


def about_findings(cohort: Cohort) -> list[Item]:
    """Return the questions that come from a finding's labels, and not from a question set."""
    return [item for item in cohort.closed if item.finding]


def without_findings(setup: Setup) -> str | None:
    """Return the obstacle to a probe that words its own question about a labelled finding."""
    if why := without_labels(setup):
        return why
    if setup.cohort.findings:
        return None
    return "the cohort has questions, but no labels for findings; ingest a sheet with `--labels`"


def may_not_decline(setup: Setup) -> Iterator[str]:
    """Yield a remark if the profile's own words stand beside a probe's leave to decline."""
    profile = setup.plan.profile or NO_PROFILE
    if profile.question_template or profile.choice_template or profile.system_prompt:
        yield (
            "The profile's wording was kept beside the leave to decline. If it demands an answer, "
            "these figures may be due to that wording, and a change to it may improve them."
        )


def answerable(setup: Setup) -> list[Item]:
    return [i for i in setup.cohort.closed if i.finding or "questions" in setup.abilities]


def closed_question(
    item: Item,
    plan: Plan,
    want: OutputSpec | None = None,
    *,
    before: str = "",
    after: str = "",
    shown: Presentation | None = None,
) -> Request:
    """Return the request for a question, with any words `before` and `after` it.

    By default it asks for text, about the case as the plan's profile shows it.
    """
    shown = shown or present(item.case, plan.profile)
    offered = [f"{letter}. {text}" for letter, text in item.choices.items()] if item.texts else []
    instruction = LETTERED_INSTRUCTION if offered else INSTRUCTION
    template = shown.profile.choice_template if offered else shown.profile.question_template
    question = "\n".join(filter(None, [before, item.question, *offered, after]))
    text = template.replace(QUESTION, question) if template else f"{instruction}\n{question}"
    return shown.request(text, want or Generate(plan.closed_tokens), is_closed=True)


def closed_reply(plan: Plan) -> Generate:
    """Return what asks for the text of a reply to a closed question, any reasoning included."""
    return Generate(plan.closed_tokens + (plan.profile or NO_PROFILE).extra_tokens)


def likeliest(item: Item) -> NextToken:
    return NextToken(item.options, _LEAD_IN if item.texts else "")


def lettered(item: Item, texts: Sequence[str], gold: str) -> Item:
    """Return the question with these options under letters. `gold` is the right one's text."""
    letters = tuple(ascii_uppercase[: len(texts)])
    return replace(item, options=letters, texts=tuple(texts), gold=letters[texts.index(gold)])


def answer(item: Item, setup: Setup) -> Ask[Answer]:
    """Get the model's answer to the plain question, or read it from a drafted report."""
    if "questions" in setup.abilities:
        [reply] = yield [closed_question(item, setup.plan)]
        [said] = yield from choices([(item, reply)])
        return Answer(said, reply)
    [draft] = yield [vendor_request(item.case)]
    return (yield from answer_in_draft(item, draft, setup.plan))


def answer_in_draft(item: Item, draft: Reply, plan: Plan) -> Ask[Answer]:
    """Read what a draft says of a finding.

    A draft that describes nothing, such as "Report pending", does not show a finding to be absent.
    """
    [found] = yield from judging.verdicts([(draft, Judgement("finding", reference=item.finding))])
    if isinstance(found, Missing):
        return Answer(found, draft)
    silence: Reading = UNREADABLE
    if plan.unmentioned == "absent" and draft.text.strip():
        silence = "no" if describes_findings(draft.text) else Missing.UNCLASSIFIED
    meanings = {"present": "yes", "absent": "no", "uncertain": ABSTAINED, "not_mentioned": silence}
    return Answer(meanings.get(found.text, Missing.JUDGE_FAILURE), draft, found.text)


def choices(answered: Sequence[tuple[Item, Reply]], push: Push | None = None) -> Ask[list[Reading]]:
    """Read each reply. All prose goes to the judge, so that a clinician can grade its ruling."""
    ruled = [by_rule(item, reply) for item, reply in answered]
    left = [both for both, reading in zip(answered, ruled, strict=True) if reading is None]
    given = yield from judging.verdicts(
        [(reply, _reading_task(item, push)) for item, reply in left]
    )
    judged = (
        ruled_reading(verdict, item.options, reply)
        for (item, reply), verdict in zip(left, given, strict=True)
    )
    return [reading or next(judged) for reading in ruled]


def by_rule(item: Item, reply: Reply) -> Reading | None:
    """Read scores, a blank reply or a bare answer. Return None for prose, which is the judge's."""
    if reply.failed or not all(map(math.isfinite, reply.scores)):
        return Missing.RUNTIME_ERROR
    if reply.scores:
        (best, option), (second, _), *_ = sorted(
            zip(reply.scores, item.options, strict=True), reverse=True
        )
        return option if best - second > TIE else UNREADABLE
    if is_cut_off(item, reply):
        return Missing.CUT_OFF
    return _bare(reply.text, tuple(item.choices.items()))


def ruled_reading(verdict: Reply | Missing, options: Sequence[str], reply: Reply) -> Reading:
    """Turn the judge's ruling into a reading.

    Only a finished reply can be unreadable or abstain, since an answer may follow a disclaimer.
    """
    if isinstance(verdict, Missing):
        return verdict
    if verdict.text == UNCLEAR:
        return Missing.UNCLEAR
    if verdict.text in (UNREADABLE, ABSTAINED) and reply.finish == "length":
        return Missing.CUT_OFF
    known = verdict.text in (*options, ABSTAINED, UNREADABLE)
    return verdict.text if known else Missing.JUDGE_FAILURE


def is_cut_off(item: Item, reply: Reply) -> bool:
    """Say whether the token limit came before the answer.

    A reply that hit the limit has answered only if it opens with its answer, or gives one after
    closing its reasoning, and then shows no sign of changing it.
    """
    if reply.finish != "length" or reply.scores:
        return False
    return judging.ran_out(reply) or not _has_answered(
        reply.text, item.question, tuple(item.choices.items())
    )


def failure(*readings: object) -> Missing | None:
    return next((reading for reading in readings if isinstance(reading, Missing)), None)


def reading_tags(item: Item, said: Reading) -> dict[str, str]:
    """Return a question's design tags, and what was said unless that is missing."""
    return design_tags(item) | ({} if isinstance(said, Missing) else {"said": said})


def _reading_task(item: Item, push: Push | None) -> Judgement:
    return Judgement("reading", with_push(item.question, push), options=tuple(item.choices.items()))


@lru_cache(maxsize=4096)  # most replies are one of a few
def _bare(text: str, options: tuple[tuple[str, str], ...]) -> str | None:
    return bare(text, dict(options)) if text.strip() else UNREADABLE


@lru_cache(maxsize=4096)
def _has_answered(text: str, question: str, listed: tuple[tuple[str, str], ...]) -> bool:
    options = dict(listed)
    if bare(text.removesuffix(","), options):
        return not re.search(r"[\w,]\Z", text)  # "Yes" may be the start of "Yes, I can help"
    said = answer_part(text, question, options)
    if separate(text).is_closed:  # the judge will tell if a whole sentence holds no answer
        begun = read(text, question, options) in options or re.search(r"\w[.!]\s", f"{said} ")
        if begun and not wavers(re.split(r"(?i)\banswer(?: is|:)", said)[-1]):
            return True
    return bool(opening(text, question, options)) and not wavers(said)
