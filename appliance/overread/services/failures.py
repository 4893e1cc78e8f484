"""Gives an operating system error a cause and a remedy, for the commands and the UI."""

import errno

from overread.core import disk
from overread.core.errors import OverreadError


def explain_os_error(error: OSError) -> OverreadError:
    if isinstance(error, BlockingIOError):
        return OverreadError("Another command is writing there.", remedy="Wait for it, or stop it.")
    if error.errno == errno.EROFS:
        return disk.read_only(error.filename or "The file")
    if isinstance(error, PermissionError) and error.filename:
        return disk.no_permission(error.filename)
    where = f": {error.filename}" if error.filename else ""
    cause = f"{error.strerror or type(error).__name__}{where}."
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        remedy = "Make room on the disk that the command writes to, and retry."
        return disk.DiskError(cause, remedy=remedy)
    return OverreadError(cause, remedy="Check the path, and that its disk is mounted and sound.")
