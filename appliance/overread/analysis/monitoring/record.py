"""What `overread monitor --json` prints. Every key is promised to scripts.

Only a `Reading` and an `Evidence` hold figures. No sentence here quotes one, so a report can
suppress a small group without reading the sentences.
"""

from collections.abc import Mapping
from enum import StrEnum
from typing import Literal

from overread.analysis.monitoring.drift.records import Drift
from overread.core.definitions import Unit
from overread.core.plan import Criterion, Result
from overread.core.records import Record


class Status(StrEnum):
    """The outcome of a look. `OK` says only that no limit is shown to be broken, and is no pass."""

    ALARM = "alarm"
    INSUFFICIENT = "insufficient"
    OK = "ok"


class State(StrEnum):
    """What one period's figure says about one limit."""

    ALARM = "alarm"
    """With the periods before it, it shows that the limit is broken."""
    BEYOND = "beyond"
    """Its value is beyond the limit, but that is not shown to be more than chance."""
    WITHIN = "within"
    """Its value is within the limit, which does not show that the limit is met."""
    TOO_FEW = "too_few"
    """It has under 11 patients. It still counts towards later looks."""
    UNUSABLE = "unusable"


LACKING = (State.TOO_FEW, State.UNUSABLE)
"""The states in which a period has no figure to go by."""


class Approval(Record):
    """One signature on a report of the baseline, as this vault recorded it."""

    meaning: str
    signer: str
    time: str
    conditions: tuple[str, ...] = ()
    review_date: str | None = None
    reason: str | None = None

    @property
    def decides(self) -> bool:
        """Whether it approves or rejects. An earlier release recorded no meaning for some."""
        return self.meaning.startswith(("approved", "rejected"))


class MonitoredRun(Record):
    """A run, and the studies that it is about.

    Attributes:
        label: Its months, as in `2026-03` or `2026-03 to 2026-05`, or else its cohort.
        first: The month of its earliest study, if any is dated. `last` is that of its latest.
        source: Whether the model was asked, or its deployed product's drafts were read.
    """

    run: str
    label: str
    first: str | None
    last: str | None
    started: str
    complete: bool
    source: Literal["model", "drafts"]
    model: str
    cohort: str
    cases: int
    patients: int


class Baseline(MonitoredRun):
    """The run whose plan sets the limits.

    Attributes:
        approved: Of its `signatures` that approve or reject it, the latest approves.
    """

    verdict: Result
    approved: bool
    signatures: tuple[Approval, ...] = ()


class Period(MonitoredRun):
    """One look.

    Attributes:
        status: The status as it stood once this period was added.
        reasons: Why the period as a whole is insufficient, if it is.
    """

    status: Status
    reasons: tuple[str, ...] = ()
    drift: Drift | None = None


class Reading(Record):
    """One run's figure for a criterion, with the 95% interval that `results` gives it.

    Attributes:
        uncorrected: The value before correction by reviewers' grades, if any grades apply.
        unchecked: It rests on rulings of the judge that no review has covered.
    """

    run: str
    value: float | None = None
    low: float | None = None
    high: float | None = None
    k: int | None = None
    n: int = 0
    patients: int = 0
    missing: int = 0
    uncorrected: float | None = None
    unchecked: bool = False
    reason: str | None = None


class BaselineReading(Reading):
    result: Result


class Point(Reading):
    """A period's reading.

    Attributes:
        remedy: A sentence on what would make it usable, if it is not.
    """

    state: State
    remedy: str | None = None


class Evidence(Record):
    """The periods that together show a limit to be broken. They have 11 patients or more.

    Attributes:
        value: Their pooled figure.
        patients: The fewest different patients that they can have.
        bound: The best that the true figure could be, at this test's `level`.
        p: The chance of so poor a figure from a model that is exactly at the limit.
        level: This test's share of the error bound. `p` is at most this.
        at_best: Many cases had no value, and each was given the best that it could have had.
    """

    runs: tuple[str, ...]
    value: float
    bound: float
    n: int
    patients: int
    p: float
    level: float
    at_best: bool = False
    unchecked: bool = False


class Alarm(Record):
    """The first look that showed a limit to be broken. No later period takes it back."""

    run: str
    period: str
    evidence: Evidence


class Trend(Record):
    """One criterion over the periods. It has a `min` or a `max`, and never both.

    Attributes:
        name: Its metric's id with its slice, as `results` names it. `label` is in words.
        accumulates: The evidence of several periods is added up. If not, each is tested alone.
        points: One for each period, in their order.
    """

    metric: str
    by: Mapping[str, str]
    min: int | float | None
    max: int | float | None
    example: bool
    name: str
    label: str
    unit: Unit
    status: Status
    accumulates: bool
    baseline: BaselineReading
    points: tuple[Point, ...]
    alarm: Alarm | None = None

    @property
    def criterion(self) -> Criterion:
        return Criterion(self.metric, self.by, self.min, self.max, self.example)

    @property
    def limit(self) -> float:
        return self.criterion.limit


class ErrorBound(Record):
    """The most that the chance of any false alarm can be, over all criteria.

    Attributes:
        bound: That over any `horizon` looks in a row.
        spent: That over the `looks` so far. It exceeds `bound` once they exceed the horizon.
    """

    bound: float
    horizon: int
    looks: int
    spent: float


class Monitoring(Record):
    """A baseline's later periods, oldest first, against its limits.

    Attributes:
        reasons: Why the latest look is insufficient, if it is. An alarm outranks them.
    """

    format: Literal[1] = 1
    status: Status
    reasons: tuple[str, ...] = ()
    baseline: Baseline
    periods: tuple[Period, ...]
    criteria: tuple[Trend, ...]
    error_bound: ErrorBound
    cautions: tuple[str, ...] = ()

    @property
    def alarms(self) -> list[Trend]:
        return [trend for trend in self.criteria if trend.alarm]

    @property
    def drift_warnings(self) -> list[str]:
        """The latest period's. They never bear on the status."""
        drift = self.periods[-1].drift if self.periods else None
        return drift.warnings if drift else []
