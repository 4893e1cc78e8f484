"""Finds the earlier runs of a model on the same images."""

from overread.analysis.attempts import same_model
from overread.core.run import Run
from overread.vault.store import Vault


def earlier_attempts(vault: Vault, run: Run) -> list[Run]:
    """Return the earlier runs of this model on a cohort that overlaps this one, oldest first.

    Cohorts are compared whole, so another sample of one hides no attempt. Where all of a run's
    images have been erased, an overlap cannot be ruled out, and it counts.
    """
    model, cohort = run.spec.model, run.spec.cohort
    earlier = (other for other in reversed(vault.runs.all()) if _came_first(other, run))
    same = [other for other in earlier if same_model(model, other.spec.model)]
    if all(other.spec.cohort.name == cohort.name for other in same):
        return same
    if not vault.runs.has_cases(run):
        return same
    overlapping = vault.runs.overlapping_cohorts(run)
    return [
        other
        for other in same
        if other.spec.cohort.name in overlapping
        or other.spec.cohort.content == cohort.content
        or not vault.runs.has_cases(other)
    ]


def _came_first(other: Run, run: Run) -> bool:
    """Say whether the other run began before this one ended, perhaps while this one was stopped."""
    return other.number < run.number or (
        other.id != run.id and other.started < (run.finished or "")
    )
