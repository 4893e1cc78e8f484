"""Turns a plan's uses into criteria, for the cohort and the kind of model that it is run on."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from overread.battery.probe import EACH
from overread.battery.uses.limits import LIMITS, Limit, Material
from overread.core.cohort import YES_NO
from overread.core.cohort_counts import CohortCounts
from overread.core.definitions import probe_of
from overread.core.errors import PlanError, join_names
from overread.core.plan import Criterion, Plan, Use
from overread.stats.subgroups import SMALLEST_GROUP

MOST_UNNAMED = 3
"""A cohort with more findings than this has its limits pooled, unless the plan names some."""

_GROUPS = {"sex": ("F", "M"), "view": ("AP", "PA")}


@dataclass(frozen=True, slots=True)
class Offered:
    """What a cohort and a model offer to set limits on.

    Attributes:
        group_patients: For each attribute, the patients in each group.
        yes_no: A question set has such questions. So too `lettered` and `open`.
    """

    findings: Sequence[str]
    group_patients: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    yes_no: bool = False
    lettered: bool = False
    open: bool = False
    takes_questions: bool = True

    @classmethod
    def by(cls, counts: CohortCounts, *, takes_questions: bool) -> "Offered":
        asked = counts.questions
        yes_no, lettered, is_open = map(bool, (asked.yes_no, asked.multiple_choice, asked.open))
        findings, groups = sorted(counts.findings), counts.group_patients
        return cls(findings, groups, yes_no, lettered, is_open, takes_questions)

    def has(self, material: Material) -> bool:
        return {
            "findings": bool(self.findings),
            "closed": bool(self.findings) or self.yes_no or self.lettered,
            "open": bool(self.findings) or self.open,
            "questions": self.takes_questions,
        }[material]


def brings_criteria(plan: Plan) -> bool:
    """Say whether the uses bring their criteria. A plan's own otherwise take their place."""
    return bool(plan.uses) and (plan.adopted or bool(plan.limits) or not plan.criteria)


def with_use_criteria(plan: Plan, offered: Offered) -> Plan:
    """Return the plan with its uses' criteria, and with samples that can decide them.

    A criterion of the plan's own replaces the one that a use would bring on the same figure.
    """
    if not brings_criteria(plan):
        return plan
    if plan.findings:  # they leave out any question set
        offered = Offered(
            plan.findings, offered.group_patients, takes_questions=offered.takes_questions
        )
    named = _named_findings(plan, offered)
    brought: list[Criterion] = []
    samples = dict(plan.samples)
    for limit in (each for use in plan.uses for each in LIMITS[use]):
        value = plan.limits.get(limit.name, limit.default)
        if value is None or not all(map(offered.has, limit.needs)):
            continue
        least, most = (value, None) if limit.side == "min" else (None, value)
        for by in _slices(limit, named, offered):
            if not any(each.is_about(limit.metric, by) for each in (*plan.criteria, *brought)):
                brought.append(Criterion(limit.metric, by, least, most, example=not plan.adopted))
        if limit.images and offered.takes_questions and "default" not in samples:
            samples.setdefault(probe_of(limit.metric), limit.images)
    return replace(plan, criteria=(*brought, *plan.criteria), samples=samples)


def _named_findings(plan: Plan, offered: Offered) -> Sequence[str]:
    """Return the findings that get limits of their own. With none, the limits are pooled."""
    few = offered.findings if len(offered.findings) <= MOST_UNNAMED else ()
    named = plan.primary_findings or plan.findings or few
    is_binding = (plan.adopted and offered.findings) or "ppv" in plan.limits
    if not named and Use.FLAGGING in plan.uses and is_binding:
        raise PlanError(
            "The plan does not say which findings the model would flag, and a limit that pools "
            "them could hide one that it misses.",
            remedy=f"Name them as its findings, from: {join_names(offered.findings)}.",
        )
    return named


def _slices(limit: Limit, named: Sequence[str], offered: Offered) -> Iterator[dict[str, str]]:
    fixed = {tag: level for tag, level in limit.by.items() if level != EACH}
    if "label" in limit.by:
        yield from _by_label(limit, offered)
        return
    pools = limit.pools_findings and len(named) > 1 and set(named) == set(offered.findings)
    apart = named if "finding" in limit.by and not pools else ()
    for finding in [{"finding": name} for name in apart] or [{}]:
        if "group" not in limit.by:
            yield finding | fixed
            continue
        for attribute, groups in _GROUPS.items():
            if fixed.get("attribute", attribute) == attribute:
                patients = offered.group_patients.get(attribute, {})
                large = (name for name in groups if patients.get(name, 0) >= SMALLEST_GROUP)
                yield from (finding | {"attribute": attribute, "group": name} for name in large)


def _by_label(limit: Limit, offered: Offered) -> Iterator[dict[str, str]]:
    """Yield yes and no, and the pooled slice where some questions have neither as their answer."""
    if offered.findings or (offered.yes_no and "closed" in limit.needs):
        yield from ({"label": label} for label in YES_NO)
    if (offered.lettered and "closed" in limit.needs) or (offered.open and "open" in limit.needs):
        yield {}
