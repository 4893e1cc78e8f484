"""Every probe, found by its file in `probes/`, and what a plan may say of them."""

import importlib
import pkgutil
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache

from overread.battery import probes as package
from overread.battery.probe import EACH, Metric, Probe, Setup
from overread.core.cohort import UNKNOWN, Cohort
from overread.core.errors import PlanError, listed
from overread.core.plan import Criterion, Plan, same_level
from overread.core.stats import RANGES

_PROTECTED = ("age", "race", "sex")


@cache
def probes() -> Mapping[str, Probe]:
    modules = (found.name for found in pkgutil.iter_modules(package.__path__))
    found = (importlib.import_module(f"{package.__name__}.{name}").PROBE for name in modules)
    return {probe.id: probe for probe in sorted(found, key=lambda probe: probe.rank)}


@cache
def metrics() -> Mapping[str, Metric]:
    return {name: m for probe in probes().values() for name, m in probe.metric_ids().items()}


def planned(plan: Plan) -> list[Probe]:
    """The probes of a plan, once every name in it is known."""
    if unknown := {*plan.probes, *plan.samples.keys() - {"default"}} - probes().keys():
        raise PlanError(
            f"There is no probe named {listed(unknown)}.",
            remedy=f"Choose from: {listed(probes())}.",
        )
    for criterion in plan.criteria:
        _check(criterion)
    return [probe for name, probe in probes().items() if name in (plan.probes or probes())]


def obstacle(probe: Probe, setup: Setup) -> str | None:
    """Why a probe cannot run, or None."""
    lacking = set(probe.needs) - setup.abilities
    if "questions" in lacking:
        return "the model takes no questions"
    if why := probe.obstacle(setup):
        return why
    if lacking:
        return f"the judge cannot decide {listed(lacking)} until `overread fetch` has run"
    return None


def example_criteria(plan: Plan, cohort: Cohort) -> Iterator[Criterion]:
    """The planned probes' example limits, for this cohort's findings and attributes."""
    known = {a for case in cohort.cases for a, group in case.groups.items() if group != UNKNOWN}
    each = {
        "finding": plan.primary_findings or plan.findings or cohort.findings,
        "attribute": [attribute for attribute in _PROTECTED if attribute in known],
    }
    for probe in planned(plan):
        for criterion in probe.examples:
            slices = [criterion.by]
            for tag in (tag for tag, level in criterion.by.items() if level == EACH):
                slices = [{**by, tag: level} for by in slices for level in each[tag]]
            yield from (replace(criterion, by=by, example=True) for by in slices)


def _check(criterion: Criterion) -> None:
    metric = metrics().get(criterion.metric)
    if metric is None or set(criterion.by) not in map(set, metric.by):
        raise PlanError(
            f"No probe reports {criterion.metric} by {listed(criterion.by)}.",
            remedy="`overread probes` lists the metrics and their slices.",
        )
    levels = {**probes()[criterion.probe].levels, **metric.levels}
    for tag, level in criterion.by.items():
        if tag in levels and not any(same_level(level, known) for known in levels[tag]):
            raise PlanError(
                f"{criterion.metric} has no {tag} named {level}.",
                remedy=f"Choose from: {listed(levels[tag])}.",
            )
    least, most = RANGES[metric.unit]
    if not all(least <= x <= most for x in (criterion.min, criterion.max) if x is not None):
        raise PlanError(
            f"The plan's min or max for {criterion.metric} is not valid.",
            remedy=f"Give one limit from {least} to {most}. A rate is a fraction: 80% is 0.8.",
        )
