"""This module keeps a pull to its rate and its hours, and repeats a request that failed."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from itertools import count
from typing import TypeVar

from overread.core.errors import OverreadError
from overread.ingest.pacs.archive import Incomplete, Unavailable

T = TypeVar("T")

QUERY, RETRIEVAL = 0.1, 1.0
"""What each kind of request counts for against the rate, in studies."""

_LONGEST_BACKOFF, _LONG_WAIT, _SECONDS_BETWEEN_LOOKS = 300, 5, 30
_FEW_RETRIES = 2
_CLOCK = r"([01]?\d|2[0-4])(?:[:.]?([0-5]\d))?"


@dataclass(frozen=True, slots=True)
class Hours:
    """A daily period in local time, as minutes after midnight. It may pass midnight."""

    start: int
    end: int

    @classmethod
    def parse(cls, written: str) -> "Hours":
        if found := re.fullmatch(rf"{_CLOCK} *(?:[-\u2013]|to) *{_CLOCK}", written.strip()):
            start, end = (60 * int(found[at]) + int(found[at + 1] or 0) for at in (1, 3))
            if start != end and start < 24 * 60 >= end:
                return cls(start, end)
        raise OverreadError(
            f"{written!r} is not a period of the day.",
            remedy="Give two different times on the 24-hour clock, such as 19:00-07:00.",
        )

    def includes(self, moment: datetime) -> bool:
        minute = 60 * moment.hour + moment.minute
        if self.start < self.end:
            return self.start <= minute < self.end
        return minute >= self.start or minute < self.end


class Clock:
    def now(self) -> datetime:
        return datetime.now().astimezone()

    def seconds(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


@dataclass(slots=True)
class Pacer:
    """A pacer makes requests one at a time.

    Attributes:
        rate: The most studies in a minute.
        rest: Called before a long wait.
    """

    rate: float
    hours: Hours | None
    retries: int
    notify: Callable[[str], None]
    rest: Callable[[], None]
    clock: Clock = field(default_factory=Clock)
    has_had_an_answer: bool = False
    _next: float = 0

    def request(self, cost: float, ask: Callable[[], T]) -> T:
        """Return what `ask` does, once it is its turn. Each retry waits twice as long as the last.

        An archive that has never answered, or that says it cannot send a study, gets few retries,
        since the cause is then seldom a passing one.
        """
        for tries in count():
            self._wait_for_turn(cost)
            try:
                answer = ask()
            except (Unavailable, Incomplete) as error:
                is_passing = isinstance(error, Unavailable) and self.has_had_an_answer
                if tries >= (self.retries if is_passing else min(self.retries, _FEW_RETRIES)):
                    raise
                asked = error.retry_after if isinstance(error, Unavailable) else 0
                wait = min(max(2**tries, asked), _LONGEST_BACKOFF)
                self.notify(f"{error.cause} Trying again in {wait:.0f} s.")
                self._sleep(wait)
            else:
                break
        self.has_had_an_answer |= cost > 0
        return answer

    def _wait_for_turn(self, cost: float) -> None:
        self._sleep(self._next - self.clock.seconds())
        if self.hours and not self.hours.includes(self.clock.now()):
            hour, minute = divmod(self.hours.start, 60)
            self.notify(f"Outside the set hours. Waiting until {hour:02}:{minute:02}.")
            # The clock is read again and again, since it may be changed for summer time.
            while not self.hours.includes(self.clock.now()):
                self._sleep(_SECONDS_BETWEEN_LOOKS)
            self.notify("The set hours have begun.")
        self._next = self.clock.seconds() + 60 * cost / self.rate

    def _sleep(self, seconds: float) -> None:
        if seconds >= _LONG_WAIT:
            self.rest()
        if seconds > 0:
            self.clock.sleep(seconds)
