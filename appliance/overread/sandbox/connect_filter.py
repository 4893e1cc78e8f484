"""A process that may connect to named machines and no others, as a cluster's relay must.

Ray picks its own ports and connects from native code, so no socket can be handed to it. Instead the
kernel holds each `connect` until the process that started the relay has read the address. That
stops a library that phones home. It would not stop code that races to change the address.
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

# From linux/seccomp.h: a held call (id, thread, its second argument), and the answer to it.
_RECEIVE, _HELD = 0xC0502100, struct.Struct("=QI28xQ32x")
_SEND, _ANSWER = 0xC0182101, struct.Struct("=QqiI")
_GO_ON = 1

_Address = ipaddress.IPv4Address | ipaddress.IPv6Address


def start(module: str, hosts: Sequence[str]) -> list[int]:
    """Run `python -m module CHANNEL`. Return the channel's other end, and its standard input.

    Where `kernel.can_ask` is false, it is not fenced.
    """
    allowed, fenced = {_plain(ipaddress.ip_address(host)) for host in hosts}, kernel.can_ask()
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("OVERREAD_")}
    (ours, theirs), (watched, lifeline) = socket.socketpair(), os.pipe()
    with theirs:
        modules = [__name__, module] if fenced else [module]
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", *modules, str(theirs.fileno())],
            env={**inherited, sandbox.CAP: "python"},
            stdin=watched,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
    held = socket.recv_fds(ours, 1, 1)[1] if fenced else []
    threading.Thread(target=_guard, args=(process, watched, held, allowed), daemon=True).start()
    return [ours.detach(), lifeline]


def _guard(
    process: "subprocess.Popen[bytes]", lifeline: int, held: list[int], hosts: Collection[_Address]
) -> None:
    """Answer for the process until either it or its lifeline has ended."""
    watching = select.poll()
    for descriptor in (lifeline, *held):
        watching.register(descriptor, select.POLLIN)
    try:
        while all(event == select.POLLIN for _, event in watching.poll()):
            with suppress(FileNotFoundError, InterruptedError):  # the call was interrupted
                call, thread, pointer = _HELD.unpack(
                    fcntl.ioctl(held[0], _RECEIVE, bytes(_HELD.size))
                )
                verdict = (0, _GO_ON) if _may_connect(thread, pointer, hosts) else (-errno.EPERM, 0)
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
                return _plain(ipaddress.IPv6Address(address[8:24])) in hosts
            case family:
                return family in (socket.AF_UNIX, socket.AF_NETLINK)
    except (OSError, OverflowError, ValueError):
        return False


def _plain(address: _Address) -> _Address:
    """gRPC reaches IPv4 addresses through IPv6 sockets."""
    return getattr(address, "ipv4_mapped", None) or address


if __name__ == "__main__":
    with socket.socket(fileno=os.dup(int(sys.argv[2]))) as channel:
        socket.send_fds(channel, [b"."], [kernel.ask_before_connecting()])
    os.execv(sys.executable, [sys.executable, "-P", "-m", *sys.argv[1:]])
