"""The hidden command that runs a job for the UI. It takes a JSON spec and prints JSON events."""

import time

import click

from overread.core.errors import OverreadError
from overread.core.events import Event, Failed, Progressed
from overread.core.text import crash_summary
from overread.services.failures import explain_os_error
from overread.services.folders import Folders
from overread.services.jobs.specs import parse_job
from overread.services.jobs.worker import run_job

_SECONDS_BETWEEN_STEPS = 1


@click.command(hidden=True)
@click.argument("spec")
def job(spec: str) -> None:
    """Run a job for the terminal UI. Its input and output may change in any release."""
    write = _EventWriter()
    try:
        run_job(Folders.from_environment(), parse_job(spec), write)
    except Exception as error:
        write(_as_event(error))
        raise


def _as_event(error: Exception) -> Failed:
    known = explain_os_error(error) if isinstance(error, OSError) else error
    if isinstance(known, OverreadError):
        return Failed(cause=known.cause, remedy=known.remedy)
    cause, _, remedy = crash_summary(error).partition("\n")
    return Failed(cause=cause, remedy=remedy)


class _EventWriter:
    """Prints each event as a line of JSON.

    Of a stage's progress events it prints only the first, the last, and one each second between.
    """

    def __init__(self) -> None:
        self._stage, self._printed = "", 0.0

    def __call__(self, event: Event) -> None:
        if isinstance(event, Progressed):
            is_midway = event.stage == self._stage and event.done < event.total
            if is_midway and time.monotonic() - self._printed < _SECONDS_BETWEEN_STEPS:
                return
            self._stage, self._printed = event.stage, time.monotonic()
        click.echo(event.as_text().encode())
