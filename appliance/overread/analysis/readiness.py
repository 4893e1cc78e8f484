"""Whether a cohort can decide a plan, before any model is asked."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence

from overread.analysis.cohort_cautions import cautions_about
from overread.analysis.formatting import criterion_name
from overread.analysis.label_sources import PRIORS_LABELS, rests_on_read_labels
from overread.analysis.run_cohort import summarise_run
from overread.battery.metric import Metric
from overread.battery.probe import Setup, design_tags
from overread.battery.registry import metrics, obstacle, planned_probes, probes
from overread.core.cohort import UNKNOWN, Case, Cohort, Item
from overread.core.cohort_counts import RunCohort
from overread.core.errors import join_names
from overread.core.pair import Pair
from overread.core.plan import DECLARATIONS, Criterion, same_level
from overread.stats.estimators import informedness
from overread.stats.resampling import Z, wilson
from overread.stats.subgroups import SMALLEST_GROUP, critical_value, gap

_POWER = 0.8416212335729143
"""The normal quantile for 80%."""


def warnings(setup: Setup, counts: RunCohort | None = None) -> Iterator[str]:
    """Yield the warnings. `counts` are the setup's, with what it leaves out of its cohort."""
    plan = setup.plan
    running = {probe.id: obstacle(probe, setup) for probe in planned_probes(plan)}
    yield from (f"{name} will not be assessed, as {why}." for name, why in running.items() if why)
    able = [name for name, why in running.items() if not why]
    counts = counts or summarise_run(setup, setup.cohort)
    yield from (
        caution.text for caution in cautions_about(counts, plan, [probes()[name] for name in able])
    )
    for criterion in plan.criteria:
        if criterion.probe not in running:
            yield f"{criterion_name(criterion)}: its probe is not in the plan."
        elif not running[criterion.probe] and (why := _obstacle_to(criterion, setup, able)):
            yield f"{criterion_name(criterion)}: {why}."
    yield from _of_read_labels(counts, [each for each in plan.criteria if each.probe in able])
    if not plan.criteria:
        yield "The plan sets no limits, so nothing can pass or fail."
    if examples := sum(criterion.example for criterion in plan.criteria):
        yield f"{examples} limits are still marked as examples, so the verdict cannot be a pass."
    limited = {criterion.by.get("finding") for criterion in plan.criteria}
    if unlimited := set(plan.primary_findings) - limited:
        yield f"These primary findings have no limit of their own: {join_names(unlimited)}."
    if unknown := set(plan.primary_findings) - setup.prevalence.keys():
        yield f"With no prevalence, these get no predictive values: {join_names(unknown)}."
    stated = {"intended_use": plan.intended_use, **plan.declared}
    if unstated := [name for name in ("intended_use", *DECLARATIONS) if not stated.get(name)]:
        yield f"The report will say that these were not stated: {', '.join(unstated)}."


def _of_read_labels(counts: RunCohort, criteria: Sequence[Criterion]) -> Iterator[str]:
    waiting = 0
    for criterion in criteria:
        probe = probes()[criterion.probe]
        if not rests_on_read_labels(counts, probe, metrics()[criterion.metric], criterion.by):
            continue
        if probe.label_use.of_priors:
            yield f"{criterion_name(criterion)}: {PRIORS_LABELS}."
        else:
            waiting += 1
    if waiting:
        yield (
            f"A machine read labels of {join_names(counts.machine_read)} from reports. The limits "
            f"that rest on them ({waiting} of {len(criteria)}) can neither pass nor fail until a "
            "clinician has graded a sample, with `overread review` after the audit."
        )


def patients_needed(limit: float) -> tuple[int, int]:
    """Count the patients who show a rate above a limit, if it is perfect and if halfway to that.

    Each has one case, so the interval is Wilson's. The second count has 80% power.
    """
    true = (limit + 1) / 2
    spread = Z * math.sqrt(limit * (1 - limit)) + _POWER * math.sqrt(true * (1 - true))
    return math.ceil(Z**2 * limit / (1 - limit)), math.ceil((spread / (true - limit)) ** 2)


