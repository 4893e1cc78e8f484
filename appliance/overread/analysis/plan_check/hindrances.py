"""What in a cohort keeps a criterion from being decided, and what would change that."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import NamedTuple

from overread.analysis import thresholds
from overread.analysis.plan_check.record import Hindrance
from overread.analysis.plan_check.wording_counts import shortfall
from overread.battery.drafts.findings import stated_in
from overread.battery.drafts.measures import NEED_THE_FINDING
from overread.battery.drafts.trials import WHOLE, has_report
from overread.battery.metric import Metric
from overread.battery.probe import Setup, design_tags
from overread.battery.registry import metrics, probes
from overread.core.cohort import UNKNOWN, Case, Cohort, Item
from overread.core.definitions import probe_of
from overread.core.draft_errors import Weight
from overread.core.pair import Pair
from overread.core.plan import Criterion, same_level
from overread.judge.errors.names import judges_name
from overread.stats.estimators import informedness
from overread.stats.intervals import wilson
from overread.stats.power import effective_patients, patients_needed
from overread.stats.subgroups import SMALLEST_GROUP, critical_value, gap

_OF_A_LABEL = {"yes": "positive patients", "no": "negative patients"}


class Counted(NamedTuple):
    """The patient of each case that a criterion's figure counts, and what to call them."""

    patients: Sequence[Hashable]
    what: str


def hindrance_to(criterion: Criterion, setup: Setup, running: Collection[str]) -> Hindrance | None:
    """Say why a criterion of a probe that runs cannot be decided, or probably will not be."""
    metric, probe = metrics()[criterion.metric], probes()[criterion.probe]
    own, by = probe.narrowed(setup), _tags_of(criterion)
    if why := thresholds.obstacle_to(criterion, setup):
        return Hindrance(why, "Provide what the threshold lacks, or leave it out of the plan.")
    if _is_about_reports(metric):
        if not any(map(has_report, own.cohort.cases)):
            return Hindrance(
                "the cohort has no signed reports to compare the drafts with",
                "Ingest the radiologists' reports into the cohort.",
            )
    elif found := _of_the_finding(criterion, setup, own) or _of_support(criterion, setup, running):
        return found
    if "attribute" in by and any("group" in slicing for m in probe.metrics for slicing in m.by):
        groups = _large_groups(own.cohort, by)
        if "group" not in by:
            return _too_few_for_a_gap(criterion, groups, _items(own.cohort, by))
        if not groups:
            return Hindrance(
                f"that group has under {SMALLEST_GROUP} patients", "Add patients of that group."
            )
    found = _too_few_cases(criterion, own)
    taken = len(own.cohort.cases)
    if found and probe.is_sampled(setup.plan.samples) and taken < len(setup.cohort.cases):
        larger = f"Raise {probe.id} under [samples], which takes {taken} images."
        return found._replace(remedy=f"{larger} {found.remedy}")
    return found


def _too_few_cases(criterion: Criterion, own: Setup) -> Hindrance | None:
    metric, probe = metrics()[criterion.metric], probes()[criterion.probe]
    is_a_rate = bool(probe.pairs) or (metric.unit == "rate" and not metric.estimator)
    if not (is_a_rate or probe.wordings):
        return None
    # Nearly every limit of a costly probe, or of a use on a group, would have this warning.
    is_clinical = any(each.clinical for each in probe.metrics)
    is_own = not (criterion.example or own.plan.adopted)
    of_a_label = not probe.pairs and _tags_of(criterion).get("label") in _OF_A_LABEL
    roughly, counted = of_a_label and (is_clinical or is_own), counted_by(criterion, own)
    if probe.wordings:
        is_sized = roughly and is_a_rate and 0 < rate_to_show(criterion) < 1
        alone = patients_needed(rate_to_show(criterion))[1] if is_sized else None
        if short := shortfall(criterion, own.plan, counted.patients, counted.what, alone):
            return short
    return _too_few(criterion, counted, roughly=roughly) if is_a_rate else None


def counted_by(criterion: Criterion, own: Setup) -> Counted:
    """Return the cases behind a criterion's figure. `own` has the sample of its probe."""
    probe, by, cohort = probes()[criterion.probe], _tags_of(criterion), own.cohort
    if probe.pairs:
        return _pairs(criterion, probe.pairs(own))
    cases = probe.cases_in(own, by)
    what = _OF_A_LABEL.get(by.get("label", ""), "patients")
    if _is_about_reports(metrics()[criterion.metric]):
        cases, what = _reported(criterion, own)
    elif by.keys() & {"finding", "label", "group"} and cohort.closed:
        cases = [item.case for item in _items(cohort, by)]
    if "group" in by:
        members = set[str]().union(*_large_groups(cohort, by).values())
        cases = [case for case in cases if case.id in members]
    return Counted([case.patient for case in cases], what)


def rate_to_show(criterion: Criterion) -> float:
    """Return the share of good outcomes that a limit on a rate asks for."""
    return 1 - criterion.limit if criterion.min is None else criterion.limit


def _tags_of(criterion: Criterion) -> dict[str, str]:
    tags = {**metrics()[criterion.metric].where, **criterion.by}
    return {tag: level for tag, level in tags.items() if level}


def _is_about_reports(metric: Metric) -> bool:
    return WHOLE.items() <= metric.where.items()


def _items(cohort: Cohort, by: Mapping[str, str]) -> list[Item]:
    return [
        item
        for item in cohort.closed
        if by.get("finding", item.finding) == item.finding
        and same_level(by.get("label", item.gold), item.gold)
    ]


