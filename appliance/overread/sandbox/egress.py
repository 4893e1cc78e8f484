"""The few ways through the seal. Each leads to one place, and is made when it is first used.

Once a command has used all that it names, it `shut`s the rest for good. A process with no porter
runs the errands itself, which its seal, if it has one, refuses.
"""

import json
import os
import socket
import threading
from collections.abc import Sequence
from typing import Any

from overread.sandbox import broker, hook

_INHERITED = "OVERREAD_PORTER"

_porter: socket.socket | None = None
_doors: dict[str, socket.socket] = {}
_making = threading.Lock()


def prepare(*, wanted: bool) -> None:
    """Before the seal: start a porter, or take over the one that a sealed parent handed down."""
    global _porter
    inherited = os.environ.pop(_INHERITED, None)
    _porter = socket.socket(fileno=int(inherited)) if inherited else None
    if _porter:
        _porter.set_inheritable(False)
    if not wanted:
        shut()
    elif not _porter:
        _porter = broker.start()


def handed_down() -> tuple[dict[str, str], list[int]]:
    """The variables and descriptors with which a child command can make doors of its own."""
    return ({_INHERITED: str(_porter.fileno())}, [_porter.fileno()]) if _porter else ({}, [])


def shut() -> None:
    """No further door can be made."""
    if _porter:
        _porter.close()


def connect(host: str, port: int, timeout: float) -> socket.socket:
    _, [descriptor] = _through("connect", host, port, timeout)
    connected = socket.socket(fileno=descriptor)
    connected.settimeout(timeout)
    return connected


def allow_connection(host: str, port: int, timeout: float) -> None:
    """Let a later `connect` with these arguments work after `shut`. Nothing is sent now."""
    if _porter:
        _door(_porter, "connect", host, port, timeout)


def listen(address: str, port: int) -> socket.socket:
    _, [descriptor] = _through("listen", address, port)
    return socket.socket(fileno=descriptor)


def route(host: str, port: int) -> tuple[str, str] | None:
    """A server's address, and this machine's as that sees it. A public one is not tried."""
    found, _ = _through("route", host, port)
    return (found[0], found[1]) if found else None


def relay(module: str, hosts: Sequence[str]) -> tuple[int, int]:
    """Start a module outside the seal, where it can reach only these addresses.

    Return a channel to it, and a pipe whose closing ends it.
    """
    _, [channel, lifeline] = _through("relay", module, list(hosts))
    return channel, lifeline


def _through(kind: str, *arguments: Any) -> broker.Opened:
    if _porter is None:
        return broker.ERRANDS[kind](*arguments)
    return broker.ask(_door(_porter, kind, *arguments))


def _door(porter: socket.socket, kind: str, *arguments: Any) -> socket.socket:
    name = json.dumps([kind, *arguments])
    with _making:
        if name not in _doors:
            if porter.fileno() < 0:
                raise PermissionError(hook.REFUSAL)
            _, [door] = broker.ask(porter, [kind, *arguments])
            _doors[name] = socket.socket(fileno=door)
    return _doors[name]
