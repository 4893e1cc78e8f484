"""Commands that run as processes of their own, and outlive the terminal that started them.

A job leaves two files in the site's `.jobs` folder: its record, and what the command said on
standard error, which holds no patient data. The process keeps that second file locked while it
lives, so a record that a power cut left behind is never taken for a running job.
"""

import atexit
import fcntl
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Literal, TypeAlias

from overread.core.errors import OverreadError
from overread.core.files import write_private
from overread.core.progress import Progress
from overread.seal import doors
from overread.site.folders import Folders

Kind: TypeAlias = Literal["audit", "convert"]

KINDS: tuple[Kind, ...] = ("audit", "convert")
FORMAT = 1
_PROGRESS = re.compile(r"(.+): (\d+)/(\d+)(, .+ left)?")
_FAILURE = re.compile(r"^(Error: |overread has a bug)", re.MULTILINE)
_LONGEST_PASSPHRASE = 4096
"""What a pipe is sure to hold before anyone reads it."""
_SECONDS_TO_STOP = 10


@dataclass(frozen=True, slots=True)
class Job:
    """`pid` is None once it has ended. One that was started from a shell has no `arguments`."""

    pid: int | None
    arguments: Sequence[str] = ()
    said: str = ""

    @property
    def progress(self) -> tuple[str, int, int] | None:
        """Its latest stage, the steps done and the steps in all."""
        for text in reversed(self.said.splitlines()):
            if found := _PROGRESS.fullmatch(text):
                return found[1], int(found[2]), int(found[3])
        return None

    @property
    def failure(self) -> OverreadError | None:
        if found := _FAILURE.search(self.said):
            cause, _, remedy = self.said[found.start() :].removeprefix("Error: ").partition("\n")
            return OverreadError(cause, remedy=remedy.strip())
        return None

    def option(self, flag: str) -> str | None:
        given = (word.partition("=") for word in self.arguments)
        return next((value for name, _, value in given if name == flag), None)


def launch(folders: Folders, kind: Kind, arguments: Sequence[str], passphrase: str = "") -> None:
    """Start `overread KIND ARGUMENTS`. The passphrase reaches it through a pipe, and only so."""
    if (job := latest(folders, kind)) and job.pid:
        raise OverreadError(
            f"Another {kind} is under way at this site.", remedy="Wait for it, or stop it."
        )
    record, output = _files(folders, kind)
    output.parent.mkdir(mode=0o700, exist_ok=True)
    for stale in (record, output):
        stale.unlink(missing_ok=True)
    output.touch(0o600)
    with output.open("ab") as said:
        fcntl.flock(said, fcntl.LOCK_EX)
        process = _spawned(folders, [kind, *arguments], passphrase, subprocess.DEVNULL, said)
    threading.Thread(target=process.wait, daemon=True).start()
    facts = {"format": FORMAT, "pid": process.pid, "arguments": list(arguments)}
    write_private(record, json.dumps(facts).encode())


def ask(folders: Folders, arguments: Sequence[str], passphrase: str, progress: Progress) -> Any:
    """The JSON that a command prints. What it loads, such as a model, is freed when it ends.

    It is killed if `progress` raises, or this process ends.
    """
    arguments = [*arguments, "--json"]
    with _spawned(folders, arguments, passphrase, subprocess.PIPE, subprocess.PIPE) as process:
        atexit.register(process.kill)
        try:
            while True:
                try:
                    printed, said = process.communicate(timeout=0.2)
                    break
                except subprocess.TimeoutExpired as waiting:
                    so_far = Job(None, said=(waiting.stderr or b"").decode(errors="replace"))
                    stage, done, total = so_far.progress or ("", 0, 0)
                    progress(*((stage, done, total) if done < total else ("", 0, 0)))
        finally:
            process.kill()
            atexit.unregister(process.kill)
    if process.returncode:
        raise Job(None, said=said.decode(errors="replace")).failure or OverreadError(
            f"`overread {arguments[0]}` ended early, with code {process.returncode}.",
            remedy="Check the free memory, and run it from a shell to see more.",
        )
    return json.loads(printed)


def latest(folders: Folders, kind: Kind) -> Job | None:
    """The job that is under way, however it was started, or else the last that was launched."""
    job = _launched(*_files(folders, kind))
    if not (job and job.pid) and (pid := folders.holder(kind)):
        return Job(pid)
    return job


def stop(folders: Folders, kind: Kind) -> None:
    """As Ctrl-C would. A job that is deep in one long computation is then ended outright."""
    if not ((job := latest(folders, kind)) and (pid := job.pid)):
        return
    for how in (signal.SIGINT, signal.SIGKILL):
        with suppress(ProcessLookupError):
            os.kill(pid, how)
        for _ in range(_SECONDS_TO_STOP * 10):
            if not ((job := latest(folders, kind)) and job.pid == pid):
                return
            time.sleep(0.1)


def _spawned(
    folders: Folders, arguments: Sequence[str], passphrase: str, out: int, err: int | IO[bytes]
) -> "subprocess.Popen[bytes]":
    if len(secret := passphrase.encode()) > _LONGEST_PASSPHRASE:
        raise OverreadError("The passphrase is too long.", remedy="Run the command from a shell.")
    (reader, writer), (variables, descriptors) = os.pipe(), doors.handed_down()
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
                "OVERREAD_FOLLOWED": "1",
                "TTY_COMPATIBLE": "0",  # plain lines of progress, even under FORCE_COLOR
            },
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            pass_fds=[reader, *descriptors],
            start_new_session=True,
        )
    finally:
        os.close(reader)


def _files(folders: Folders, kind: Kind) -> tuple[Path, Path]:
    return folders.home / ".jobs" / f"{kind}.json", folders.home / ".jobs" / f"{kind}.log"


def _launched(record: Path, output: Path) -> Job | None:
    try:
        facts = json.loads(record.read_bytes())
        if facts["format"] != FORMAT:
            return None
        with output.open(errors="replace") as said:
            try:
                fcntl.flock(said, fcntl.LOCK_SH | fcntl.LOCK_NB)
                pid = None
            except BlockingIOError:
                pid = facts["pid"]
            return Job(pid, facts["arguments"], said.read())
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None
