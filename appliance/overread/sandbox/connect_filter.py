"""The connection filter. It runs a process, a cluster's relay, that may reach only given hosts.

Ray picks its own ports and connects from native code, so no socket can be handed to it. Instead the
kernel suspends each `connect` call (by seccomp user notification) until the process that started
the relay has checked the address. That stops a library that sends telemetry. It would not stop code
that changes the address just after the check.
"""

import errno
import fcntl
import ipaddress
import os
import select
import socket
import struct
import subprocess
import sys
import threading
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from overread import sandbox
from overread.sandbox import kernel

# From linux/seccomp.h: a suspended call (id, thread, second argument), and the answer to it.
_RECEIVE, _HELD = 0xC0502100, struct.Struct("=QI28xQ32x")
_SEND, _ANSWER = 0xC0182101, struct.Struct("=QqiI")
_CONTINUE = 1

_Address = ipaddress.IPv4Address | ipaddress.IPv6Address


def start(module: str, hosts: Sequence[str]) -> list[int]:
    """Run `python -m module CHANNEL`. Return the channel's other end, and its standard input.

    Where `kernel.can_ask` is false, the process's connections are not filtered.
    """
    allowed, filtered = {_unmapped(ipaddress.ip_address(host)) for host in hosts}, kernel.can_ask()
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("OVERREAD_")}
    (ours, theirs), (watched, lifeline) = socket.socketpair(), os.pipe()
    with theirs:
        modules = [__name__, module] if filtered else [module]
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", *modules, str(theirs.fileno())],
            env={**inherited, sandbox.CAP: "python"},
            stdin=watched,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
    held = socket.recv_fds(ours, 1, 1)[1] if filtered else []
    threading.Thread(
        target=_filter_connections, args=(process, watched, held, allowed), daemon=True
    ).start()
    return [ours.detach(), lifeline]


def _filter_connections(
    process: "subprocess.Popen[bytes]", lifeline: int, held: list[int], hosts: Collection[_Address]
) -> None:
    """Allow or refuse each `connect` of the process, until it exits or `lifeline` closes."""
    watching = select.poll()
    for descriptor in (lifeline, *held):
        watching.register(descriptor, select.POLLIN)
    try:
        while all(event == select.POLLIN for _, event in watching.poll()):
            with suppress(FileNotFoundError, InterruptedError):  # the call was interrupted
                call, thread, pointer = _HELD.unpack(
                    fcntl.ioctl(held[0], _RECEIVE, bytes(_HELD.size))
                )
                verdict = (
                    (0, _CONTINUE) if _may_connect(thread, pointer, hosts) else (-errno.EPERM, 0)
                )
                fcntl.ioctl(held[0], _SEND, _ANSWER.pack(call, 0, *verdict))
    finally:
        process.kill()
        process.wait()
        for descriptor in (lifeline, *held):
            os.close(descriptor)


def _may_connect(thread: int, pointer: int, hosts: Collection[_Address]) -> bool:
    try:
        with Path(f"/proc/{thread}/mem").open("rb", buffering=0) as memory:
            address = os.pread(memory.fileno(), 24, pointer)
        match int.from_bytes(address[:2], sys.byteorder):
            case socket.AF_INET:
                return ipaddress.IPv4Address(address[4:8]) in hosts
            case socket.AF_INET6:
                return _unmapped(ipaddress.IPv6Address(address[8:24])) in hosts
            case family:
                return family in (socket.AF_UNIX, socket.AF_NETLINK)
    except (OSError, OverflowError, ValueError):
        return False


def _unmapped(address: _Address) -> _Address:
    """Unwrap an IPv4-mapped address, since gRPC reaches IPv4 hosts through IPv6 sockets."""
    return getattr(address, "ipv4_mapped", None) or address


if __name__ == "__main__":
    with socket.socket(fileno=os.dup(int(sys.argv[2]))) as channel:
        socket.send_fds(channel, [b"."], [kernel.ask_before_connecting()])
    os.execv(sys.executable, [sys.executable, "-P", "-m", *sys.argv[1:]])
