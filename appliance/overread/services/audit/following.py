"""Follows an audit from outside its process, and stops it."""

from dataclasses import dataclass

from overread.analysis.results import Results
from overread.core.events import RunStarted
from overread.core.run import Run
from overread.services.audit.loading import results_of
from overread.services.audit.resuming import goes_on_in_place
from overread.services.folders import Folders
from overread.services.jobs import processes
from overread.services.jobs.processes import Job
from overread.services.jobs.specs import AuditJob
from overread.vault.store import Vault


@dataclass(frozen=True, slots=True)
class AuditState:
    """A run's current state, and the process that works on it or last did. Either may be None."""

    run: Run | None
    job: Job | None

    @property
    def running(self) -> bool:
        return bool(self.job and self.job.pid)


def state(vault: Vault, folders: Folders, run: str | None = None) -> AuditState:
    """Return the state of this run, or else of the latest audit.

    An audit has no run until its model is ready.
    """
    job = processes.latest(folders, "audit")
    its_run = job and _run_of(vault, job)
    wanted = run or its_run
    return AuditState(
        vault.runs.get(wanted) if wanted else None, job if wanted == its_run else None
    )


def results(vault: Vault, run: str) -> Results:
    """Reload a run's results, for a view that has already been logged."""
    vault.require("results.view")
    return results_of(vault, vault.runs.get(run), quick=True)


def stop(vault: Vault, folders: Folders) -> None:
    run = state(vault, folders).run
    vault.log.record("run.stop", run=run and run.id)
    processes.stop(folders, "audit")


def _run_of(vault: Vault, job: Job) -> str | None:
    if not isinstance(job.spec, AuditJob):  # from a shell, so only the log can tell
        return vault.log.run_in_progress()
    if started := job.last(RunStarted):
        return started.run
    named = job.spec.audit.resume
    return named if named and goes_on_in_place(vault.runs.get(named)) else None
