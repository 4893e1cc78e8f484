"""Every probe, found by its file in `probes/`, and what a plan may say of them."""

import importlib
import pkgutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

from overread.battery import probes as package
from overread.battery.metric import Metric
from overread.battery.probe import EACH, Probe, Setup
from overread.core.cohort import UNKNOWN, YES_NO, Cohort
from overread.core.definitions import (
    COMMON_TAGS,
    ClinicalRate,
    MetricDefinition,
    ProbeDefinition,
    Tag,
    probe_of,
)
from overread.core.errors import PlanError, join_names
from overread.core.plan import Criterion, Plan, same_level
from overread.core.run import Run
from overread.core.threshold import ROC
from overread.stats.resampling import RANGES

_PROTECTED = ("age", "race", "sex")


@cache
def probes() -> Mapping[str, Probe]:
    modules = (found.name for found in pkgutil.iter_modules(package.__path__))
    found = (importlib.import_module(f"{package.__name__}.{name}").PROBE for name in modules)
    return {probe.id: probe for probe in sorted(found, key=lambda probe: probe.rank)}


@cache
def metrics() -> Mapping[str, Metric]:
    return {name: m for probe in probes().values() for name, m in probe.metric_ids().items()}


@dataclass(frozen=True)
class Definitions:
    """The probes and metrics as a run was locked with them, and this version's for any others."""

    stored: Sequence[ProbeDefinition] = ()

    @cached_property
    def probes(self) -> Mapping[str, ProbeDefinition]:
        known = {**probes(), **{probe.id: probe for probe in self.stored}}
        return dict(sorted(known.items(), key=lambda entry: entry[1].rank))

    @cached_property
    def metrics(self) -> Mapping[str, MetricDefinition]:
        return {n: m for probe in self.probes.values() for n, m in probe.metric_ids().items()}

    def probe_with(self, metric: str) -> ProbeDefinition:
        return self.probes[probe_of(metric)]

    def clinical(self, rate: ClinicalRate) -> str:
        """Return the id of the metric that is this clinical rate."""
        return next(name for name, metric in self.metrics.items() if metric.clinical == rate)


def definitions_of(*runs: Run) -> Definitions:
    """Return the definitions that these runs stored. Where they differ, the last run's stand."""
    return Definitions([probe for run in runs for probe in run.spec.definitions])


@cache
def tags() -> Mapping[str, Tag]:
    """Return every tag that is declared, for showing it."""
    return {**COMMON_TAGS, **{n: t for probe in probes().values() for n, t in probe.tags.items()}}


def planned_probes(plan: Plan) -> list[Probe]:
    """Return a plan's probes, or raise if it names an unknown probe, metric or slice."""
    if unknown := {*plan.probes, *plan.samples.keys() - {"default"}} - probes().keys():
        raise PlanError(
            f"There is no probe named {join_names(unknown)}.",
            remedy=f"Choose from: {join_names(probes())}.",
        )
    for criterion in plan.criteria:
        _check(criterion)
    named = {*(plan.probes or probes()), *([] if plan.threshold is None else [ROC])}
    return [probe for name, probe in probes().items() if name in named]


def obstacle(probe: Probe, setup: Setup) -> str | None:
    """Return the reason why a probe cannot run, or None if it can."""
    lacking = set(probe.needs) - setup.abilities
    if "questions" in lacking:
        return "the model takes no questions"
    if why := probe.obstacle(setup):
        return why
    if lacking:
        return f"the judge cannot decide {join_names(lacking)} until `overread fetch` has run"
    return None


