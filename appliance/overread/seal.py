"""Keeps a process from telling anyone anything. Standard library only."""

import ipaddress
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

_level = "none"
_names: set[str] = set()
_servers: set[tuple[str, int]] = set()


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


def allow(host: str, port: int) -> None:
    """Open one server to this process, by its name and by the addresses that the name has now."""
    _names.add(host)
    found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    _servers.update((str(address[0]), port) for *_, address in found)


def level() -> str:
    """How far this process is cut off: `none` or `python`."""
    return _level


def _refuse_network(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _SENDS:
        allowed = arguments[0].family == socket.AF_UNIX or (arguments[1] or ())[:2] in _servers
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        allowed = not arguments[0] or arguments[0] in _names or _is_address(arguments[0])
    else:
        allowed = event != "socket.gethostbyaddr"
    if not allowed:
        raise PermissionError("overread does not use the network in this command.")


def _is_address(host: str) -> bool:
    """Looking up an address asks no name server."""
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
