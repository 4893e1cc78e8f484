"""Loads one run's results for viewing, and lists all runs."""

from overread.analysis.profile_summary import short_name
from overread.analysis.results import Results
from overread.analysis.results_record import RunLine
from overread.services.audit.loading import results_of, verdict_of
from overread.vault.store import Vault


def view_results(vault: Vault, run: str | None) -> Results:
    """Return a run's results, by default the latest run's. The view is logged."""
    found = vault.runs.get(run)
    vault.log.record("results.view", run=found.id)
    return results_of(vault, found)


def list_runs(vault: Vault) -> list[RunLine]:
    """Return a line for each run, the latest first. Incomplete runs get no figures."""
    return [
        RunLine(
            run=run.id,
            started=run.started,
            model=run.spec.model.name,
            profile=short_name(run.spec.plan.profile) if run.spec.plan.profile else None,
            cohort=run.spec.cohort.name,
            images=run.spec.cohort.images,
            complete=run.finished is not None,
            verdict=verdict_of(vault, run),
        )
        for run in vault.runs.all()
    ]
