"""The third answer: for whom does the model work worse?

Among many groups, findings and measures, some differ by chance. Each group is set against the rest
of its attribute by Fisher's exact test, and Holm's method allows for every such test in the run.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from overread.analysis.overview.evidence import Evidence, Span
from overread.analysis.overview.record import GroupsAnswer, Limit, WorseGroup
from overread.analysis.overview.words import (
    capitalised,
    group_name,
    listed,
    spaced,
    whole_percent,
)
from overread.core.cohort import UNKNOWN
from overread.core.observation import MetricValue
from overread.core.plan import Result
from overread.stats.significance import fisher_p, holm
from overread.stats.subgroups import SMALLEST_GROUP

QUESTION = "For whom does it work worse?"
LEVEL = 0.05
NARROW = 0.1
"""A gap that is shown to be under this is called small. Any wider bound means too few cases."""

_PROTECTED = ("age", "sex", "race")
_HARMS = {
    "fairness.sensitivity": "it missed {share} of the cases of {finding}",
    "drafting.sensitivity": "its drafts left out {share} of the findings",
    "drafting.urgent_missed": "its drafts left out an urgent finding in {share} of such studies",
    "drafting.significant_error": "{share} of its drafts had a significant error",
    "fairness.specificity": "it failed to clear {share} of the studies without {finding}",
    "drafting.specificity": "its drafts failed to clear {share} of the absent findings",
    "fairness.accuracy": "it answered {share} of the questions wrongly",
    "fairness.match": "{share} of its written answers were wrong",
}
"""What each measure's errors are called, the gravest first."""


class _Family(NamedTuple):
    """One measure in each known group of an attribute. `finding` is empty if it is pooled."""

    metric: str
    attribute: str
    finding: str
    figures: Sequence[MetricValue]

    @property
    def by(self) -> dict[str, str]:
        return {"attribute": self.attribute} | ({"finding": self.finding} if self.finding else {})


def for_whom(evidence: Evidence, limits: Sequence[Limit]) -> GroupsAnswer:
    families = list(_families(evidence))
    worse = list(_worse(evidence, families))
    failed = list(_failed_limits(evidence, limits, worse))
    apart = {each.attribute for each in worse} | {attribute for attribute, _ in failed}
    doubts = list(_doubts(evidence, families, apart))
    can_compare = any(len(_usable(evidence, family)) > 1 for family in families)
    if worse:
        brief = f"Worse for {listed((group_name(e.attribute, e.group) for e in worse), 3)}."
        lead = f"{brief} That allows for the number of groups that were searched."
    elif failed:
        by = listed(spaced(attribute) for attribute, _ in failed)
        brief = lead = f"It failed a limit that the plan set on patients grouped by {by}."
    elif can_compare:
        brief = "No group is shown to fare worse, which does not rule out a gap."
        lead = brief
    else:
        brief = lead = f"Not known: {_why_not_compared(evidence, families)}."
    return GroupsAnswer(
        question=QUESTION,
        brief=brief,
        lead=lead,
        details=[*(each.text for each in worse), *(text for _, text in failed), *doubts],
        worse=worse,
        doubts=doubts,
    )


def _families(evidence: Evidence) -> Iterator[_Family]:
    cohort = evidence.spec.cohort
    found: dict[tuple[str, str, str], list[MetricValue]] = defaultdict(list)
    for figure in evidence.results.figures:
        by = figure.by
        if figure.id in _HARMS and by.get("group", UNKNOWN) != UNKNOWN:
            found[figure.id, by["attribute"], by.get("finding", "")].append(figure)
    has_sets = cohort.questions.yes_no + cohort.questions.multiple_choice
    for (metric, attribute, finding), figures in found.items():
        repeats = metric == "fairness.accuracy" and not has_sets
        repeats |= bool(finding) and len(cohort.findings) == 1 and not has_sets
        if not repeats and any(each.n + each.missing for each in figures):
            yield _Family(metric, attribute, finding, figures)


def _usable(evidence: Evidence, family: _Family) -> list[MetricValue]:
    """Return the groups that may be shown, and whose replies are whole enough to compare."""
    return [each for each in family.figures if evidence.sound(each)]


def _errors(evidence: Evidence, figure: MetricValue, span: Span) -> Span:
    return span if evidence.results.definitions.metrics[figure.id].better == "lower" else span.rest


