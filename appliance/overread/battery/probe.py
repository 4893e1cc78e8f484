"""What a probe is: a statement, its metrics, and trials that yield requests."""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias, TypeVar

from overread.core.cohort import Cohort
from overread.core.exchange import Reply, Request
from overread.core.observation import Observation
from overread.core.plan import Plan
from overread.core.stats import Sample, Statistic

T = TypeVar("T")

Ask: TypeAlias = Generator[Sequence[Request], Sequence[Reply], T]
"""Yields requests, is sent their replies, and returns what it makes of them."""

Trial: TypeAlias = Ask[list[Observation]]
Slicing: TypeAlias = tuple[str, ...]

POOLED: Slicing = ()


@dataclass(frozen=True, slots=True)
class Metric:
    """How observations become a figure, and how it is shown.

    Attributes:
        name: The id, after the probe's.
        of: The measure that it is made from, if that has another name.
        where: Tags that an observation must have to count.
        averages: A tag whose levels weigh equally in a figure that is not sliced by it.
        by: The slicings for which it is reported.
        leads_with: The slicing that a short table shows beside the pooled figure.
        judged: It rests on the judge, not on rules alone.
        floor: The least that it may be for the probe's figures to mean much, and why.
    """

    name: str
    label: str
    meaning: str
    better: Literal["higher", "lower"] | None = None
    of: str | None = None
    where: Mapping[str, str] = field(default_factory=dict)
    statistic: Statistic = Sample.mean
    averages: str | None = None
    by: Sequence[Slicing] = (POOLED, ("finding",))
    leads_with: Slicing = POOLED
    unit: Literal["rate", "bits"] = "rate"
    judged: bool = False
    floor: tuple[float, str] | None = None


@dataclass(frozen=True, slots=True)
class Probe:
    """One test of the battery.

    Attributes:
        version: Raised whenever a prompt or a reading changes.
        trials: Deterministic, and in the cohort's order, so that the runner can merge all probes'
            trials image by image.
        obstacle: Why the probe cannot run on a cohort, or None.
        levels: Slices that are reported even when nothing falls in them.
    """

    id: str
    version: int
    title: str
    asks: str
    matters: str
    source: str
    metrics: Sequence[Metric]
    trials: Callable[[Cohort, Plan], Iterable[Trial]]
    obstacle: Callable[[Cohort], str | None] = lambda cohort: None
    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def metric_ids(self) -> dict[str, Metric]:
        return {f"{self.id}.{metric.name}": metric for metric in self.metrics}
