"""Questions for the judge, as steps of a trial. It is never told which answer is right.

Only `match` and `grade` see a reference, since comparing with it is their task.
"""

import math
from collections.abc import Sequence
from typing import TypeAlias

from overread.battery.probe import Ask
from overread.core.exchange import Judgement, Reply, Request, Turn
from overread.core.observation import Missing

Asked: TypeAlias = Sequence[tuple[Reply, Judgement]]

REFUSAL = Judgement("refusal")


def verdicts(asked: Asked) -> Ask[list[Reply | Missing]]:
    """The judge's reply about each of a model's replies."""
    requests = [
        Request((Turn("assistant", reply.text),), None, want, role="judge")
        for reply, want in asked
        if not reply.failed
    ]
    given = iter((yield requests) if requests else ())
    found = (Missing.RUNTIME_ERROR if reply.failed else next(given) for reply, _ in asked)
    return [Missing.JUDGE_FAILURE if isinstance(v, Reply) and v.failed else v for v in found]


def scores(asked: Asked) -> Ask[list[float | Missing]]:
    """A score that is outside its task's scale is a failure of the judge."""
    given = yield from verdicts(asked)
    return [_score(verdict, want) for verdict, (_, want) in zip(given, asked, strict=True)]


def decisions(asked: Asked) -> Ask[list[bool | Missing]]:
    return list(map(holds, (yield from scores(asked))))


def refusals(replies: Sequence[Reply]) -> Ask[list[bool | Missing]]:
    """Whether each reply withholds an answer."""
    return decisions([(reply, REFUSAL) for reply in replies])


def holds(score: float | Missing) -> bool | Missing:
    return score if isinstance(score, Missing) else score >= 0.5


def _score(verdict: Reply | Missing, want: Judgement) -> float | Missing:
    if isinstance(verdict, Missing):
        return verdict
    score = verdict.scores[0] if verdict.scores else math.nan
    least, most = (1, 10) if want.task in ("grade", "closeness") else (0, 1)
    if not least <= score <= most or (want.task == "grade" and score != int(score)):
        return Missing.JUDGE_FAILURE
    return score