def _obstacle_to(criterion: Criterion, setup: Setup, running: Collection[str]) -> str | None:
    """Say why a criterion cannot be decided, or probably will not be."""
    metric, probe = metrics()[criterion.metric], probes()[criterion.probe]
    own = probe.narrowed(setup)
    by = {**metric.where, **criterion.by}
    if "finding" in by and by["finding"] not in own.cohort.findings:
        if probe.suitable and by["finding"] in setup.cohort.findings:
            return "no question about that finding suits the probe"
        setting = "`findings` or [select]" if setup.plan.select else "`findings`"
        return f"the cohort has no labels for that finding, or {setting} leaves it out"
    if metric.passes_only_with:
        witness = metric.passes_only_with[0].partition(".")[0]
        if witness not in running:
            return f"it can pass only beside the probe {witness}, which will not run"
        beside = probes()[witness]
        if _needs_informedness(metric, by) and not _has_a_contrast(own.cohort, by.get("finding")):
            return "it can pass only if some question is asked of images with different answers"
        if "finding" in by and (
            why := beside.unassessed_findings(beside.narrowed(setup)).get(by["finding"])
        ):
            return f"it can pass only beside the probe {witness}, and {why}"
    if "finding" in by and (why := probe.unassessed_findings(own).get(by["finding"])):
        return why
    if probe.pairs:
        return _too_few_pairs(criterion, probe.pairs(own))
    items = [
        item
        for item in own.cohort.closed
        if by.get("finding", item.finding) == item.finding
        and same_level(by.get("label", item.gold), item.gold)
    ]
    what = {"yes": "positive patients", "no": "negative patients"}.get(by.get("label", ""))
    if "attribute" in by and any("group" in slicing for m in probe.metrics for slicing in m.by):
        groups = _large_groups(own.cohort, by)
        if "group" not in by:
            return _too_few_for_a_gap(criterion, groups, items, what)
        if not groups:
            return f"that group has under {SMALLEST_GROUP} patients"
        items = [item for item in items if any(item.case.id in cases for cases in groups.values())]
    if metric.unit != "rate" or metric.estimator:
        return None
    about = items if by.keys() & {"finding", "label", "group"} and own.cohort.closed else None
    patients = [each.patient for each in (own.cohort.cases if about is None else about)]
    # Nearly every example limit of a costly probe would have this warning, and bury the others.
    is_clinical = any(each.clinical for each in probe.metrics)
    roughly = what is not None and (is_clinical or not criterion.example)
    return _too_few(criterion, patients, what or "patients", roughly=roughly)


def _needs_informedness(metric: Metric, by: Mapping[str, str]) -> bool:
    needed = metric.needed_to_pass(by)
    return needed is not None and metrics()[needed[0]].statistic is informedness


def _has_a_contrast(cohort: Cohort, finding: str | None) -> bool:
    """Say whether a finding, or else any question, has images with different right answers."""
    answers = defaultdict(set)
    for item in cohort.closed:
        if finding in (None, item.finding):
            answers[item.finding or design_tags(item)["question"]].add(item.gold)
    return any(len(each) > 1 for each in answers.values())


def _too_few(
    criterion: Criterion, patients: Sequence[Hashable], what: str, *, roughly: bool
) -> str | None:
    """`patients` has an entry for each case. `roughly` also asks whether errors can be borne."""
    limit = 1 - (criterion.max or 0) if criterion.min is None else criterion.min
    if limit == 1:
        return "no number of patients can show perfection, so it cannot pass"
    count, (least, enough) = len(set(patients)), patients_needed(limit)
    if count < least:
        return f"too few {what} ({count}) to pass even with no error, which takes {least}"
    if patients and wilson(1, effective_n := effective_patients(patients))[0] < limit:
        return (
            f"too few {what} ({count}) to pass even with no error: some have more images than "
            f"others, so they count as {math.floor(effective_n)}, and it takes {least}"
        )
    if roughly and count < enough:
        return (
            f"probably too few {what} ({count}) to decide; showing it of a model at "
            f"{(limit + 1) / 2:.0%} takes about {enough}"
        )
    return None


def _too_few_pairs(criterion: Criterion, asked: Sequence[Pair]) -> str | None:
    finding = criterion.by.get("finding")
    pairs = [pair for pair in asked if finding in (None, pair.first.finding)]
    couples = [frozenset(item.patient for item in pair.items) for pair in pairs]
    return _too_few(criterion, couples, "pairs of patients", roughly=False)


def _too_few_for_a_gap(
    criterion: Criterion, groups: Mapping[str, set[str]], items: Sequence[Item], what: str | None
) -> str | None:
    known = {name: cases for name, cases in groups.items() if name != UNKNOWN}
    if len(known) < 2:
        return f"under two groups have {SMALLEST_GROUP} patients"
    if not _is_a_gap_in_accuracy(metrics()[criterion.metric]) or not criterion.max:
        return None
    what = what or "patients"
    members = {
        name: own
        for name, cases in known.items()
        if (own := [item.patient for item in items if item.case.id in cases])
    }
    if len(members) < 2:
        return f"under two groups have any {what}"
    name = min(members, key=lambda name: effective_patients(members[name]))
    z = critical_value(math.comb(len(members), 2))
    if 1 - wilson(1, effective_patients(members[name]), z)[0] <= criterion.max:
        return None
    return (
        f"too few {what} ({len(set(members[name]))} in {name}) to pass even with no error, which "
        f"takes at least {math.ceil(z**2 * (1 - criterion.max) / criterion.max)} in each group"
    )


def _is_a_gap_in_accuracy(metric: Metric) -> bool:
    return metric.estimator is gap and metric.measure == "accuracy"


def _large_groups(cohort: Cohort, by: Mapping[str, str]) -> dict[str, set[str]]:
    """Return the ids of the cases in each group of a slice that has enough patients."""
    groups: dict[str, list[Case]] = defaultdict(list)
    for case in cohort.cases:
        for attribute, group in case.groups.items():
            if same_level(attribute, by["attribute"]) and same_level(group, by.get("group", group)):
                groups[group].append(case)
    return {
        name: {case.id for case in cases}
        for name, cases in groups.items()
        if len({case.patient for case in cases}) >= SMALLEST_GROUP
    }


def effective_patients(patients: Sequence[Hashable]) -> float:
    """Return Kish's effective sample size, which is that of a rate with no error."""
    return len(patients) ** 2 / sum(cases**2 for cases in Counter(patients).values())
