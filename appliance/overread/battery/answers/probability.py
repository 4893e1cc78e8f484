"""Reads an option's probability from a model's first token, where that token is its answer."""

import re
from dataclasses import replace

from overread.battery.answers.cleaning import visible_text
from overread.battery.answers.closed import (
    Reading,
    by_rule,
    choices,
    closed_question,
    is_scored,
    likeliest,
    option_mass,
    probabilities,
)
from overread.battery.answers.reasoning import opens_with_reasoning
from overread.battery.probe import Ask
from overread.core.cohort import Item
from overread.core.messages import Reply
from overread.core.observation import Missing
from overread.core.plan import Plan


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
