"""A run's results as `overread results --json` prints them. Every key is promised to scripts."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields

from overread.analysis.decisions import Decision
from overread.analysis.flip_floor import FlipFloor
from overread.analysis.label_sources import LabelSummary
from overread.analysis.local_prevalence import LocalPrevalence
from overread.analysis.profile_summary import ProfileSummary
from overread.analysis.review.agreement import TaskAgreement
from overread.analysis.techniques import WorstTechnique
from overread.analysis.use_results import UseResult
from overread.core.cohort_counts import RunCohort
from overread.core.model_info import JudgeInfo, ModelInfo
from overread.core.observation import MetricValue
from overread.core.plan import Plan, Result
from overread.core.records import Record, SparseRecord
from overread.core.threshold import OperatingPoint, RocCurve


@dataclass(frozen=True, slots=True)
class Attempt:
    """An earlier run. `changes` are from the attempt before it, for the reason in `amendment`."""

    run: str
    started: str
    complete: bool
    verdict: Result
    changes: Sequence[str]
    amendment: str


class CriterionResult(SparseRecord):
    """A criterion with its result. It has a `min` or a `max`, and never both."""

    metric: str
    by: Mapping[str, str]
    min: int | float | None = None
    max: int | float | None = None
    example: bool
    result: Result
    reason: str | None
    unchecked: bool
    grades_needed: int | None

    @classmethod
    def of(cls, decision: Decision) -> "CriterionResult":
        stated = {name: v for name, v in asdict(decision.criterion).items() if v is not None}
        return cls(
            **stated,
            result=decision.result,
            reason=decision.reason,
            unchecked=decision.unchecked,
            grades_needed=decision.grades_needed,
        )


@dataclass(frozen=True, slots=True)
class MetricResult(MetricValue):
    """A figure, with the judge's tasks that it rests on and that no review has covered."""

    unchecked: Sequence[str] = ()

    @classmethod
    def of(cls, figure: MetricValue, unchecked: Sequence[str]) -> "MetricResult":
        own = {each.name: getattr(figure, each.name) for each in fields(MetricValue)}
        return cls(**own, unchecked=unchecked)


class SkippedProbe(Record):
    probe: str
    reason: str


class Coverage(Record):
    """What the figures of an unfinished run are made from.

    Attributes:
        current: They are of all the trials that are stored now.
        trials: The trials that they cover, of the `stored_trials` that have ended so far.
        computed: When those trials were read.
    """

    current: bool
    trials: int
    stored_trials: int
    computed: str

    def in_words(self) -> str:
        if self.current:
            return f"all {self.stored_trials:,} trials that have ended so far"
        return (
            f"NOT CURRENT: {self.trials:,} of the {self.stored_trials:,} trials that have ended, "
            f"as they were at {self.computed}"
        )


class ResultsRecord(Record):
    run: str
    complete: bool
    verdict: Result
    started: str
    finished: str | None
    model: ModelInfo
    profile: ProfileSummary | None
    judge: JudgeInfo
    cohort: RunCohort
    plan: Plan
    environment: Mapping[str, str]
    requests: Mapping[str, int]
    halved_batches: int | None
    flip_floor: FlipFloor
    criteria: Sequence[CriterionResult]
    uses: Sequence[UseResult]
    metrics: Sequence[MetricResult]
    not_assessed: Sequence[SkippedProbe]
    remarks: Mapping[str, Sequence[str]]
    techniques: Sequence[WorstTechnique]
    cautions: Sequence[str]
    labels: LabelSummary
    prevalence: Mapping[str, LocalPrevalence]
    thresholds: Sequence[OperatingPoint]
    roc: Sequence[RocCurve]
    agreement: Mapping[str, TaskAgreement]
    attempts: Sequence[Attempt]
    changes: Sequence[str]
    coverage: Coverage | None = None
    monitors: str | None = None


class RunLine(Record):
    """One run, as `overread runs` lists it."""

    run: str
    started: str
    model: str
    profile: str | None = None
    cohort: str
    images: int
    complete: bool
    verdict: Result
    monitors: str | None = None
