"""Finds the earlier runs of a model on the same images."""

from overread.analysis.attempts import same_model
from overread.core.cohort_counts import RunCohort
from overread.core.model_info import ModelInfo
from overread.core.run import Run
from overread.vault.store import Vault


def earlier_attempts(vault: Vault, run: Run) -> list[Run]:
    """Return the earlier runs of this model on a cohort that overlaps this one, oldest first.

    Cohorts are compared whole, so another sample of one hides no attempt. Where all of a run's
    images have been erased, an overlap cannot be ruled out, and it counts, unless the two are of
    different months. A monitoring run is no attempt, and has none.
    """
    if run.spec.monitors:
        return []
    model, cohort = run.spec.model, run.spec.cohort
    earlier = (other for other in reversed(vault.runs.all()) if _came_first(other, run))
    same = [e for e in earlier if not e.spec.monitors and same_model(model, e.spec.model)]
    if all(other.spec.cohort.name == cohort.name for other in same):
        return same
    overlapping, is_erased = vault.runs.overlapping_cohorts(run), not vault.runs.has_cases(run)
    return [
        other
        for other in same
        if other.spec.cohort.name in {*overlapping, cohort.name}
        or other.spec.cohort.content == cohort.content
        or (
            (is_erased or not vault.runs.has_cases(other))
            and not _are_of_other_months(cohort, other.spec.cohort)
        )
    ]


def monitored_before(vault: Vault, cohort: RunCohort, model: ModelInfo) -> list[Run]:
    """Return the monitoring runs that have put some of a cohort's studies to this model."""
    runs = [e for e in vault.runs.all() if e.spec.monitors and same_model(model, e.spec.model)]
    if not runs:
        return []
    keys = {key for study in vault.monitoring.studies_in(cohort.name) for key in study.keys}

    def shares_studies(run: Run) -> bool:
        own = vault.monitoring.keys_counted(run.id, run.spec.cohort.name)
        return run.spec.cohort.content == cohort.content or not keys.isdisjoint(own)

    return list(filter(shares_studies, reversed(runs)))


def _are_of_other_months(*cohorts: RunCohort) -> bool:
    """Say whether two runs each took a whole cohort of dated studies, with no month in common."""
    first, second = (
        set(each.period.months)
        if each.period and not each.period.undated.cases and each.images == each.out_of
        else None
        for each in cohorts
    )
    return bool(first and second and first.isdisjoint(second))


def _came_first(other: Run, run: Run) -> bool:
    """Say whether the other run began before this one ended, perhaps while this one was stopped."""
    return other.number < run.number or (
        other.id != run.id and other.started < (run.finished or "")
    )
