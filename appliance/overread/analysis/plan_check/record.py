"""What `overread plan check` finds. Its JSON keys are promised to scripts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, NamedTuple, TypeAlias

from overread.analysis.plan_check.pair_forecast import PairForecast
from overread.core.cohort_counts import RunCohort
from overread.core.plan import Criterion, Plan, Use
from overread.core.records import Record
from overread.judge.tasks.registry import TASKS

Cause: TypeAlias = Literal["plan", "cohort", "route", "judge"]


class Hindrance(NamedTuple):
    """Why a criterion cannot pass, as a clause, and a sentence on what would change that.

    Attributes:
        is_certain: If not, only a model with few errors would pass.
    """

    reason: str
    remedy: str
    is_certain: bool = True


@dataclass(frozen=True, slots=True)
class Route:
    """How a model is reached and judged, as far as that is known without running it.

    Attributes:
        model: The kind of model, in words. So too `judge`.
        abilities: The model's and the judge's together.
        without_draft: The share of the cohort's cases that a vendor's drafts leave out.
        hindrance: What would keep the audit from starting.
        can_mine: The encoder for confusing pairs is installed.
    """

    kind: Literal["any", "conversion", "weights", "server", "drafts"]
    model: str
    judge: str
    abilities: frozenset[str]
    probabilities: bool = True
    without_draft: float = 0
    hindrance: Hindrance | None = None
    can_mine: bool = True


LOCAL_ABILITIES = frozenset({"questions", "continuations"})
ANY_ROUTE = Route(
    "any",
    "not named, so taken to answer questions and to give probabilities",
    "not named, so taken to do every task",
    LOCAL_ABILITIES | set(TASKS),
)


class Decidable(StrEnum):
    """Whether a good model would pass: probably, only with luck, or never. The worst is last."""

    YES = "yes"
    DOUBTFUL = "doubtful"
    NO = "no"


class Grades(Record):
    """The grades that a clinician would have to give before a criterion can pass.

    Attributes:
        replies: About how many, if no two replies are alike. Criteria share their grades.
        if_prose: None is needed if the model answers with a bare option.
        labels: The grades of labels that a machine read from reports.
    """

    replies: int
    if_prose: bool
    labels: int


class Prospect(Record):
    """Whether a criterion can be decided.

    Attributes:
        cause: What stands in the way, if anything. `reason` says how, and `remedy` what to change.
        patients: Those that its figure would rest on, or the pairs of them.
        chance: That a good model passes it, where that can be worked out.
    """

    metric: str
    by: Mapping[str, str]
    min: int | float | None
    max: int | float | None
    example: bool
    decidable: Decidable
    cause: Cause | None = None
    reason: str | None = None
    remedy: str | None = None
    patients: int | None = None
    chance: float | None = None
    grades: Grades | None = None

    @property
    def criterion(self) -> Criterion:
        return Criterion(self.metric, self.by, self.min, self.max, self.example)


class UseProspect(Record):
    """Whether a use could pass. It is as decidable as the worst of the criteria that bear on it."""

    use: Use
    decidable: Decidable
    reason: str | None
    remedy: str | None


@dataclass(frozen=True, slots=True)
class PlanCheck:
    """A plan with every criterion that a run would lock, and what stands in their way."""

    plan: Plan
    counts: RunCohort
    route: Route
    criteria: Sequence[Prospect]
    uses: Sequence[UseProspect]
    warnings: Sequence[str]
    pairs: PairForecast | None = None
