"""Gives an operating system error a cause and a remedy, for the commands and the UI."""

from overread.core.errors import OverreadError


def explain_os_error(error: OSError) -> OverreadError:
    if isinstance(error, BlockingIOError):
        return OverreadError("Another command is writing there.", remedy="Wait for it, or stop it.")
    where = f": {error.filename}" if error.filename else ""
    return OverreadError(
        f"{error.strerror or type(error).__name__}{where}.",
        remedy="Check the path, its permissions and the free disk space.",
    )
