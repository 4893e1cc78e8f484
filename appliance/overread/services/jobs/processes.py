"""Starts, follows and stops jobs. A launched job outlives the terminal that started it.

A launched job leaves three files in the site's `.jobs` folder: its record, its events, and whatever
it wrote to standard error. None holds patient data. The process keeps its events locked while it
lives, so a record that a power cut left behind is never taken for a running job.
"""

import atexit
import fcntl
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal, TypeAlias, TypeVar

from pydantic import TypeAdapter

from overread.core.errors import OverreadError
from overread.core.events import Event, Failed, Progressed
from overread.core.files import write_private
from overread.core.progress import Progress
from overread.core.records import Record
from overread.sandbox import egress
from overread.services.folders import Folders
from overread.services.jobs.specs import AuditJob, ConvertJob, JobSpec, PullJob

JobKind: TypeAlias = Literal["audit", "convert", "pull"]

KINDS: tuple[JobKind, ...] = ("audit", "convert", "pull")
_LONGEST_PASSPHRASE = 4096
"""The bytes that a pipe is sure to hold before anyone reads from it."""
_SECONDS_TO_STOP = 10


_EVENTS: TypeAdapter[Event] = TypeAdapter(Event)

E = TypeVar("E", bound=Event)


class _JobRecord(Record):
    format: Literal[2]
    pid: int
    spec: JobSpec


@dataclass(frozen=True, slots=True)
class Job:
    """A job's state. It has no `pid` once it has ended, and no `spec` if run from a shell."""

    pid: int | None
    spec: JobSpec | None = None
    events: Sequence[Event] = ()

    def last(self, kind: type[E]) -> E | None:
        """Return the latest event of this kind."""
        return next((event for event in reversed(self.events) if isinstance(event, kind)), None)

    @property
    def progress(self) -> tuple[str, int, int] | None:
        """The latest stage, with its steps done and its total steps."""
        event = self.last(Progressed)
        return (event.stage, event.done, event.total) if event else None

    @property
    def failure(self) -> OverreadError | None:
        event = self.last(Failed)
        return OverreadError(event.cause, remedy=event.remedy) if event else None


def launch(folders: Folders, spec: AuditJob | ConvertJob | PullJob, passphrase: str = "") -> None:
    """Start a job, and leave it running. The passphrase reaches it only through a pipe."""
    if (job := latest(folders, spec.kind)) and job.pid:
        raise OverreadError(
            f"Another {spec.kind} is under way at this site.", remedy="Wait for it, or stop it."
        )
    record = _record_path(folders, spec.kind)
    record.parent.mkdir(mode=0o700, exist_ok=True)
    record.unlink(missing_ok=True)
    with (
        _create_private(record.with_suffix(".jsonl")) as events,
        _create_private(record.with_suffix(".log")) as log,
    ):
        fcntl.flock(events, fcntl.LOCK_EX)
        process = _spawn(folders, spec, passphrase, events, log)
    threading.Thread(target=process.wait, daemon=True).start()
    facts = _JobRecord(format=2, pid=process.pid, spec=spec)
    write_private(record, facts.as_text().encode())


def wait_for(
    folders: Folders, spec: JobSpec, passphrase: str, progress: Progress, wanted: type[E]
) -> E:
    """Run a job to its end, and return its last event of the wanted kind.

    What it loads, such as a model, is freed when it ends. It is killed if `progress` raises, or if
    this process ends.
    """
    with _spawn(folders, spec, passphrase, subprocess.PIPE, subprocess.DEVNULL) as process:
        atexit.register(process.kill)
        try:
            while True:
                try:
                    printed, _ = process.communicate(timeout=0.2)
                    break
                except subprocess.TimeoutExpired as waiting:
                    so_far = Job(None, spec, _parse_events(waiting.stdout or b""))
                    stage, done, total = so_far.progress or ("", 0, 0)
                    if done < total:
                        progress(stage, done, total)
                    else:
                        progress("", 0, 0)
        finally:
            process.kill()
            atexit.unregister(process.kill)
    job = Job(None, spec, _parse_events(printed))
    if process.returncode or (found := job.last(wanted)) is None:
        raise job.failure or OverreadError(
            f"The job ended early, with code {process.returncode}.",
            remedy="Check the free memory, and run its command from a shell to see more.",
        )
    return found


def latest(folders: Folders, kind: JobKind) -> Job | None:
    """Return the running job of this kind, however it was started, or else the last launched."""
    job = _read_job(_record_path(folders, kind))
    if not (job and job.pid) and (pid := folders.holder(kind)):
        return Job(pid)
    return job


def stop(folders: Folders, kind: JobKind) -> None:
    """Interrupt a job as Ctrl-C would. Kill it if it does not stop, as in a long computation."""
    if not ((job := latest(folders, kind)) and (pid := job.pid)):
        return
    for how in (signal.SIGINT, signal.SIGKILL):
        with suppress(ProcessLookupError):
            os.kill(pid, how)
        for _ in range(_SECONDS_TO_STOP * 10):
            if not ((job := latest(folders, kind)) and job.pid == pid):
                return
            time.sleep(0.1)


def _spawn(
    folders: Folders, spec: JobSpec, passphrase: str, out: int | IO[bytes], err: int | IO[bytes]
) -> "subprocess.Popen[bytes]":
    return start_command(folders, ["job", spec.as_text()], passphrase, out, err, detached=True)


def start_command(
    folders: Folders,
    arguments: Sequence[str],
    passphrase: str,
    out: int | IO[bytes],
    err: int | IO[bytes] | None = None,
    *,
    detached: bool = False,
) -> "subprocess.Popen[bytes]":
    """Start another `overread` at this site. If it is `detached`, no Ctrl-C reaches it."""
    if len(secret := passphrase.encode()) > _LONGEST_PASSPHRASE:
        raise OverreadError("The passphrase is too long.", remedy="Run the command from a shell.")
    reader, writer = os.pipe()
    variables, descriptors = egress.for_child_process()
    try:
        with os.fdopen(writer, "wb") as pipe:
            pipe.write(secret)
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "overread", *arguments],
            env={
                **os.environ,
                **variables,
                "OVERREAD_HOME": str(folders.home),
                "OVERREAD_MODELS": str(folders.models),
                "OVERREAD_PASSPHRASE_FILE": f"/dev/fd/{reader}",
            },
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            pass_fds=[reader, *descriptors],
            start_new_session=detached,
        )
    finally:
        os.close(reader)


def _record_path(folders: Folders, kind: JobKind) -> Path:
    return folders.home / ".jobs" / f"{kind}.json"


def _create_private(path: Path) -> IO[bytes]:
    path.unlink(missing_ok=True)
    path.touch(0o600)
    return path.open("ab")


def _read_job(path: Path) -> Job | None:
    """Return the job that a record describes, or None if it is missing or in another format."""
    try:
        record = _JobRecord.model_validate(json.loads(path.read_bytes()))
        with path.with_suffix(".jsonl").open("rb") as events:
            try:
                fcntl.flock(events, fcntl.LOCK_SH | fcntl.LOCK_NB)
                pid = None
            except BlockingIOError:
                pid = record.pid
            return Job(pid, record.spec, _parse_events(events.read()))
    except (FileNotFoundError, ValueError):
        return None


def _parse_events(printed: bytes) -> list[Event]:
    """Parse the events. A line that is half written, or that a library printed, is passed over."""
    events = []
    for line in printed.splitlines():
        with suppress(ValueError):
            events.append(_EVENTS.validate_python(json.loads(line)))
    return events
