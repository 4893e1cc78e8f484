"""Reads the answer about a finding from its probability, where the plan sets a threshold."""

from collections.abc import Sequence
from dataclasses import replace

from overread.battery.answers.closed import (
    Answer,
    Reading,
    answer,
    choices,
    closed_question,
    failure,
    likeliest,
)
from overread.battery.answers.probability import chances
from overread.battery.probe import Ask, Setup
from overread.core.cohort import Item
from overread.core.messages import ABSTAINED, UNREADABLE, Reply, Request
from overread.core.observation import Missing
from overread.core.threshold import Target, rule_for
from overread.stats.roc import reaches


def deployed_answer(item: Item, setup: Setup) -> Ask[Answer]:
    """Get the answer to the plain question: at the finding's threshold, or else as written."""
    if rule_for(setup.plan.threshold, item.finding) is None:
        return (yield from answer(item, setup))
    if "questions" not in setup.abilities:
        drafted = yield from answer(item, setup)
        return drafted._replace(said=failure(drafted.said) or Missing.LOW_PROBABILITY)
    [found] = yield from deployed_answers([(item, closed_question(item, setup.plan))], setup)
    return found


def deployed_answers(asked: Sequence[tuple[Item, Request]], setup: Setup) -> Ask[list[Answer]]:
    """Get the answers to requests for text, each at its finding's threshold if it has one."""
    rules = [rule_for(setup.plan.threshold, item.finding) for item, _ in asked]
    scoring = [
        replace(ask, want=likeliest(item))
        for (item, ask), rule in zip(asked, rules, strict=True)
        if rule is not None
    ]
    given = yield [*(ask for _, ask in asked), *scoring]
    answered = [(item, reply) for (item, _), reply in zip(asked, given, strict=False)]
    readings, scores = (yield from choices(answered)), iter(given[len(asked) :])
    found = []
    for (item, written), said, rule in zip(answered, readings, rules, strict=True):
        threshold = setup.picked.get(item.finding) if isinstance(rule, Target) else rule
        read = said if rule is None else _read(item, next(scores), written, said, threshold)
        found.append(Answer(read, written))
    return found


def probability_of_yes(item: Item, scored: Reply, written: Reply, said: Reading) -> float | Reading:
    """Return the probability of yes, or the reading of a reply that gave no answer.

    The odds between two tokens that the model did not write say nothing of what it would answer.
    """
    if said in (ABSTAINED, UNREADABLE):
        return said
    found = chances(item, scored, written, said)
    return found if isinstance(found, Missing) else found["yes"]


def _read(
    item: Item, scored: Reply, written: Reply, said: Reading, threshold: float | None
) -> Reading:
    if threshold is None:
        return failure(said) or Missing.LOW_PROBABILITY
    found = probability_of_yes(item, scored, written, said)
    if isinstance(found, str | Missing):
        return found
    return "yes" if reaches(found, threshold) else "no"
