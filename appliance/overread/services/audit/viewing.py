"""Loads one run's results for viewing, and lists all runs."""

from overread.analysis.main_figures import ListedRun, findings_shown, main_figures
from overread.analysis.profile_summary import short_name
from overread.analysis.results import Results
from overread.core.run import Run
from overread.core.threshold import usable
from overread.services.audit.loading import results_of
from overread.services.review.corrections import review_state_of
from overread.vault.store import Vault


def view_results(vault: Vault, run: str | None, *, quick: bool = True) -> Results:
    """Return a run's results, by default the latest run's. The view is logged."""
    found = vault.runs.get(run)
    vault.log.record("results.view", run=found.id)
    return results_of(vault, found, quick=quick)


def list_runs(vault: Vault) -> list[ListedRun]:
    """Return a line for each run, the latest first. Incomplete runs get no figures."""
    return [_listed(vault, run) for run in vault.runs.all()]


def _listed(vault: Vault, run: Run) -> ListedRun:
    """Use only the stored figures and their cached correction, so that no trial is read."""
    results = Results(run, review_state_of(vault, run).over(run))
    return ListedRun(
        run=run.id,
        started=run.started,
        model=run.spec.model.name,
        profile=short_name(run.spec.plan.profile) if run.spec.plan.profile else None,
        cohort=run.spec.cohort.name,
        images=run.spec.cohort.images,
        complete=results.complete,
        verdict=results.verdict,
        monitors=run.spec.monitors,
        figures=main_figures(results),
        findings=findings_shown(results),
        thresholds=usable(run.stats.thresholds),
    )
