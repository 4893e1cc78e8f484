"""The network sandbox, which the manual calls the network seal.

A process calls `enter` to give up the network for good, at the strongest level that its host
allows. Whatever it must still reach, it reaches through `egress`. This package imports no
third-party library, so that none runs before the sandbox is entered.
"""

import ctypes
import os
import resource
import signal
from collections.abc import Callable
from dataclasses import dataclass

from overread.core.errors import OverreadError
from overread.sandbox import hook, kernel

LEVELS = ("namespace", "seccomp", "python", "none")
"""The levels, strongest first. The kernel enforces the first two, on native code too."""

CAP = "OVERREAD_SEAL"
"""The variable that names the strongest level to try."""

_KERNEL: dict[str, Callable[[], None]] = {
    "namespace": kernel.leave_the_network,
    "seccomp": kernel.refuse_sockets,
}
_NO_TELEMETRY = {
    "ORT_DISABLE_TELEMETRY": "1",  # read at import; the API switch comes too late
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
}
_SECONDS_FOR_A_TRIAL = 60


@dataclass(frozen=True, slots=True)
class Seal:
    """The level that a process has reached. `shortfalls` say why it has no stronger one."""

    level: str = "none"
    shortfalls: tuple[str, ...] = ()

    @property
    def binds_native_code(self) -> bool:
        return self.level in _KERNEL

    def as_recorded(self) -> dict[str, str]:
        note = {"seal_note": " ".join(self.shortfalls)} if self.shortfalls else {}
        return {"seal": self.level, **note}


_reached = Seal()


def reached() -> Seal:
    return _reached


def silence() -> None:
    """Turn off telemetry, and core dumps, which would hold the vault's key and pixels."""
    os.environ.update(_NO_TELEMETRY)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def enter(*, cuda: bool = False, warn: Callable[[str], None] = lambda warning: None) -> None:
    """Give up the network, in this process and all that it starts.

    Call it before a second thread starts, as one does when NumPy is imported. With `cuda`, a level
    under which a working CUDA would not start is passed over.
    """
    global _reached
    os.environ["HF_HUB_OFFLINE"] = "1"
    hook.install()
    # Where a parent left it ignored, no child's exit code could be read.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    wanted, shortfalls = _levels_to_try(), []
    if len(wanted) < len(_KERNEL):
        shortfalls.append(f"{CAP} asks for no more than the {os.environ[CAP]} level.")
    # CUDA is tried outside the sandbox first, since its first start may need a setuid helper to
    # make its device files.
    cuda = cuda and bool(wanted) and _works_in_child(_start_cuda)
    for level in wanted:
        # Entering a level cannot be undone, and some hosts allow only part of one, so each level is
        # first tried in a forked child.
        if not _works_in_child(_KERNEL[level]):
            shortfalls.append(f"This host does not allow the {level} level.")
        elif cuda and not _works_in_child(_KERNEL[level], _start_cuda):
            shortfalls.append(f"CUDA does not start at the {level} level.")
            warn(f"Warning: {shortfalls[-1]} The network seal falls back to the next.")
        elif _works(_KERNEL[level]):
            break
        else:
            shortfalls.append(f"This process could not enter the {level} level.")
    else:
        level = "python"
    _reached = Seal(level, tuple(shortfalls))


def _levels_to_try() -> list[str]:
    """Return the kernel-enforced levels to try, strongest first."""
    if (cap := os.environ.get(CAP) or LEVELS[0]) not in LEVELS[:-1]:
        raise OverreadError(
            f"{CAP} names no level of the network seal.",
            remedy=f"Unset it, or set it to one of: {', '.join(LEVELS[:-1])}.",
        )
    return [level for level in LEVELS[LEVELS.index(cap) :] if level in _KERNEL]


def _works_in_child(*steps: Callable[[], None]) -> bool:
    """Say whether all the steps succeed in a forked child, which leaves this process unchanged."""
    try:
        child = os.fork()
    except OSError:
        return False
    if not child:
        code = 1
        try:
            signal.alarm(_SECONDS_FOR_A_TRIAL)
            code = int(not all(map(_works, steps)))
        finally:
            os._exit(code)
    return os.waitpid(child, 0)[1] == 0


def _works(step: Callable[[], None]) -> bool:
    try:
        step()
    except OSError:
        return False
    return True


def _start_cuda() -> None:
    if ctypes.CDLL("libcuda.so.1").cuInit(0):
        raise OSError("CUDA did not start.")
