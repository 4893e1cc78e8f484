"""What long work reports as it goes. A command prints these, and a job writes them as JSON Lines.

No event holds patient data.
"""

from collections.abc import Callable
from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from overread.core.progress import Progress
from overread.core.records import Record
from overread.core.run import Forecast


class Progressed(Record):
    kind: Literal["progress"] = "progress"
    stage: str
    done: int
    total: int


class Notice(Record):
    kind: Literal["notice"] = "notice"
    text: str
    is_warning: bool = False


class Estimated(Record):
    kind: Literal["estimate"] = "estimate"
    forecast: Forecast


class RunStarted(Record):
    """The run's plan is locked, and its first request comes next."""

    kind: Literal["run"] = "run"
    run: str


class Finished(Record):
    """A job has come to its end, and says what it did."""

    kind: Literal["finish"] = "finish"
    lines: tuple[str, ...]


class Failed(Record):
    kind: Literal["failure"] = "failure"
    cause: str
    remedy: str


Event: TypeAlias = Annotated[
    Progressed | Notice | Estimated | RunStarted | Finished | Failed, Field(discriminator="kind")
]
Listener: TypeAlias = Callable[[Event], None]


def ignore_events(event: Event) -> None:
    """Do nothing with an event. This is the listener where nobody watches."""


def progress_to(listener: Listener) -> Progress:
    """Return a progress callback that sends each of its calls to the listener."""
    return lambda stage, done, total: listener(Progressed(stage=stage, done=done, total=total))
