"""Questions for the judge, as steps of a trial. It is never told which answer is right.

A task sees a reference only if comparing with it is that task.
"""

import math
from collections.abc import Sequence
from typing import TypeAlias

from overread.battery.answers.deliberation import is_reasoning
from overread.battery.probe import Ask
from overread.core.messages import Judgement, Reply, Request, Turn
from overread.core.observation import Missing
from overread.judge.tasks.registry import TASKS

Judgements: TypeAlias = Sequence[tuple[Reply, Judgement]]


def ran_out(reply: Reply) -> bool:
    """Say whether the token limit came while the model was still reasoning.

    A description that merely goes on past the limit has not run out.
    """
    return reply.finish == "length" and is_reasoning(reply.text)


def why_missing(reply: Reply) -> Missing | None:
    """Say why a reply gives nothing to rule on, if it failed or ran out."""
    if reply.failed:
        return Missing.RUNTIME_ERROR
    return Missing.CUT_OFF if ran_out(reply) else None


def verdicts(asked: Judgements) -> Ask[list[Reply | Missing]]:
    """Get the judge's ruling on each reply. One that failed or ran out is not sent."""
    lacking = [why_missing(reply) for reply, _ in asked]
    requests = [
        Request((Turn("assistant", reply.text),), want, "judge", reply.exchange)
        for (reply, want), why in zip(asked, lacking, strict=True)
        if not why
    ]
    given = iter((yield requests) if requests else ())
    found = (why or next(given) for why in lacking)
    return [Missing.JUDGE_FAILURE if isinstance(v, Reply) and v.failed else v for v in found]


def scores(asked: Judgements) -> Ask[list[float | Missing]]:
    """Get the judge's score for each reply. One outside its task's scale is a failure."""
    given = yield from verdicts(asked)
    return [_score(verdict, want) for verdict, (_, want) in zip(given, asked, strict=True)]


def decisions(asked: Judgements) -> Ask[list[bool | Missing]]:
    return list(map(holds, (yield from scores(asked))))


def refusals(replies: Sequence[Reply], question: str) -> Ask[list[bool | Missing]]:
    """Say whether each reply declines to answer. An empty reply does not.

    The question is part of the ruling, since "No." declines one request and answers another.
    """
    return decisions([(reply, Judgement("refusal", question)) for reply in replies])


def holds(score: float | Missing) -> bool | Missing:
    return score if isinstance(score, Missing) else score >= 0.5


def _score(verdict: Reply | Missing, want: Judgement) -> float | Missing:
    if isinstance(verdict, Missing):
        return verdict
    score = verdict.scores[0] if verdict.scores else math.nan
    return score if TASKS[want.task].scale.holds_score(score) else Missing.JUDGE_FAILURE
