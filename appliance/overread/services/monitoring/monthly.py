"""The unattended job: it takes in a month's studies, audits them, and looks at all the periods.

Each step is the command that a person would run, in a process and a sandbox of its own. It keeps no
state but the vault's, so it can be run again at any point.
"""

import json
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from overread.analysis.monitoring.record import Monitoring, Status
from overread.core.clock import now
from overread.core.errors import PlanError
from overread.core.files import write_private
from overread.core.months import checked_month, month_after
from overread.core.run import Run
from overread.services.folders import Folders
from overread.services.jobs.processes import start_command
from overread.services.monitoring.periods import baseline_run, monitoring_runs, month_of
from overread.services.monitoring.schedule import MONTH, Schedule
from overread.services.monitoring.viewing import view_monitoring
from overread.services.reports.content import monitoring_content
from overread.vault.store import Vault

FORMAT = 1
"""That of the month's file."""

_MOST_MISSED = 24

RunCommand: TypeAlias = Callable[[Sequence[str]], int]
"""Runs `overread` with these arguments, and returns its exit code."""


@dataclass(frozen=True, slots=True)
class MonthlyLook:
    monitoring: Monitoring
    file: Path


def monitor_month(
    folders: Folders,
    vault: Vault,
    schedule: Schedule,
    month: str | None,
    run_command: RunCommand,
    notify: Callable[[str], None],
) -> MonthlyLook:
    """Monitor a month, or else each since the latest that has a run, up to last month."""
    vault.require("run.start")
    baseline_run(vault, schedule.baseline)
    job = _Job(vault, schedule, run_command, notify)
    months = [_ended(month)] if month else job.months_due()
    out = schedule.out or folders.home / "monitoring"
    out.mkdir(mode=0o700, parents=True, exist_ok=True)
    with folders.only_one("monitoring"):
        lacking = [f"{m} was not monitored, as {why}." for m in months if (why := job.take(m))]
        found = _with_lacking_months(view_monitoring(vault, schedule.baseline), lacking)
        file = out / f"{schedule.baseline}-{months[-1]}.json"
        content = {"format": FORMAT, **monitoring_content(vault, found)}  # small groups suppressed
        write_private(file, json.dumps(content, indent=1, allow_nan=False).encode())
    return MonthlyLook(found, file)


def commands_as(folders: Folders, user: str, passphrase: str) -> RunCommand:
    """Return a way to run commands as this user. Their figures are not printed."""

    def run(arguments: Sequence[str]) -> int:
        command = ["--user", user, *arguments]
        with start_command(folders, command, passphrase, subprocess.DEVNULL) as process:
            return process.wait()

    return run


def _ended(month: str) -> str:
    if checked_month(month) >= now()[:7]:
        raise PlanError(
            f"The month {month} has not ended, and a period is audited once.",
            remedy="Name an earlier month, or check this machine's clock.",
        )
    return month


def _with_lacking_months(found: Monitoring, reasons: Sequence[str]) -> Monitoring:
    """Keep an earlier period's status from standing in for a month that has no run."""
    if not reasons:
        return found
    return found.replace(
        status=Status.ALARM if found.status is Status.ALARM else Status.INSUFFICIENT,
        reasons=(*reasons, *found.reasons),
        cautions=(*reasons, *found.cautions),
    )


@dataclass(frozen=True, slots=True)
class _Job:
    vault: Vault
    schedule: Schedule
    run_command: RunCommand
    notify: Callable[[str], None]

    def months_due(self) -> list[str]:
        """Return last month, after any that were missed since the latest that was finished."""
        months = [month_after(now()[:7], -back) for back in range(_MOST_MISSED, 0, -1)]
        runs = monitoring_runs(self.vault, self.schedule.baseline)
        begun = [(at, run) for at, month in enumerate(months) if (run := self._of(month, runs))]
        if not begun:
            return months[-1:]
        since = [months[at] for at, run in begun if not run.finished] + months[begun[-1][0] + 1 :]
        return sorted({*since, months[-1]})

    def take(self, month: str) -> str | None:
        """Do what a month still needs. If it then has no finished run, say why."""
        if run := self._of(month, monitoring_runs(self.vault, self.schedule.baseline)):
            if not run.finished or sum(run.stats.causes.values()) == run.stats.total > 0:
                return self._run(month, ["audit", "--resume", run.id])
            self.notify(f"{month} has its run already: {run.id}.")
            return None
        for command in self.schedule.intake(month):
            if why := self._run(month, command):
                return why
        name, months = self.schedule.cohort_of(month), set()
        if name in self.vault.cohorts.names():
            months = {c.date[:7] for c in self.vault.cohorts.load(name, only_to_count=True).cases}
        if month in months or (months == {""} and MONTH in self.schedule.cohort):
            return self._run(month, self.schedule.auditing(month, by_date=month in months))
        return f"cohort {name} has no study of that month"

    def _run(self, month: str, command: Sequence[str]) -> str | None:
        self.notify(f"{month}: overread {command[0]}")
        code = self.run_command(command)
        return f"`overread {command[0]}` ended with code {code}" if code else None

    def _of(self, month: str, runs: Sequence[Run]) -> Run | None:
        own = self.schedule.cohort_of(month) if MONTH in self.schedule.cohort else None
        return next((r for r in runs if month_of(r) == month or r.spec.cohort.name == own), None)