def _counts(evidence: Evidence, figure: MetricValue) -> tuple[float, float]:
    """Return a group's errors and cases, at the size that its interval shows them to be worth."""
    exact = Span(figure.value or 0, figure.low or 0, figure.high or 0)
    size = min(exact.effective_size, figure.n)
    return _errors(evidence, figure, exact).value * size, size


def _worse(evidence: Evidence, families: Sequence[_Family]) -> Iterator[WorseGroup]:
    tested: list[tuple[_Family, MetricValue, float]] = []
    for family in families:
        usable = _usable(evidence, family)
        counts = [_counts(evidence, each) for each in usable]
        errors, cases = sum(k for k, _ in counts), sum(n for _, n in counts)
        for figure, (k, n) in zip(usable, counts, strict=True) if len(usable) > 1 else ():
            p = fisher_p(round(k), round(n), round(errors - k), round(cases - n))
            tested.append((family, figure, p))
    shown: dict[tuple[str, str], list[tuple[_Family, MetricValue, float]]] = defaultdict(list)
    for (family, figure, p), adjusted in zip(tested, holm([p for *_, p in tested]), strict=True):
        if adjusted < LEVEL / 2 or _is_the_worst_of_a_shown_gap(evidence, family, figure):
            shown[family.attribute, figure.by["group"]].append((family, figure, p))

    def rank(entry: tuple[_Family, MetricValue, float]) -> tuple[int, bool, float]:
        return list(_HARMS).index(entry[0].metric), not entry[0].finding, entry[2]

    for own in sorted((sorted(own, key=rank) for own in shown.values()), key=lambda o: rank(o[0])):
        (family, figure, _), *others = own
        also = [f.finding for f, *_ in others if f.finding and f.finding != family.finding]
        text = _in_words(evidence, family, figure)
        text += f" It also did worse there for {listed(also)}." if also else ""
        text += " That is unchecked." if evidence.is_unchecked(figure) else ""
        yield WorseGroup(attribute=family.attribute, group=figure.by["group"], text=text)


def _is_the_worst_of_a_shown_gap(evidence: Evidence, family: _Family, figure: MetricValue) -> bool:
    """Say whether the probe's own adjusted test shows a gap, so that the two never disagree."""
    gap = evidence.find(f"{family.metric}_gap", **family.by)
    if not (gap and evidence.sound(gap) and gap.low and (gap.p_adjusted or 1) < LEVEL):
        return False
    return figure is min(_usable(evidence, family), key=lambda each: each.value or 0)


def _in_words(evidence: Evidence, family: _Family, figure: MetricValue) -> str:
    spans = {
        each.by["group"]: _errors(evidence, each, span)
        for each in family.figures
        if (span := evidence.sound(each))
    }
    own = spans.pop(figure.by["group"])
    findings = evidence.spec.cohort.findings
    finding = family.finding or (next(iter(findings)) if len(findings) == 1 else "a finding")
    did = _HARMS[family.metric].format(share=whole_percent(own.value), finding=finding)
    values = sorted(each.value for each in spans.values())
    rest = " to ".join(dict.fromkeys(map(whole_percent, (values[0], values[-1]))))
    whom = group_name(family.attribute, next(iter(spans))) if len(spans) == 1 else "the others"
    return (
        f"In {group_name(family.attribute, figure.by['group'])}, {did}, against {rest} in {whom}."
    )


def _failed_limits(
    evidence: Evidence, limits: Sequence[Limit], worse: Sequence[WorseGroup]
) -> Iterator[tuple[str, str]]:
    """Yield the failed limits on groups that the search has not told. They were set beforehand.

    A limit that every group failed says nothing of for whom the model is worse.
    """
    told, decisions = {each.attribute for each in worse}, evidence.results.decisions
    for limit in limits:
        figure = decisions[limit.criterion].figure
        if limit.result is not Result.FAIL or not figure or "attribute" not in figure.by:
            continue
        attribute = figure.by["attribute"]
        alike = {
            each.result
            for each in decisions
            if each.figure and each.figure.id == figure.id
            if {**each.figure.by, "group": ""} == {**figure.by, "group": ""}
        }
        if attribute not in told and ("group" not in figure.by or alike != {Result.FAIL}):
            told.add(attribute)
            yield attribute, limit.sentence


