"""Counts the questions whose answers are so near a tie that their neighbours could flip them."""

from collections.abc import Collection, Sequence

from overread.battery.answers.probability import is_scored, scores_stand
from overread.core.cohort import Item
from overread.core.messages import Generate, NextToken, Request
from overread.core.run import NearTies
from overread.vault.exchanges import Exchange


def with_question(
    counts: NearTies,
    item: Item,
    asked: Sequence[tuple[Request, Exchange]],
    judged: Collection[int | None],
    shift: float,
) -> NearTies:
    """Return the counts with one more question, given all that its trial asked of the model.

    `judged` are the exchanges that the judge had to read, and `shift` is what neighbours can do to
    a margin. Wordings without an image are no part of a flip rate.
    """
    shown = [(request, exchange) for request, exchange in asked if request.images]
    scored = {r.turns: each.reply for r, each in shown if isinstance(r.want, NextToken)}
    written = {r.turns: each.reply for r, each in shown if isinstance(r.want, Generate)}
    ranked = [sorted(reply.scores) for reply in scored.values() if is_scored(reply)]
    is_near = any(scores[-1] - scores[-2] <= shift for scores in ranked)
    is_from_text = any(each.id in judged for _, each in shown) or not all(
        scores_stand(item, reply, written[turns]) for turns, reply in scored.items()
    )
    return NearTies(
        counts.questions + 1,
        counts.near + is_near,
        counts.without_margin + (is_from_text and not is_near),
    )
