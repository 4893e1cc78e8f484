"""An audit hook that refuses the network to Python code, with a clear error.

It does not stop native code.
"""

import ipaddress
import socket
import sys
from typing import Any

REFUSAL = "overread does not use the network in this command."

_SENDS = frozenset({"socket.connect", "socket.sendto", "socket.sendmsg"})


def install() -> None:
    sys.addaudithook(_refuse_network)


def _refuse_network(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _SENDS:
        allowed = arguments[0].family == socket.AF_UNIX
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        allowed = not arguments[0] or _is_address(arguments[0])
    else:
        allowed = event != "socket.gethostbyaddr"
    if not allowed:
        raise PermissionError(REFUSAL)


def _is_address(host: str) -> bool:
    """Say whether a host is an IP address, which can be looked up without a name server."""
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