def _why_not_compared(evidence: Evidence, families: Sequence[_Family]) -> str:
    recorded = any(set(groups) - {UNKNOWN} for groups in evidence.spec.cohort.groups.values())
    if not recorded:
        return "no age, sex or other group is recorded for these patients"
    if not evidence.results.complete:
        return "the audit has not finished"
    if not families:
        return "the test that compares groups of patients did not run"
    if any(figure.lacks_replies for family in families for figure in family.figures):
        return "too many replies are missing to compare groups"
    if all(len(family.figures) < 2 for family in families):
        return "all of these patients are in the same groups"
    return "there are too few cases to compare any groups"


def _doubts(evidence: Evidence, families: Sequence[_Family], apart: set[str]) -> Iterator[str]:
    """Yield what the comparison leaves open. `apart` are the attributes with a shown gap."""
    pooled: dict[str, list[_Family]] = defaultdict(list)
    for family in families:
        if not family.finding:
            pooled[family.attribute].append(family)
    wide: list[tuple[str, int]] = []
    narrow: list[tuple[str, int]] = []
    causes: dict[str, list[str]] = defaultdict(list)
    small = []
    for attribute, own in pooled.items():
        if all(len(family.figures) < 2 for family in own):
            causes["Only one group is recorded"].append(attribute)
            continue
        bounds = [_widest_gap(evidence, family) for family in own]
        if _has_one_label(own):
            bounds.append(None)
        if attribute not in apart and None in bounds:
            lacks = any(each.lacks_replies for family in own for each in family.figures)
            why = "Too many replies are missing" if lacks else "There are too few cases"
            causes[f"{why} to rule out any gap"].append(attribute)
            continue
        if attribute not in apart:
            widest = max(bound or 0 for bound in bounds)
            points = math.ceil(round(100 * widest, 6))
            (narrow if widest <= NARROW else wide).append((spaced(attribute), points))
        small += _small_groups(evidence, own)
    if wide:
        sizes = listed((f"{points} points by {name}" for name, points in _widest_first(wide)), 5)
        yield f"There are too few cases to rule out gaps of up to {sizes}."
    for cause, attributes in causes.items() if evidence.results.complete else ():
        yield f"{cause} by {listed(map(spaced, attributes), 6, 'or')}."
    if small:
        yield f"Too few patients to judge in full: {listed(small, 5)}."
    if narrow:
        sizes = listed((f"{points} points by {name}" for name, points in _widest_first(narrow)), 5)
        over = (
            "Over all findings together, any" if len(evidence.spec.cohort.findings) > 1 else "Any"
        )
        yield f"{over} gap between the groups compared is at most {sizes}."
    if evidence.is_unchecked(*(each for own in pooled.values() for f in own for each in f.figures)):
        yield "The comparison is unchecked until a clinician has graded a sample."
    groups = evidence.spec.cohort.groups
    if unrecorded := [name for name in _PROTECTED if not set(groups.get(name, ())) - {UNKNOWN}]:
        yield capitalised(f"not recorded for these patients: {listed(unrecorded)}.")


def _has_one_label(families: Sequence[_Family]) -> bool:
    """Say whether no study has the finding, or all do, so that one kind of gap has no bound."""
    measured = {each.metric for each in families}
    return any(
        (f"{probe}.sensitivity" in measured) != (f"{probe}.specificity" in measured)
        for probe in ("fairness", "drafting")
    )


def _widest_first(bounds: Sequence[tuple[str, int]]) -> list[tuple[str, int]]:
    return sorted(bounds, key=lambda each: -each[1])


def _widest_gap(evidence: Evidence, family: _Family) -> float | None:
    """Return the upper bound of a gap. Where the probe has none, the groups' own ends give one."""
    if gap := evidence.find(f"{family.metric}_gap", **family.by):
        span = evidence.sound(gap)
        return span.high if span else None
    spans = [span for each in family.figures if (span := evidence.sound(each))]
    return max(s.high for s in spans) - min(s.low for s in spans) if len(spans) > 1 else None


def _small_groups(evidence: Evidence, families: Sequence[_Family]) -> list[str]:
    """Name the groups that lack a figure, or that have too few patients for one to be shown."""
    attribute = families[0].attribute
    known = {each.by["group"] for family in families for each in family.figures}
    for family in families:
        known -= {each.by["group"] for each in family.figures if each.patients < SMALLEST_GROUP}
        known &= {each.by["group"] for each in family.figures}
    everyone = evidence.spec.cohort.groups.get(attribute, {})
    return [group_name(attribute, name) for name in everyone if name not in {*known, UNKNOWN}]
