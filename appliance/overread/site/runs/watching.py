"""Following an audit from outside its process, and stopping it."""

import re
from dataclasses import dataclass

from overread.core.run import Run
from overread.findings.results import Results, results_of
from overread.site import jobs
from overread.site.folders import Folders
from overread.site.jobs import Job
from overread.site.runs.resuming import goes_on_in_place
from overread.vault.store import Vault

_ANNOUNCED = re.compile(r"^Run (r-\d+)\. If it stops", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class State:
    """A run as it stands, and the process that works on it or last did. Either may be lacking."""

    run: Run | None
    job: Job | None

    @property
    def running(self) -> bool:
        return bool(self.job and self.job.pid)


def state(vault: Vault, folders: Folders, run: str | None = None) -> State:
    """Of this run, or else of the latest audit, which has no run until its model is ready."""
    job = jobs.latest(folders, "audit")
    its_run = job and _run_of(vault, job)
    wanted = run or its_run
    return State(vault.runs.get(wanted) if wanted else None, job if wanted == its_run else None)


def results(vault: Vault, run: str) -> Results:
    """Once more, for a look that has been logged."""
    vault.require("results.view")
    return results_of(vault, vault.runs.get(run))


def stop(vault: Vault, folders: Folders) -> None:
    run = state(vault, folders).run
    vault.log.record("run.stop", run=run and run.id)
    jobs.stop(folders, "audit")


def _run_of(vault: Vault, job: Job) -> str | None:
    if not job.arguments:  # from a shell, so only the log can tell
        return vault.log.run_in_progress()
    if announced := _ANNOUNCED.search(job.said):
        return announced[1]
    named = job.option("--resume")
    return named if named and goes_on_in_place(vault.runs.get(named)) else None
