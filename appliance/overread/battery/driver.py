"""Takes one trial to its end, outside the runner. Forecasts, replays and reports all do it so."""

from collections.abc import Callable, Sequence

from overread.battery.probe import Trial
from overread.core.messages import Reply, Request
from overread.core.observation import Observation


def drive(
    trial: Trial, respond: Callable[[Sequence[Request]], Sequence[Reply] | None]
) -> list[Observation] | None:
    """Answer each step of a trial, and return its observations.

    If `respond` returns None, the trial is abandoned and None is returned.
    """
    try:
        requests = next(trial)
        while (replies := respond(requests)) is not None:
            requests = trial.send(replies)
    except StopIteration as end:
        return list(end.value)
    return None
