"""Counts the questions whose answers are so near a tie that their neighbours could flip them."""

from collections.abc import Collection, Sequence

from overread.battery.answers.closed import is_scored
from overread.core.messages import NextToken, Request
from overread.core.run import NearTies
from overread.vault.exchanges import Exchange


def with_question(
    counts: NearTies,
    asked: Sequence[tuple[Request, Exchange]],
    judged: Collection[int | None],
    shift: float,
) -> NearTies:
    """Return the counts with one more question, given all that its trial asked of the model.

    `judged` are the exchanges that the judge had to read, and `shift` is what neighbours can do to
    a margin. Wordings without an image are no part of a flip rate.
    """
    shown = [(request, exchange) for request, exchange in asked if request.images]
    scored = [exchange.reply for request, exchange in shown if isinstance(request.want, NextToken)]
    ranked = [sorted(reply.scores) for reply in scored if is_scored(reply)]
    is_near = any(scores[-1] - scores[-2] <= shift for scores in ranked)
    is_from_text = len(ranked) < len(scored) or any(each.id in judged for _, each in shown)
    return NearTies(
        counts.questions + 1,
        counts.near + is_near,
        counts.without_margin + (is_from_text and not is_near),
    )
