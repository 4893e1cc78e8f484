"""Runs a program on a site of its own, and measures its time and its peak memory.

It imports nothing large, since a child's peak counts its parent's memory at the fork.
"""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

OVERREAD = (sys.executable, "-m", "overread")
PASSPHRASE = "a benchmark's passphrase"


class Cost(NamedTuple):
    """What a program printed as JSON, its CPU and wall seconds, and its peak in MiB."""

    said: Any
    cpu: float
    wall: float
    peak: float

    def __str__(self) -> str:
        return f"CPU {self.cpu:.1f} s, wall {self.wall:.1f} s, peak {self.peak:.0f} MiB"


def measure(
    scratch: Path,
    command: Sequence[object],
    *,
    from_progress: bool = False,
    when_stopped: Callable[[], None] = lambda: None,
) -> Cost:
    """Run a command to its end. The peak is of all its processes together.

    Args:
        from_progress: Take the peak from the first line of progress, and so leave out the 256 MiB
            that deriving the key takes.
        when_stopped: What to do if the process stops itself. That time is not counted.
    """
    (passphrase := scratch / "passphrase").write_text(PASSPHRASE)
    site = {"OVERREAD_HOME": str(scratch / "site"), "OVERREAD_PASSPHRASE_FILE": str(passphrase)}
    out, err, peak = scratch / "out", scratch / "err", 0
    began = time.monotonic()
    with out.open("w") as stdout, err.open("w") as stderr:
        words = [*map(str, command), "--json"]
        child = subprocess.Popen(words, stdout=stdout, stderr=stderr, env=os.environ | site)
    while True:
        changed, status, usage = os.wait4(child.pid, os.WNOHANG | os.WUNTRACED)
        if changed and not os.WIFSTOPPED(status):
            break
        if changed:
            stopped = time.monotonic()
            when_stopped()
            began += time.monotonic() - stopped
            os.kill(child.pid, signal.SIGCONT)
        if from_progress and err.stat().st_size:
            Path(f"/proc/{child.pid}/clear_refs").write_text("5")  # resets the peak
            from_progress, peak = False, 0
        peak = max(peak, sum(_resident_kib(child.pid)))
        time.sleep(0.05)
    child.returncode, wall = os.waitstatus_to_exitcode(status), time.monotonic() - began
    if child.returncode:
        sys.exit(f"It exited {child.returncode}: {err.read_text()[-2000:]}")
    # Sampling can miss a short peak, which the kernel records for the largest process.
    peak = max(peak, usage.ru_maxrss)
    return Cost(json.loads(out.read_text()), usage.ru_utime + usage.ru_stime, wall, peak / 1024)


def _resident_kib(pid: int) -> Iterator[int]:
    with suppress(OSError):
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        yield pages * os.sysconf("SC_PAGESIZE") // 1024
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                yield from _resident_kib(int(child))
