"""The part of a cohort that a plan asks about."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import cycle
from typing import TypeAlias

from overread.core.cohort import UNKNOWN, Case, Cohort, ImageRef
from overread.core.errors import PlanError, join_names
from overread.core.hashing import digest, stable_random
from overread.core.plan import Plan
from overread.core.selection_rules import Selection

_Draws: TypeAlias = Callable[[Sequence[Case], Container[str], Mapping[str, int]], Iterator[Case]]
"""Yields a label's cases one by one, given the ids chosen so far and each patient's count."""

_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


def select(cohort: Cohort, plan: Plan) -> Cohort:
    """Apply the plan's `[select]`, then its `findings`, and last its `limit`."""
    if unknown := set(plan.findings) - set(cohort.findings):
        raise PlanError(
            f"Cohort {cohort.name} has no labels for: {join_names(unknown)}.",
            remedy=f"Choose from: {join_names(cohort.findings)}.",
        )
    asked_about = set(plan.findings or cohort.findings)
    if unknown := (set(plan.primary_findings) - asked_about) | (
        plan.prevalence.keys() - set(cohort.findings)
    ):
        raise PlanError(
            f"The plan names findings that the run would not ask about: {join_names(unknown)}.",
            remedy=f"In primary_findings and [prevalence], choose from: {join_names(asked_about)}.",
        )
    if plan.select and cohort.cases:
        cohort = _meeting(plan.select, cohort)
    if plan.findings:
        asked = tuple(item for item in cohort.items if item.finding in plan.findings)
        if not asked:
            raise PlanError(
                f"No case that [select] keeps has a label for: {join_names(plan.findings)}.",
                remedy="Widen [select], or ask about other findings.",
            )
        cohort = replace(cohort, items=asked).only({item.case.id for item in asked})
    return cohort if plan.limit is None else stratified_sample(cohort, plan.limit, plan.seed)


def _meeting(rules: Selection, cohort: Cohort) -> Cohort:
    """Return the cases that meet the rules, as a cohort that knows nothing of the others."""
    _require_known_groups(rules, cohort)
    reasons = {case.id: rules.exclusion(case) for case in cohort.cases}
    if kept := {case for case, reason in reasons.items() if reason is None}:
        return cohort.only(kept)
    counts = Counter(filter(None, reasons.values()))
    remedy = "Widen [select]."
    if unknown := {reason.attribute for reason in counts if reason.is_unknown}:
        remedy += f" Or ingest the studies again, with their {join_names(unknown)}."
    why = (f"{count:,} {reason}" for reason, count in counts.most_common())
    raise PlanError(
        f"[select] leaves no case of cohort {cohort.name}: {', '.join(why)}.", remedy=remedy
    )


def _require_known_groups(rules: Selection, cohort: Cohort) -> None:
    """Refuse a name that no case has, since a typo would otherwise drop a group unseen."""
    known: dict[str, set[str]] = defaultdict(set)
    for case in cohort.cases:
        for attribute, group in case.groups.items():
            known[attribute.casefold()].add(group)
    for attribute, kept in rules.groups.items():
        if not (groups := known.get(attribute.casefold())):
            raise PlanError(
                f"Cohort {cohort.name} has no attribute {attribute} to select by.",
                remedy=f"In [select], choose from: {join_names(known)}.",
            )
        allowed = {group.casefold() for group in (*groups, UNKNOWN)}
        if lacking := [name for name in kept if name.casefold() not in allowed]:
            raise PlanError(
                f"No case of cohort {cohort.name} has the {attribute} {join_names(lacking)}.",
                remedy=f"In [select], choose from: {join_names(groups)}.",
            )


def stratified_sample(cohort: Cohort, images: int, seed: int) -> Cohort:
    """Draw a run's sample, giving the images of each label equal chances where possible.

    That is possible where `labels_are_disjoint`, and a figure about one label is then unbiased.
    Elsewhere an image with several rare labels is favoured, and spreading over patients lessens
    that.
    """
    if not labels_are_disjoint(cohort):
        return sample(cohort, images, seed)
    return _round_robin(
        cohort, images, seed, lambda pool, chosen, _: _systematic(pool, chosen, seed)
    )


