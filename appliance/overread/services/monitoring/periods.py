"""Finds a baseline and the runs that monitor it."""

from collections.abc import Iterable, Mapping

from overread.core.errors import PlanError
from overread.core.run import Run
from overread.vault.store import Vault


def baseline_run(vault: Vault, run: str) -> Run:
    """Return a run whose plan can set the limits for later periods, or refuse it."""
    found = vault.runs.get(run)
    if found.spec.monitors:
        raise PlanError(
            f"Run {found.id} monitors run {found.spec.monitors}, so it is no baseline.",
            remedy=f"Name {found.spec.monitors} as the baseline.",
        )
    if not found.finished:
        raise PlanError(
            f"Run {found.id} is incomplete, so it is no baseline.",
            remedy=f"First run `overread audit --resume {found.id}`.",
        )
    return found


def monitoring_runs(vault: Vault, baseline: str) -> list[Run]:
    """Return the run that stands for each of a baseline's periods, in the order of their start."""
    return [standing(versions) for versions in monitored_periods(vault, baseline)]


def monitored_periods(vault: Vault, baseline: str) -> list[list[Run]]:
    """Return each period's runs: its first, and any that retried, rescored or replaced that."""
    runs = {run.id: run for run in reversed(vault.runs.all())}
    periods: dict[str, list[Run]] = {}
    for run in runs.values():
        if run.spec.monitors == baseline:
            periods.setdefault(origin(run, runs), []).append(run)
    return list(periods.values())


def as_first_run(vault: Vault, runs: Iterable[Run]) -> list[Run]:
    """Sort runs by when each period was first run, so that a retry or a rescore keeps its place."""
    every = {run.id: run for run in vault.runs.all()}
    return sorted(runs, key=lambda run: (every[origin(run, every)].number, run.number))


def standing(versions: Iterable[Run]) -> Run:
    """Return the latest of a period's runs that has finished, or else the latest."""
    return max(versions, key=lambda run: (run.finished is not None, run.number))


def month_of(run: Run) -> str | None:
    """Return the month that a monitoring run was limited to, if it was."""
    rules = run.spec.plan.select
    return rules.first_date[:7] if rules and rules.first_date else None


def origin(run: Run, runs: Mapping[str, Run]) -> str:
    """Return the id of the first run from which this one descends, which may be its own."""
    while source := run.spec.resumes or run.spec.rescores or run.spec.replaces:
        run = runs[source]
    return run.id
