"""The record of one audit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pydantic import Field

from overread.core.attacks import FIRST_EDITION
from overread.core.cohort_counts import RunCohort
from overread.core.definitions import ProbeDefinition
from overread.core.draft_errors import WeightTable
from overread.core.model_info import JudgeInfo, ModelInfo
from overread.core.observation import MetricValue
from overread.core.plan import Plan
from overread.core.records import Record
from overread.core.threshold import OperatingPoint, RocCurve

METHOD = 2
"""The method's version. Raise it when intervals or missing replies are handled differently."""


class RunSpec(Record):
    """All that was fixed before the first request.

    Attributes:
        cohort: A summary of the cases that were selected.
        probes: The version of each probe that runs.
        not_assessed: For each probe that the plan asks for and that cannot run, the reason.
        abilities: The abilities of the model and the judge that the probes may use.
        remarks: For a probe, what a reader must know about how it ran.
        rescores: The run whose replies this one scores again.
        method: The version of the rules by which its figures were made.
        resumes: The run that this one continues, because that run could not itself be resumed.
        amended_after: A run whose replies were already known when this plan was fixed.
        definitions: The definitions of the plan's probes. The first release stored none.
        weights: The weights of errors in a draft, if a probe counts those.
        edition: That of the shipped wordings in which its attacks were put.
        monitors: The baseline whose plan it applies to a later period. It is then no attempt.
        replaces: The monitoring run whose period it audits again.
        counted_before: The cases that it leaves out, since the baseline or another period has them.
        seen_in: The monitoring runs that had already put some of its studies to this model.
    """

    plan: Plan
    cohort: RunCohort
    model: ModelInfo
    judge: JudgeInfo
    probes: Mapping[str, int]
    not_assessed: Mapping[str, str]
    environment: Mapping[str, str]
    abilities: Sequence[str] = ("questions",)
    remarks: Mapping[str, Sequence[str]] = Field(default_factory=dict)
    rescores: str | None = None
    method: int = 1
    resumes: str | None = None
    amended_after: str | None = None
    definitions: Sequence[ProbeDefinition] = ()
    weights: WeightTable | None = None
    edition: int = FIRST_EDITION
    monitors: str | None = None
    replaces: str | None = None
    counted_before: int = 0
    seen_in: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class NearTies:
    """Of the `questions` of a flip rate, those `near` a tie, and those read only from text."""

    questions: int = 0
    near: int = 0
    without_margin: int = 0


@dataclass(slots=True)
class RunStats:
    """Counts and progress of a run, since it was last started or resumed.

    Attributes:
        total: The audited model's requests so far.
        causes: The number of failed requests for each cause.
        stage: What the runner is doing. It has finished `done` of that stage's `steps`.
        unasked: Requests that a rescored run has no reply to. They are not in `total`.
        warnings: What the first replies showed, while there was still time to stop the run.
        halved_batches: How often a batch failed and was asked again in halves. Unlike the other
            counts, it includes the time before the run was resumed. None if it is not counted.
        thresholds: Where the plan sets one, each finding's, once the ROC curves are made.
    """

    total: int = 0
    computed: int = 0
    causes: dict[str, int] = field(default_factory=dict)
    judge_failures: int = 0
    stage: str = ""
    done: int = 0
    steps: int = 0
    unasked: int = 0
    warnings: list[str] = field(default_factory=list)
    halved_batches: int | None = None
    near_ties: NearTies = NearTies()
    thresholds: tuple[OperatingPoint, ...] = ()
    curves: tuple[RocCurve, ...] = ()


@dataclass(frozen=True, slots=True)
class Run:
    """One audit. Its `figures` are stored when it finishes, so a signed result never changes."""

    id: str
    started: str
    finished: str | None
    spec: RunSpec
    stats: RunStats
    figures: Sequence[MetricValue] | None

    @property
    def number(self) -> int:
        return int(self.id.removeprefix("r-"))

    @property
    def can_be_resumed(self) -> bool:
        """Whether it is unfinished, or lacks replies that asking again might give."""
        stats = self.stats
        return not self.finished or bool(stats.causes or stats.judge_failures or stats.unasked)


@dataclass(frozen=True, slots=True)
class Forecast:
    """What a run will ask of the audited model.

    Attributes:
        requests: The total, as `results` counts it. It depends a little on the replies.
        new: The requests that are neither stored nor repeated.
        seconds: The time, mining and judging included, or None if the model could not be timed.
        warnings: What trial requests showed about replies that do not finish.
    """

    requests: int
    new: int
    seconds: float | None
    warnings: Sequence[str] = ()

    def __str__(self) -> str:
        counts = f"About {self.requests:,} requests, of which {self.new:,} are to be computed"
        if self.seconds is None:
            return f"{counts}. The time is unknown: the model failed on a trial image."
        minutes = round(self.seconds / 60)
        took = f"{minutes / 60:.1f} hours" if minutes > 90 else f"{minutes} minutes"
        return f"{counts}. Estimated time: {took if minutes > 1 else 'a minute or so'}."
