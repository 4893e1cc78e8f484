"""Keeps a process from telling anyone anything. Standard library only."""

import os
import resource
import socket
import sys
from typing import Any

_QUIET = {
    "ORT_DISABLE_TELEMETRY": "1",  # read at import; the API switch comes too late
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
}
_SENDS = frozenset({"socket.connect", "socket.sendto", "socket.sendmsg"})
_LOOKUPS = frozenset({"socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"})

_level = "none"


def silence() -> None:
    """Turn off telemetry, and core dumps, which would hold the vault's key and pixels."""
    os.environ.update(_QUIET)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def go_offline() -> None:
    """Refuse the network to all Python code in this process, for good.

    Native code can still open a socket, which is why each run records the `level` reached.
    """
    global _level
    os.environ["HF_HUB_OFFLINE"] = "1"
    sys.addaudithook(_refuse_network)
    _level = "python"


def level() -> str:
    """How far this process is cut off: `none` or `python`."""
    return _level


def _refuse_network(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _LOOKUPS or (event in _SENDS and arguments[0].family != socket.AF_UNIX):
        raise PermissionError("overread does not use the network in this command.")
