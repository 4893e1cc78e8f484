"""Gathers what a report says."""

from typing import Any

from overread.analysis.monitoring.record import Monitoring
from overread.core.run import Run
from overread.report.document import Context, document
from overread.report.monitoring import document as monitoring_report
from overread.services.audit.comparing import compare_runs
from overread.services.audit.loading import results_of
from overread.vault.store import Vault


def report_content(vault: Vault, run: Run, compare_with: str | None) -> dict[str, Any]:
    """Return all of `report.json` but its format and its signature."""
    return document(results_of(vault, run), _context(vault, run, compare_with))


def monitoring_content(vault: Vault, monitoring: Monitoring) -> dict[str, Any]:
    """Return a monitoring report's content. Each run's results decide what must be suppressed."""
    everyone = (monitoring.baseline, *monitoring.periods)
    runs = (vault.runs.get(each.run) for each in everyone if each.complete)
    return monitoring_report.document(monitoring, {run.id: results_of(vault, run) for run in runs})


def _context(vault: Vault, run: Run, compare_with: str | None) -> Context:
    cohort, comparison = run.spec.cohort.name, None
    if compare_with is not None:
        comparison = compare_runs(vault, vault.runs.get(compare_with), run)
    return Context(
        vault.cohorts.load_part(cohort, vault.runs.subjects(run.id)),
        [r for r in vault.runs.all() if r.spec.cohort.name == cohort and r.id != run.id],
        vault.exclusions.counts(cohort),
        vault.exchanges.pace(run.spec.model.identity),
        comparison,
    )
