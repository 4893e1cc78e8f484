"""A plan's decision threshold, and what a run records of it and of its ROC curves."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, TypeAlias

from pydantic import AfterValidator, Discriminator, Field, StrictFloat, StrictStr, Tag

from overread.core.cohort import finding_key
from overread.core.errors import PlanError, join_names

ROC = "roc"
"""The probe that gives the probabilities. It runs whenever a plan sets a threshold."""

HOW_TO_STATE = (
    "a probability above 0 and under 1, as in threshold = 0.3; or a sensitivity to pick one for, "
    "as in threshold = { sensitivity = 0.9 }; or either for each finding, as in threshold = "
    "{ effusion = 0.3, mass = { sensitivity = 0.9 } }"
)

_Fraction: TypeAlias = Annotated[StrictFloat, Field(gt=0, lt=1)]


@dataclass(frozen=True, slots=True)
class Target:
    """The sensitivity for which a threshold is to be picked."""

    sensitivity: _Fraction


Rule: TypeAlias = float | Target


def _kind(stated: object) -> str:
    if not isinstance(stated, Mapping):
        return "target" if isinstance(stated, Target) else "fixed"
    return "target" if stated.keys() == {"sensitivity"} else "each"


_Fixed: TypeAlias = Annotated[_Fraction, Tag("fixed")]
_Target: TypeAlias = Annotated[Target, Tag("target")]
_Each: TypeAlias = Annotated[
    dict[
        Annotated[StrictStr, AfterValidator(finding_key)],
        Annotated[_Fixed | _Target, Discriminator(_kind)],
    ],
    Field(min_length=1),
    Tag("each"),
]
Threshold: TypeAlias = Annotated[_Fixed | _Target | _Each, Discriminator(_kind)]
"""One rule for every finding, or a rule for each of some findings."""


def rule_for(threshold: Threshold | None, finding: str) -> Rule | None:
    """Return a finding's rule. A question from a question set has no finding, and so no rule."""
    if isinstance(threshold, Mapping):
        return threshold.get(finding)
    return threshold if finding else None


def require_findings(threshold: Threshold | None, findings: Collection[str]) -> None:
    """Refuse a threshold that would apply to nothing, as after a typo in a finding's name."""
    if threshold is not None and not findings:
        raise PlanError(
            "The plan sets a threshold, and the cohort has no labels for findings.",
            remedy="Leave out the threshold, or ingest a sheet with `--labels`.",
        )
    if isinstance(threshold, Mapping) and (unknown := threshold.keys() - set(findings)):
        raise PlanError(
            f"The plan sets a threshold for findings that have no labels: {join_names(unknown)}.",
            remedy=f"Choose from: {join_names(findings)}. Give {HOW_TO_STATE}.",
        )


@dataclass(frozen=True, slots=True)
class Patients:
    """A number of patients, and how many of them have the finding in some study."""

    patients: int
    with_finding: int


@dataclass(frozen=True, slots=True)
class OperatingPoint:
    """The threshold at which a run read one finding.

    Attributes:
        threshold: A study is flagged if its probability of yes is at least this.
        target: The sensitivity that it was picked for, unless the plan fixed it.
        why_not: Why it could not be picked or applied, if it could not.
    """

    finding: str
    threshold: float | None
    target: float | None = None
    picked_on: Patients | None = None
    judged_on: Patients | None = None
    why_not: str | None = None


def usable(points: Iterable[OperatingPoint]) -> dict[str, float]:
    """Return the threshold of each finding that has one that could be applied."""
    return {e.finding: e.threshold for e in points if e.threshold is not None and not e.why_not}


@dataclass(frozen=True, slots=True)
class RocPoint:
    """The rates at one threshold. It is None at the point where no study is flagged."""

    threshold: float | None
    sensitivity: float
    specificity: float


@dataclass(frozen=True, slots=True)
class RocCurve:
    """One finding's ROC curve, under the labels and rulings that the run had before any grade.

    Attributes:
        points: Its corners, from the highest threshold down.
        coarse: Some of its points, with enough patients between any two for a report to show them.
        positives: The studies with the finding that it is made from.
        unanswered: Those of its studies that the model declined or gave no answer to. They count
            as wrong at every threshold.
        missing: The studies that it leaves out, since the audit got no probability for them.
    """

    finding: str
    points: tuple[RocPoint, ...]
    coarse: tuple[RocPoint, ...]
    positives: int
    negatives: int
    unanswered: int
    missing: int
