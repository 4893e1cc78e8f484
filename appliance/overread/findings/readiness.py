"""Whether a cohort can decide a plan, before any model is asked."""

import math
from collections import defaultdict
from collections.abc import Iterator

from overread.battery.catalogue import metrics, obstacle, planned, probes
from overread.battery.probe import Setup
from overread.core.cohort import UNKNOWN, Cohort
from overread.core.errors import listed
from overread.core.gaps import SMALLEST_GROUP
from overread.core.plan import DECLARATIONS, Criterion, same_level
from overread.core.stats import Z
from overread.findings.words import criterion_name

_POWER = 0.8416212335729143
"""The normal quantile for 80%."""


def warnings(setup: Setup) -> Iterator[str]:
    plan = setup.plan
    running = {probe.id: obstacle(probe, setup) for probe in planned(plan)}
    yield from (f"{name} will not be assessed, as {why}." for name, why in running.items() if why)
    for criterion in plan.criteria:
        if criterion.probe not in running:
            yield f"{criterion_name(criterion)}: its probe is not in the plan."
        elif not running[criterion.probe] and (why := _too_few(criterion, setup)):
            yield f"{criterion_name(criterion)}: {why}."
    if not plan.criteria:
        yield "The plan sets no limits, so nothing can pass or fail."
    if examples := sum(criterion.example for criterion in plan.criteria):
        yield f"{examples} limits are still marked as examples, so the verdict cannot be a pass."
    limited = {criterion.by.get("finding") for criterion in plan.criteria}
    if unlimited := set(plan.primary_findings) - limited:
        yield f"These primary findings have no limit of their own: {listed(unlimited)}."
    if unknown := set(plan.primary_findings) - plan.prevalence.keys():
        yield f"With no prevalence, these get no predictive values: {listed(unknown)}."
    stated = {"intended_use": plan.intended_use, **plan.declared}
    if unstated := [name for name in ("intended_use", *DECLARATIONS) if not stated.get(name)]:
        yield f"The report will say that these were not stated: {', '.join(unstated)}."


def patients_needed(limit: float) -> tuple[int, int]:
    """To show that a rate is above a limit: if it is perfect, and if it is halfway to perfect.

    The first is where Wilson's bound reaches the limit. The second has 80% power.
    """
    true = (limit + 1) / 2
    spread = Z * math.sqrt(limit * (1 - limit)) + _POWER * math.sqrt(true * (1 - true))
    return math.ceil(Z**2 * limit / (1 - limit)), math.ceil((spread / (true - limit)) ** 2)


def _too_few(criterion: Criterion, setup: Setup) -> str | None:
    metric, cohort = metrics()[criterion.metric], probes()[criterion.probe].narrowed(setup).cohort
    by = {**metric.where, **criterion.by}
    if criterion.probe == "fairness":
        return _too_few_groups(cohort, by)
    if "finding" in by and by["finding"] not in cohort.findings:
        return "the cohort has no labels for that finding, or `findings` leaves it out"
    if metric.unit != "rate" or metric.estimator:
        return None
    limit = 1 - (criterion.max or 0) if criterion.min is None else criterion.min
    if limit == 1:
        return "no number of patients can show perfection, so it cannot pass"
    patients, what = cohort.patients, "patients"
    if by.keys() & {"finding", "label"}:
        patients = len(
            {
                item.patient
                for item in cohort.closed
                if by.get("finding", item.finding) == item.finding
                and by.get("label", item.gold) == item.gold
            }
        )
        what = {"yes": "positive patients", "no": "negative patients"}.get(
            by.get("label", ""), what
        )
    least, enough = patients_needed(limit)
    if patients < least:
        return f"too few {what} ({patients}) to pass even with no error, which takes {least}"
    if patients < enough and "label" in by:
        return (
            f"probably too few {what} ({patients}) to decide; showing it of a model at "
            f"{(limit + 1) / 2:.0%} takes about {enough}"
        )
    return None


def _too_few_groups(cohort: Cohort, by: dict[str, str]) -> str | None:
    groups: dict[str, set[str]] = defaultdict(set)
    for case in cohort.cases:
        for attribute, group in case.groups.items():
            if same_level(attribute, by["attribute"]) and same_level(group, by.get("group", group)):
                groups[group].add(case.patient)
    large = [g for g, members in groups.items() if len(members) >= SMALLEST_GROUP]
    if "group" in by:
        return None if large else f"that group has under {SMALLEST_GROUP} patients"
    return (
        None
        if len(set(large) - {UNKNOWN}) > 1
        else f"under two groups have {SMALLEST_GROUP} patients"
    )
