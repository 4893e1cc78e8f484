"""Egress: the few ways to reach the network from inside the sandbox, all through the broker.

Each operation, such as connecting to one host and port, gets its own channel to the broker when it
is first used. Once a command has used all that it needs, it calls `shut`, and no other can be
added. A process with no broker runs the operations itself, which fails if it is in the sandbox.
"""

import json
import os
import socket
import threading
from collections.abc import Sequence
from typing import Any

from overread.sandbox import broker, hook

_INHERITED = "OVERREAD_BROKER"

_control: socket.socket | None = None
_channels: dict[str, socket.socket] = {}
_channels_lock = threading.Lock()


def prepare(*, wanted: bool) -> None:
    """Start a broker, or take over a sandboxed parent's. Call it before entering the sandbox."""
    global _control
    inherited = os.environ.pop(_INHERITED, None)
    _control = socket.socket(fileno=int(inherited)) if inherited else None
    if _control:
        _control.set_inheritable(False)
    if not wanted:
        shut()
    elif not _control:
        _control = broker.start()


def for_child_process() -> tuple[dict[str, str], list[int]]:
    """Return the variables and file descriptors that let a child command use this broker."""
    return ({_INHERITED: str(_control.fileno())}, [_control.fileno()]) if _control else ({}, [])


def shut() -> None:
    """Close the broker's control channel, so that only the operations declared so far work."""
    if _control:
        _control.close()


def connect(host: str, port: int, timeout: float) -> socket.socket:
    _, [descriptor] = _perform("connect", host, port, timeout)
    connected = socket.socket(fileno=descriptor)
    connected.settimeout(timeout)
    return connected


def allow_connection(host: str, port: int, timeout: float) -> None:
    """Let a later `connect` with these arguments work after `shut`. Nothing is sent now."""
    if _control:
        _channel_for(_control, "connect", host, port, timeout)


def listen(address: str, port: int) -> socket.socket:
    _, [descriptor] = _perform("listen", address, port)
    return socket.socket(fileno=descriptor)


def route(host: str, port: int) -> tuple[str, str] | None:
    """Return a server's IP address, and this machine's on the route to it.

    If the server's address is public, return None without connecting.
    """
    found, _ = _perform("route", host, port)
    return (found[0], found[1]) if found else None


def relay(module: str, hosts: Sequence[str]) -> tuple[int, int]:
    """Start a module outside the sandbox, where it can reach only these addresses.

    Return a channel to it, and a pipe whose closing ends it.
    """
    _, [channel, lifeline] = _perform("relay", module, list(hosts))
    return channel, lifeline


def _perform(kind: str, *arguments: Any) -> broker.Opened:
    if _control is None:
        return broker.OPERATIONS[kind](*arguments)
    return broker.ask(_channel_for(_control, kind, *arguments))


def _channel_for(control: socket.socket, kind: str, *arguments: Any) -> socket.socket:
    """Return the channel for an operation, and declare it to the broker if it is new."""
    name = json.dumps([kind, *arguments])
    with _channels_lock:
        if name not in _channels:
            if control.fileno() < 0:
                raise PermissionError(hook.REFUSAL)
            _, [descriptor] = broker.ask(control, [kind, *arguments])
            _channels[name] = socket.socket(fileno=descriptor)
    return _channels[name]
