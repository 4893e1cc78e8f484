"""Takes one trial to its end, outside the runner. Forecasts, replays and reports all do it so."""

from collections.abc import Callable, Sequence
from typing import TypeVar, cast

from overread.battery.probe import Ask
from overread.core.messages import Reply, Request

T = TypeVar("T")


def drive(
    trial: Ask[T], respond: Callable[[Sequence[Request]], Sequence[Reply] | None]
) -> T | None:
    """Answer each step of a trial, and return its observations.

    If `respond` returns None, the trial is abandoned and None is returned.
    """
    try:
        requests = next(trial)
        while (replies := respond(requests)) is not None:
            requests = trial.send(replies)
    except StopIteration as end:
        return cast(T, end.value)
    return None
