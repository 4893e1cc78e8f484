"""Reads an option's probability from a model's first token, where that token is its answer."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from overread.battery.answers.answer_extraction import opening, read
from overread.battery.answers.cleaning import visible_text
from overread.battery.answers.closed import (
    TIE,
    Reading,
    by_rule,
    choices,
    closed_question,
    closed_reply,
    likeliest,
)
from overread.battery.answers.reasoning import opens_with_reasoning
from overread.battery.probe import Ask
from overread.core.cohort import YES_NO, Item
from overread.core.messages import NextToken, Reply, Request
from overread.core.observation import Missing
from overread.core.plan import Plan
from overread.stats.roc import without_noise

LEAST_MASS = 0.5
"""With less of the first token's probability than this, the options do not give the answer."""

_DENIAL = re.compile(r"(?is)\w\W.*(\b(no|not|without|absent|normal|clear)\b|n['\u2019]t\b)")
"""After a reply's first word, this agrees with a no, and casts doubt on a yes."""


def probabilities(reply: Reply) -> list[float]:
    """Return the options' probabilities, normalised to sum to 1, or none if there are no scores."""
    if reply.failed or not all(map(math.isfinite, reply.scores)):
        return []
    weights = [math.exp(score - max(reply.scores)) for score in reply.scores]
    return [without_noise(weight / sum(weights)) for weight in weights]


def option_mass(reply: Reply) -> float:
    return min(sum(math.exp(min(score, 0)) for score in reply.scores), 1.0)


def is_scored(reply: Reply) -> bool:
    """Say whether a `NextToken` reply's options hold at least half of the probability.

    A server gives every option that it did not list the same floor, so equal lowest scores count
    once. The scores of `Continuations` are not probabilities, and must not be put to this test.
    """
    if not probabilities(reply):
        return False
    lowest = min(reply.scores)
    above = tuple(score for score in reply.scores if score > lowest)
    return option_mass(Reply(scores=(*above, lowest)) if above else reply) >= LEAST_MASS - TIE


def scored_and_written(item: Item, plan: Plan) -> Ask[tuple[Reply, Reply, Reading]]:
    """Ask the plain question for scores and for text. Return both, and the text's reading."""
    ask = closed_question(item, plan)
    written, scored = yield [ask, replace(ask, want=likeliest(item))]
    [said] = yield from choices([(item, written)])
    return scored, written, said


def chances(item: Item, scored: Reply, written: Reply, said: Reading) -> dict[str, float] | Missing:
    """Return each option's probability in a `NextToken` reply, normalised over the options.

    `said` is the reading of the `written` reply to the same prompt. A first token can be an option
    by accident, as in "Yes, I can help. There is no effusion". So the probabilities count only if
    the likeliest option is the one that was written, or the reply is that option and nothing else.
    """
    if by_rule(item, scored) is Missing.RUNTIME_ERROR:
        return Missing.RUNTIME_ERROR
    if isinstance(said, Missing):
        return said
    if said not in item.options or not is_scored(scored) or opens_with_reasoning(written.text):
        return Missing.LOW_PROBABILITY
    found = dict(zip(item.options, probabilities(scored), strict=True))
    is_alone = re.findall(r"\w+", visible_text(written.text).lower()) == [said.lower()]
    return found if is_alone or found[said] == max(found.values()) else Missing.LOW_PROBABILITY


def observed_mass(scored: Reply) -> float | Missing:
    """Return the probability that the options had together.

    A server sends text when it offers no probabilities, or lists no option among its tokens.
    """
    if probabilities(scored):
        return option_mass(scored)
    return Missing.RUNTIME_ERROR if scored.failed or scored.scores else Missing.LOW_PROBABILITY


def likeliest_or_written(asked: Sequence[tuple[Item, Request]], plan: Plan) -> Ask[list[Reply]]:
    """Get each request's scores, or its text where the first token may not be the answer.

    A first token can be an option by accident, as in "A pneumothorax". So the scores stand only if
    the options have enough probability, and the text plainly opens with the same answer. Where the
    text could not be had, as in a run of the first release, enough probability suffices.
    """
    # Both are asked in one step, since a model here then reads each prompt only once.
    scored = [place for place, (_, ask) in enumerate(asked) if isinstance(ask.want, NextToken)]
    written = [replace(asked[place][1], want=closed_reply(plan)) for place in scored]
    given = yield [*(request for _, request in asked), *written]
    replies = list(given[: len(asked)])
    for place, text in zip(scored, given[len(asked) :], strict=True):
        item, scores = asked[place][0], replies[place]
        if probabilities(scores) and not scores_stand(item, scores, text):
            replies[place] = text
    return replies


def scores_stand(item: Item, scored: Reply, written: Reply) -> bool:
    """Say whether an answer is read from its scores, given the text of the same prompt's reply."""
    return is_scored(scored) and (written.failed or _confirms(item, written, scored))


def _confirms(item: Item, written: Reply, scored: Reply) -> bool:
    """Say whether the text shows that its first token was meant as the answer."""
    if opens_with_reasoning(written.text):
        return False
    likeliest_option = by_rule(item, scored)
    if said := by_rule(item, written):
        return said == likeliest_option
    if item.options == YES_NO and bool(_DENIAL.search(written.text)) != (likeliest_option == "no"):
        return False
    readings = (each(written.text, item.question, item.choices) for each in (opening, read))
    return all(each == likeliest_option for each in readings)