def example_criteria(plan: Plan, cohort: Cohort) -> Iterator[Criterion]:
    """Yield the planned probes' example limits, for this cohort's findings and attributes."""
    known = {a for case in cohort.cases for a, group in case.groups.items() if group != UNKNOWN}
    each = {
        "finding": plan.primary_findings or plan.findings or cohort.findings,
        "attribute": [attribute for attribute in _PROTECTED if attribute in known],
    }
    for probe in planned_probes(plan):
        for criterion in _examples_with_cases(probe, probe.suited(cohort, plan), plan):
            slices = [criterion.by]
            for tag in (tag for tag, level in criterion.by.items() if level == EACH):
                slices = [{**by, tag: level} for by in slices for level in each[tag]]
            yield from (replace(criterion, by=by, example=True) for by in slices)


def _examples_with_cases(probe: Probe, cohort: Cohort, plan: Plan) -> Iterator[Criterion]:
    """Yield a probe's examples for the labels that the cohort has.

    A limit on a finding stays even if that finding lacks the label, since leaving it out would let
    a plan pass with no evidence about that finding.
    """
    kinds = {frozenset(tags.items()) for tags in probe.case_tags(cohort, plan)}

    def labels_in(by: Mapping[str, str]) -> set[str]:
        fixed = [(tag, level) for tag, level in by.items() if level != EACH and tag != "label"]
        within = (t for t in map(dict, kinds) if all(t.get(tag, v) == v for tag, v in fixed))
        return {tags.get("label", "") for tags in within}

    for example in probe.examples:
        where = metrics()[example.metric].where
        labels, label = labels_in({**where, **example.by}), example.by.get("label")
        if (probe.suitable or "finding" in where) and not labels:
            continue
        if label is None:
            implied = where.get("label")
            if implied is None or implied in labels or "finding" in example.by:
                yield example
            continue
        for level in YES_NO:
            if level in labels and label in (level, EACH):
                yield replace(example, by={**example.by, "label": level})
        if labels - set(YES_NO) and not probe.other_examples:
            yield replace(example, by={k: v for k, v in example.by.items() if k != "label"})
    if labels_in({}) - set(YES_NO):
        yield from probe.other_examples


def _check(criterion: Criterion) -> None:
    if (metric := metrics().get(criterion.metric)) is None:
        raise PlanError(
            f"No probe reports {criterion.metric}.",
            remedy="`overread probes` lists the metrics and their slices.",
        )
    if set(criterion.by) not in map(set, metric.by):
        asked = f"by {join_names(criterion.by)}" if criterion.by else "as a pooled figure"
        raise PlanError(
            f"No probe reports {criterion.metric} {asked}.",
            remedy=_slicing_remedy(criterion, metric),
        )
    levels = {**probes()[criterion.probe].levels, **metric.levels}
    for tag, level in criterion.by.items():
        if tag in levels and not any(same_level(level, known) for known in levels[tag]):
            raise PlanError(
                f"{criterion.metric} has no {tag} named {level}.",
                remedy=f"Choose from: {join_names(levels[tag])}.",
            )
    least, most = RANGES[metric.unit]
    if not all(least <= x <= most for x in (criterion.min, criterion.max) if x is not None):
        raise PlanError(
            f"The plan's min or max for {criterion.metric} is not valid.",
            remedy=f"Give one limit from {least} to {most}. A rate is a fraction: 80% is 0.8.",
        )


def _slicing_remedy(criterion: Criterion, metric: Metric) -> str:
    """Return the slicings that the metric has, after its namesake by group if that fits."""
    slicings = "; ".join(f"by {' and '.join(by)}" if by else "pooled" for by in metric.by)
    remedy = f"{criterion.metric} is reported: {slicings}."
    by_group = criterion.by.keys() - {"finding", "label"}
    namesakes = (
        name
        for name, other in metrics().items()
        if other.name == metric.name and any({"finding", "group"} <= set(by) for by in other.by)
    )
    if not (metric.clinical and by_group and (namesake := next(namesakes, None))):
        return remedy
    finding = 'finding = "pneumothorax", ' if "finding" in criterion.by else ""
    example = f'{{ {finding}attribute = "view", group = "AP" }}'
    return f"For a group of patients, use {namesake}, as in by = {example}. {remedy}"