def _reported(criterion: Criterion, own: Setup) -> tuple[list[Case], str]:
    """Return the cases whose signed report lets a draft have the criterion's kind of error."""
    name, cases = metrics()[criterion.metric].name, list(filter(has_report, own.cohort.cases))
    finding, of_urgent = criterion.by.get("finding"), name == "urgent_missed"
    if finding and (of_urgent or name in NEED_THE_FINDING):
        known = judges_name(finding)
        return [c for c in cases if known in stated_in(c.report)], "patients reported to have it"
    if of_urgent:
        weigh = own.weights.of_finding
        urgent = [c for c in cases if Weight.URGENT in map(weigh, stated_in(c.report))]
        return urgent, "patients with an urgent finding"
    return cases, "patients with a report"


def _pairs(criterion: Criterion, asked: Sequence[Pair]) -> Counted:
    finding = criterion.by.get("finding")
    pairs = [pair for pair in asked if finding in (None, pair.first.finding)]
    return Counted(
        [frozenset(i.patient for i in each.items) for each in pairs], "pairs of patients"
    )


def _of_the_finding(criterion: Criterion, setup: Setup, own: Setup) -> Hindrance | None:
    probe, finding = probes()[criterion.probe], _tags_of(criterion).get("finding")
    if finding is None:
        return None
    if finding in own.cohort.findings:
        why = probe.unassessed_findings(own).get(finding)
        return Hindrance(why, "Add studies that can be paired.") if why else None
    if probe.suitable and finding in setup.cohort.findings:
        return Hindrance("no question about that finding suits the probe", "Drop the limit.")
    setting = "`findings` or [select]" if setup.plan.select else "`findings`"
    return Hindrance(
        f"the cohort has no labels for that finding, or {setting} leaves it out",
        "Ingest its labels, and name it among the plan's findings.",
    )


def _of_support(criterion: Criterion, setup: Setup, running: Collection[str]) -> Hindrance | None:
    """Say why the figure that a pass needs beside the criterion's own will be lacking."""
    metric, by = metrics()[criterion.metric], _tags_of(criterion)
    if not metric.passes_only_with:
        return None
    witness = probe_of(metric.passes_only_with[0])
    if witness not in running:
        return Hindrance(
            f"it can pass only beside the probe {witness}, which will not run",
            f"Let {witness} run too.",
        )
    beside, own = probes()[witness], probes()[criterion.probe].narrowed(setup)
    if _needs_informedness(metric, by) and not _has_a_contrast(own.cohort, by.get("finding")):
        return Hindrance(
            "it can pass only if some question is asked of images with different answers",
            "Add studies with the other answer.",
        )
    if "finding" in by and (
        why := beside.unassessed_findings(beside.narrowed(setup)).get(by["finding"])
    ):
        return Hindrance(
            f"it can pass only beside the probe {witness}, and {why}",
            "Add studies that can be paired.",
        )
    return None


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


def _too_few(criterion: Criterion, counted: Counted, *, roughly: bool) -> Hindrance | None:
    """Say whether the patients are too few. `roughly` also asks whether errors can be borne."""
    (patients, what), limit = counted, rate_to_show(criterion)
    if limit == 1:
        return Hindrance(
            "no number of patients can show perfection, so it cannot pass", "Ease the limit."
        )
    count, (least, enough) = len(set(patients)), patients_needed(limit)
    if count < least:
        return Hindrance(
            f"too few {what} ({count}) to pass even with no error, which takes {least}",
            _more(least - count, what),
        )
    if patients and wilson(1, effective_n := effective_patients(patients))[0] < limit:
        return Hindrance(
            f"too few {what} ({count}) to pass even with no error: some have more images than "
            f"others, so they count as {math.floor(effective_n)}, and it takes {least}",
            _more(max(least - math.floor(effective_n), 1), what),
        )
    if roughly and count < enough:
        return Hindrance(
            f"probably too few {what} ({count}) to decide; showing it of a model at "
            f"{(limit + 1) / 2:.0%} takes about {enough}",
            _more(enough - count, what),
            is_certain=False,
        )
    return None


def _more(count: int, what: str) -> str:
    return f"It takes more {what}, at least {count}, or an easier limit."


def _too_few_for_a_gap(
    criterion: Criterion, groups: Mapping[str, set[str]], items: Sequence[Item]
) -> Hindrance | None:
    known = {name: cases for name, cases in groups.items() if name != UNKNOWN}
    if len(known) < 2:
        return Hindrance(
            f"under two groups have {SMALLEST_GROUP} patients", "Add patients of another group."
        )
    if not _is_a_gap_in_accuracy(metrics()[criterion.metric]) or not criterion.max:
        return None
    what = _OF_A_LABEL.get(_tags_of(criterion).get("label", ""), "patients")
    members = {
        name: own
        for name, cases in known.items()
        if (own := [item.patient for item in items if item.case.id in cases])
    }
    if len(members) < 2:
        return Hindrance(f"under two groups have any {what}", f"Add {what} of another group.")
    name = min(members, key=lambda name: effective_patients(members[name]))
    z = critical_value(math.comb(len(members), 2))
    if 1 - wilson(1, effective_patients(members[name]), z)[0] <= criterion.max:
        return None
    return Hindrance(
        f"too few {what} ({len(set(members[name]))} in {name}) to pass even with no error, which "
        f"takes at least {math.ceil(z**2 * (1 - criterion.max) / criterion.max)} in each group",
        f"Add {what} to the small groups, or limit each group's own rate in place of the gap.",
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
