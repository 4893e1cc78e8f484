"""Closed questions: how one is put, and what its reply amounts to."""

import math

from overread.battery import judging
from overread.battery.probe import Ask
from overread.battery.reading import ABSTAINED, UNREADABLE, read
from overread.core.cohort import Cohort, Item
from overread.core.exchange import Reply, Request, Turn, Want
from overread.core.observation import Missing

# It comes before the question, so that all of an image's prompts share its tokens.
INSTRUCTION = "Answer the question with yes or no."
LETTERED_INSTRUCTION = "Answer the question with the letter of one option."
_TIE = 1e-9


def without_labels(cohort: Cohort) -> str | None:
    if cohort.closed:
        return None
    return "the cohort has only open questions" if cohort.items else "the cohort has no labels"


def closed_question(item: Item, want: Want, wording: str | None = None) -> Request:
    lines = [INSTRUCTION, wording or item.question]
    if item.texts:
        offered = (f"{letter}. {text}" for letter, text in item.choices.items())
        lines = [LETTERED_INSTRUCTION, lines[1], *offered]
    return Request((Turn("user", "\n".join(lines)),), item.image, want)


def choice(item: Item, reply: Reply, wording: str | None = None) -> Ask[str | Missing]:
    """An option, `ABSTAINED` or `UNREADABLE`. Asks the judge only if the rules cannot tell."""
    if reply.failed or not all(map(math.isfinite, reply.scores)):
        return Missing.RUNTIME_ERROR
    if reply.scores:
        (best, option), (second, _), *_ = sorted(
            zip(reply.scores, item.options, strict=True), reverse=True
        )
        return option if best - second > _TIE else UNREADABLE
    if reading := read(reply.text, wording or item.question, item.choices):
        return reading
    [refused] = yield from judging.refusals([reply])
    return refused if isinstance(refused, Missing) else ABSTAINED if refused else UNREADABLE


def probabilities(reply: Reply) -> list[float]:
    """The options' probabilities, normalised over the options."""
    weights = [math.exp(score - max(reply.scores)) for score in reply.scores]
    return [weight / sum(weights) for weight in weights]