def sample(cohort: Cohort, images: int, seed: int) -> Cohort:
    """Draw a sample in which each label takes as many different patients as it can.

    A run draws its probes' samples again when it is resumed or rescored, so this must not change.
    """
    return _round_robin(cohort, images, seed, _least_taken)


def shares_taken(cohort: Cohort) -> dict[str, dict[str, float]]:
    """Return the share that a sample took of each label of each finding. A whole has none."""
    if cohort.drawn_from is None:
        return {}
    taken, known = (
        Counter((item.finding, item.gold) for item in each.items if item.finding)
        for each in (cohort, cohort.drawn_from)
    )
    shares: dict[str, dict[str, float]] = defaultdict(dict)
    for (finding, label), count in sorted(taken.items()):
        shares[finding][label] = count / known[finding, label]
    return dict(shares)


def labels_are_disjoint(cohort: Cohort) -> bool:
    """Say whether each image has at most one way into a sample: one question, and no pair."""
    asked_about = {item.case.id for item in cohort.items}
    return len(asked_about) == len(cohort.items) and not _partners(cohort)


def _round_robin(cohort: Cohort, images: int, seed: int, draws: _Draws) -> Cohort:
    """Draw a sample round-robin: each label of each finding adds an image in turn.

    Rare positives are thus present, and prevalence is not the cohort's. An image of a question
    set's pair brings the other. Images with no label come last.
    """
    if images >= len(cohort.cases):
        return cohort
    rank = {case.id: _rank(seed, case.image) for case in cohort.cases}
    strata: dict[tuple[str, str], list[Case]] = defaultdict(list)
    for item in sorted(cohort.items, key=lambda item: rank[item.case.id]):
        strata[item.finding, item.gold if item.options else ""].append(item.case)
    rarest_first = sorted(strata, key=lambda label: (len(strata[label]), label))
    shuffled = sorted(cohort.cases, key=lambda case: rank[case.id])
    partners = _partners(cohort)

    chosen: set[str] = set()
    taken: Counter[str] = Counter()
    for pools in ([strata[label] for label in rarest_first], [shuffled]):
        wanted = min(images, len({case.id for pool in pools for case in pool}))
        for pool in cycle([draws(pool, chosen, taken) for pool in pools]):
            if len(chosen) >= wanted:
                break
            if case := next(pool, None):
                chosen.add(case.id)
                taken[case.patient] += 1
                if case.id in partners and len(chosen) < wanted:
                    chosen.add(partners[case.id])
    return replace(cohort.only(chosen), drawn_from=cohort.drawn_from or cohort)


@lru_cache(maxsize=2**16)  # each probe draws its sample
def _rank(seed: int, image: ImageRef) -> str:
    return digest([seed, image])


def _systematic(pool: Sequence[Case], chosen: Container[str], seed: int) -> Iterator[Case]:
    """Yield the cases not yet chosen, by circular systematic sampling from a random start.

    Every case is equally likely to be among the first n. A patient's cases are adjacent in the
    circle, so the steps spread over patients.
    """
    by_patient: dict[str, list[Case]] = defaultdict(list)
    for case in pool:
        by_patient[case.patient].append(case)
    circle = [case for cases in by_patient.values() for case in cases]
    start = stable_random(seed, len(circle), "start")
    for step in sorted(range(len(circle)), key=lambda step: step * _GOLDEN_RATIO % 1):
        if (case := circle[(start + step) % len(circle)]).id not in chosen:
            yield case


def _least_taken(
    pool: Sequence[Case], chosen: Container[str], taken: Mapping[str, int]
) -> Iterator[Case]:
    """Yield, each time, the first unchosen case of the patients with the fewest cases chosen."""
    heap = [(0, index) for index in range(len(pool))]
    while heap:
        count_when_queued, index = heapq.heappop(heap)
        if (case := pool[index]).id in chosen:
            continue
        if taken[case.patient] == count_when_queued:
            yield case
        else:
            heapq.heappush(heap, (taken[case.patient], index))


def _partners(cohort: Cohort) -> dict[str, str]:
    sides: dict[str, list[str]] = defaultdict(list)
    for item in cohort.items:
        if item.pair:
            sides[item.pair].append(item.case.id)
    return {side[n]: side[1 - n] for side in sides.values() if len(side) == 2 for n in (0, 1)}
