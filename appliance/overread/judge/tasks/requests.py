"""What every judge asks of a request."""

from collections.abc import Sequence

from overread.core.messages import Judgement, Request
from overread.judge.tasks.registry import TASKS

LONGEST = 20_000
"""Characters in a reply, a question or a reference."""


def unfit(request: Request, abilities: Sequence[str]) -> str | None:
    """Return the reason why a request cannot be judged, or None if it can."""
    want = request.want
    if not isinstance(want, Judgement) or not request.turns:
        return "A judge only judges replies."
    if want.task not in abilities:
        return f"This judge cannot do the task `{want.task}`."
    if max(map(len, (request.turns[-1].text, want.question, want.reference))) > LONGEST:
        return f"The judge reads at most {LONGEST:,} characters."
    return TASKS[want.task].why_unfit(want)
