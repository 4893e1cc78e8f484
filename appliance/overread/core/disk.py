"""Checks a disk for room, and names the true cause when it refuses a write."""

import getpass
import os
import shutil
from contextlib import suppress
from pathlib import Path

from overread.core.errors import OverreadError

SPARE_BYTES = 2**20
"""The room that a check asks for beyond what it was told of, for journals and small files."""


class DiskError(OverreadError):
    """A disk is full or read-only, or this account may not use a file on it."""


def free_bytes(folder: Path) -> int:
    return shutil.disk_usage(folder).free


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"


def require_room(folder: Path, size: int, purpose: str) -> None:
    if (free := free_bytes(folder)) < (needed := size + SPARE_BYTES):
        raise DiskError(
            f"The disk has {megabytes(free)} free, and {purpose} takes {megabytes(needed)}.",
            remedy=f"Make room on the disk that holds {folder}, and retry.",
        )


def why_unwritable(*paths: Path) -> DiskError | None:
    """Return why one of these files or folders cannot be written to, whatever room there is."""
    for path in filter(os.path.exists, paths):
        if os.statvfs(path).f_flag & os.ST_RDONLY:
            return read_only(path)
        if not os.access(path, os.W_OK if path.is_dir() else os.R_OK | os.W_OK):
            return no_permission(path)
    return None


def read_only(path: Path | str) -> DiskError:
    return DiskError(
        f"{path} is on a file system that is mounted read-only.",
        remedy="Mount it read-write, or use a folder on another disk. If nobody made it read-only, "
        "look for disk errors in the kernel's log.",
    )


def no_permission(path: Path | str) -> DiskError:
    account = f"with the id {os.getuid()}"
    with suppress(KeyError, OSError):  # a container's account may have no name
        account = getpass.getuser()
    return DiskError(
        f"Permission denied: the Linux account {account} may not use {path} as this command must.",
        remedy="Run the command as its owner, or correct its owner and permissions.",
    )
