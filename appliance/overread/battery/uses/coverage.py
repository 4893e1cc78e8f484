"""Which criteria cover a use, by limiting how often the model is right at it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from overread.battery.uses.limits import LIMITS
from overread.core.definitions import probe_of
from overread.core.errors import join_names
from overread.core.plan import Criterion, Plan, Use


@dataclass(frozen=True, slots=True)
class Cover:
    """The weakest limit on a metric that still says something about a use.

    Attributes:
        by_finding: A limit on one finding covers too. It does not where most of the figure's
            cases lack that finding, since nearly any model then meets it.
    """

    min: float | None = None
    max: float | None = None
    by_finding: bool = True

    def is_met_by(self, criterion: Criterion) -> bool:
        if self.min is not None:
            return criterion.min is not None and criterion.min >= self.min
        return self.max is not None and criterion.max is not None and criterion.max <= self.max


HALF = 0.5
_HALF = Cover(min=HALF)

COVERS: Mapping[Use, Mapping[str, Cover]] = {
    Use.FLAGGING: {
        "factuality.sensitivity": _HALF,
        "factuality.accuracy": _HALF,
        "factuality.balanced_accuracy": _HALF,
        "factuality.f1": _HALF,
    },
    Use.DRAFTING: {
        "drafting.significant_error": Cover(max=0.5, by_finding=False),
        "drafting.error_free": Cover(min=0.2, by_finding=False),
        "drafting.errors": Cover(max=3, by_finding=False),
        "drafting.missed": Cover(max=0.5),
        "drafting.urgent_missed": Cover(max=0.5),
        "drafting.sensitivity": _HALF,
    },
    Use.QUESTIONS: {
        "open.match": _HALF,
        "open.grade": Cover(min=5),
        "factuality.accuracy": _HALF,
        "factuality.balanced_accuracy": _HALF,
    },
}
"""Each of these counts what a model misses. `analysis.use_floors` guards those that dilute it."""

_FALSE_ALARMS = ("specificity", "ppv", "precision", "f1", "balanced_accuracy", "accuracy")

_UNLIMITED = {
    Use.FLAGGING: "no limit requires it to catch the findings",
    Use.DRAFTING: "no limit requires its drafts to be right",
    Use.QUESTIONS: "no limit requires its answers to be right",
}


def covers(use: Use, criterion: Criterion) -> bool:
    if (cover := COVERS[use].get(criterion.metric)) is None or not cover.is_met_by(criterion):
        return False
    allowed = {"label", "finding"} if cover.by_finding else {"label"}
    return criterion.by.keys() <= allowed and criterion.by.get("label", "").casefold() != "no"


def why_uncovered(use: Use, plan: Plan, *, has_findings: bool, takes_questions: bool) -> str | None:
    """Say why a use could not pass even if every criterion did."""
    if use is Use.FLAGGING and not has_findings:
        return "no finding is labelled in these studies"
    if use is Use.QUESTIONS and not takes_questions:
        return "the model takes no questions"
    if not (covering := [each for each in plan.criteria if covers(use, each)]):
        return _UNLIMITED[use]
    limited = {each.by.get("finding") for each in covering}
    if None not in limited and (left := {*plan.primary_findings} - limited):
        return f"{_UNLIMITED[use]}, for {join_names(left)}"
    return None


def findings_at_stake(plan: Plan, covering: Sequence[Criterion]) -> list[str]:
    """Return the findings that a pass would be for. A pooled limit answers for the primary ones."""
    named = [each.by.get("finding") for each in covering]
    primary = plan.primary_findings if None in named else ()
    return list(dict.fromkeys([*filter(None, named), *primary]))


def limits_false_alarms(plan: Plan) -> bool:
    metrics = {f"factuality.{name}" for name in _FALSE_ALARMS}
    return any(
        each.metric in metrics and each.by.get("label", "").casefold() != "yes"
        for each in plan.criteria
    )


def bears_on(use: Use, criterion: Criterion, among: Sequence[Use]) -> bool:
    """Say whether a criterion bears on a use. It does unless it belongs only to another `among`."""
    owners = [each for each in {use, *among} if criterion.probe in _own_probes(each)]
    return use in owners or not owners


def _own_probes(use: Use) -> set[str]:
    named = [*COVERS[use], *(limit.metric for limit in LIMITS[use])]
    return set(map(probe_of, named))
