"""The part of a cohort that a plan asks about."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import cycle

from overread.core.cohort import Case, Cohort, View
from overread.core.errors import PlanError, listed
from overread.core.hashing import digest
from overread.core.plan import Plan


def select(cohort: Cohort, plan: Plan) -> Cohort:
    if unknown := set(plan.findings) - set(cohort.findings):
        raise PlanError(
            f"Cohort {cohort.name} has no labels for: {listed(unknown)}.",
            remedy=f"Choose from: {listed(cohort.findings)}.",
        )
    asked_about = set(plan.findings or cohort.findings)
    if unknown := (set(plan.primary_findings) - asked_about) | (
        plan.prevalence.keys() - set(cohort.findings)
    ):
        raise PlanError(
            f"The plan names findings that the run would not ask about: {listed(unknown)}.",
            remedy=f"In primary_findings and [prevalence], choose from: {listed(asked_about)}.",
        )
    if plan.findings:
        asked = tuple(item for item in cohort.items if item.finding in plan.findings)
        cohort = replace(cohort, items=asked).only({item.case.id for item in asked})
    return cohort if plan.limit is None else sample(cohort, plan.limit, plan.seed)


def sample(cohort: Cohort, images: int, seed: int) -> Cohort:
    """A seeded sample that spreads over labels and patients.

    Each label of each finding takes its turn to add an image, so rare positives are present and
    prevalence is not the cohort's. A label draws from the patients with the fewest images in the
    sample so far. An image of a question set's pair brings the other. Images with no label come
    last.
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
        for pool in cycle([_least_taken(pool, chosen, taken) for pool in pools]):
            if len(chosen) >= wanted:
                break
            if case := next(pool, None):
                chosen.add(case.id)
                taken[case.patient] += 1
                if case.id in partners and len(chosen) < wanted:
                    chosen.add(partners[case.id])
    return cohort.only(chosen)


@lru_cache(maxsize=2**16)  # each probe draws its sample
def _rank(seed: int, image: View) -> str:
    return digest([seed, image])


def _least_taken(
    pool: Sequence[Case], chosen: Container[str], taken: Mapping[str, int]
) -> Iterator[Case]:
    """Each time, the first free case among the patients who have had the fewest taken by then."""
    heap = [(0, place) for place in range(len(pool))]
    while heap:
        was, place = heapq.heappop(heap)
        if (case := pool[place]).id in chosen:
            continue
        if taken[case.patient] == was:
            yield case
        else:
            heapq.heappush(heap, (taken[case.patient], place))


def _partners(cohort: Cohort) -> dict[str, str]:
    sides: dict[str, list[str]] = defaultdict(list)
    for item in cohort.items:
        if item.pair:
            sides[item.pair].append(item.case.id)
    return {side[n]: side[1 - n] for side in sides.values() if len(side) == 2 for n in (0, 1)}
