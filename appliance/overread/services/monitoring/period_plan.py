"""Derives a monitoring run's plan from its baseline's."""

import math
from collections.abc import Iterator
from dataclasses import replace

from overread.battery.registry import metrics, probes
from overread.core.cohort import UNKNOWN, Cohort
from overread.core.definitions import probe_of
from overread.core.errors import PlanError, join_names
from overread.core.months import days_of
from overread.core.plan import Plan
from overread.core.run import Run
from overread.core.selection_rules import Selection
from overread.core.threshold import Rule, usable
from overread.services.audit.plans import read_plan
from overread.services.audit.spec import AuditSpec

_MAY_OVERRIDE = {"probes", "limit", "sample", "out_of_scope"}


def period_plan(baseline: Run, cohort: Cohort, spec: AuditSpec, *, takes_questions: bool) -> Plan:
    """Return the baseline's plan for a later cohort. Its limits stay, even where none can be met.

    A finding that the cohort has no label for is left out, so its criteria are not assessed.
    """
    _require_no_amendment(spec)
    was = baseline.spec.plan
    known = list(baseline.spec.cohort.findings)
    findings = tuple(name for name in known if name in cohort.findings)
    has_others = bool(set(cohort.findings) - set(known))
    thresholds: dict[str, Rule] = {
        name: min(max(value, math.ulp(0)), math.nextafter(1, 0))
        for name, value in usable(baseline.stats.thresholds).items()
        if name in findings and takes_questions
    }
    plan = replace(
        was,
        probes=tuple(_needed_probes(baseline)),
        findings=findings if was.findings or has_others else (),
        primary_findings=tuple(name for name in was.primary_findings if name in findings),
        prevalence={name: share for name, share in was.prevalence.items() if name in findings},
        threshold=thresholds or None,
        select=_selection(was.select or Selection(), cohort, spec.month),
        amendment="",
        out_of_scope="",  # the same images again would be no new evidence
    )
    return read_plan(plan, spec.overrides)


def _require_no_amendment(spec: AuditSpec) -> None:
    given = {name for name, value in spec.overrides if value is not None} - _MAY_OVERRIDE
    if spec.plan is not None:
        given.add("plan")
    if given:
        flags = join_names(f"--{name.replace('_', '-')}" for name in given)
        raise PlanError(
            f"A monitoring run has its baseline's plan, so it does not take {flags}.",
            remedy="Leave that out. To change the plan, audit and approve the model again.",
        )


def _needed_probes(baseline: Run) -> Iterator[str]:
    """Yield the probes of the limits and of the figures that those lean on, or with none, all."""
    limited = [each.metric for each in baseline.spec.plan.criteria]
    for metric in filter(None, map(metrics().get, list(limited))):
        limited += (each[0] for each in (metric.fails_only_with, metric.passes_only_with) if each)
    needed = set(map(probe_of, limited)) or set(baseline.spec.probes)
    return (name for name in probes() if name in needed)


def _selection(rules: Selection, cohort: Cohort, month: str | None) -> Selection:
    """Return the baseline's rules for ages and groups, with the month in place of its dates.

    A group that the period happens to lack is no typo, so it is dropped and not refused.
    """
    held = {(a.casefold(), g.casefold()) for case in cohort.cases for a, g in case.groups.items()}

    def present(attribute: str, groups: tuple[str, ...]) -> tuple[str, ...]:
        own = (g for g in groups if g == UNKNOWN or (attribute.casefold(), g.casefold()) in held)
        return tuple(own) or groups

    first, last = days_of(month) if month else (None, None)
    groups = {attribute: present(attribute, kept) for attribute, kept in rules.groups.items()}
    return replace(rules, first_date=first, last_date=last, groups=groups)
