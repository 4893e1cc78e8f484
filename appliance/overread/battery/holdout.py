"""Divides the patients into those on whom a threshold is picked, and those on whom it is judged."""

from dataclasses import replace

from overread.core.cohort import Cohort
from overread.core.hashing import stable_random
from overread.core.plan import Plan
from overread.core.threshold import Target, rule_for


def set_aside(cohort: Cohort, seed: int) -> set[str]:
    """Return the patients to pick on. Each has an even chance, whatever their labels and replies.

    The draw goes by a patient's first image, which unlike a pseudonym is the same at any site.
    """
    first: dict[str, str] = {}
    for case in cohort.cases:
        first[case.patient] = min(case.image.digest, first.get(case.patient, case.image.digest))
    return {patient for patient, image in first.items() if stable_random(seed, "pick", image) % 2}


def targets(cohort: Cohort, plan: Plan) -> dict[str, float]:
    """Return the target sensitivity of each finding whose threshold is to be picked."""
    rules = {finding: rule_for(plan.threshold, finding) for finding in cohort.findings}
    return {name: rule.sensitivity for name, rule in rules.items() if isinstance(rule, Target)}


def judged(cohort: Cohort, plan: Plan) -> Cohort:
    """Return a run's cohort without the questions on which a threshold is picked."""
    if plan.threshold is None or not (picked := targets(cohort, plan)):
        return cohort
    aside = set_aside(cohort, plan.seed)
    items = tuple(i for i in cohort.items if i.finding not in picked or i.patient not in aside)
    return replace(cohort, items=items).only({item.case.id for item in items})
