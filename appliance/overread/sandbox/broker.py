"""A broker outside the sandbox. It opens the connections that the command declared.

It is forked before the vault is unlocked, so it never has a key. No patient data passes through it,
since it only hands over sockets.

On its control channel, a command declares an operation with fixed arguments, such as connecting to
one host and port. It gets back a new channel, on which it can have that operation repeated. The
broker exits once every channel to it is closed.
"""

import errno
import ipaddress
import json
import os
import socket
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NoReturn, TypeAlias

from overread.sandbox import connect_filter

Opened: TypeAlias = tuple[Any, list[int]]
"""An operation's result as a JSON value, and the file descriptors that go with it."""

_LONGEST_MESSAGE, _MOST_DESCRIPTORS = 2**16, 2
_SECONDS_TO_CONNECT = 10


def _connect(host: str, port: int, timeout: float) -> Opened:
    return None, [socket.create_connection((host, port), timeout).detach()]


def _listen(address: str, port: int) -> Opened:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    both = address == "::"
    return None, [
        socket.create_server((address, port), family=family, dualstack_ipv6=both).detach()
    ]


def _route(host: str, port: int) -> Opened:
    family, *_, found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    if ipaddress.ip_address(found[0]).is_global:
        return None, []
    with socket.socket(family) as probe:
        probe.settimeout(_SECONDS_TO_CONNECT)
        probe.connect(found)
        return [found[0], probe.getsockname()[0]], []


def _relay(module: str, hosts: Sequence[str]) -> Opened:
    return None, connect_filter.start(module, hosts)


OPERATIONS: dict[str, Callable[..., Opened]] = {
    "connect": _connect,
    "listen": _listen,
    "route": _route,
    "relay": _relay,
}


def start() -> socket.socket:
    """Fork a broker, and return its control channel, on which operations are declared."""
    ours, theirs = _channel()
    if not (intermediate := os.fork()):  # fork twice, so that nobody has to wait for the broker
        try:
            os.setsid()
            if not os.fork():
                _run(theirs)
        finally:
            os._exit(0)
    with suppress(ChildProcessError):  # where SIGCHLD is ignored, the kernel has reaped it
        os.waitpid(intermediate, 0)
    theirs.close()
    return ours


def ask(channel: socket.socket, question: object = None) -> Opened:
    """Send a request on a channel, and return the broker's answer.

    Any thread or process may call this, since each request carries its own reply socket.
    """
    ours, theirs = _channel()
    with ours:
        with theirs:
            socket.send_fds(channel, [json.dumps(question).encode()], [theirs.fileno()])
        message, descriptors, *_ = socket.recv_fds(ours, _LONGEST_MESSAGE, _MOST_DESCRIPTORS)
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    match json.loads(message or "null"):
        case {"answer": answer}:
            return answer, descriptors
        case {"errno": number, "cause": cause}:
            raise OSError(number, cause)
    raise ConnectionAbortedError("The process that opens connections has ended.")


def _run(channel: socket.socket) -> NoReturn:
    """Serve until every channel is closed, then exit.

    The broker first closes the files that it inherited. Otherwise, whoever reads the command's
    output would wait for the broker to end.
    """
    nowhere = os.open(os.devnull, os.O_RDWR)
    for standard in range(3):
        os.dup2(nowhere, standard)
    for descriptor in map(int, os.listdir("/proc/self/fd")):  # noqa: PTH208
        if descriptor > 2 and descriptor != channel.fileno():
            with suppress(OSError):
                os.close(descriptor)
    _serve(channel, _open_channel)
    while others := [each for each in threading.enumerate() if each != threading.main_thread()]:
        others[0].join()
    os._exit(0)


def _open_channel(operation: Sequence[Any]) -> Opened:
    """Return a new channel, on which each request runs this one operation."""
    kind, *arguments = operation
    ours, theirs = _channel()
    threading.Thread(target=_serve, args=(ours, lambda _: OPERATIONS[kind](*arguments))).start()
    return None, [theirs.detach()]


def _serve(channel: socket.socket, respond: Callable[[Any], Opened]) -> None:
    with channel:
        while (asked := socket.recv_fds(channel, _LONGEST_MESSAGE, 1))[0]:
            arguments = (socket.socket(fileno=asked[1][0]), respond, json.loads(asked[0]))
            threading.Thread(target=_answer, args=arguments).start()


def _answer(back: socket.socket, respond: Callable[[Any], Opened], question: Any) -> None:
    descriptors: list[int] = []
    with back:
        try:
            answer, descriptors = respond(question)
            reply = {"answer": answer}
        except TimeoutError:
            reply = {"errno": errno.ETIMEDOUT, "cause": "timed out"}
        except OSError as error:
            reply = {"errno": error.errno, "cause": error.strerror}
        with suppress(OSError):  # the asker has gone
            socket.send_fds(back, [json.dumps(reply).encode()], descriptors)
    for descriptor in descriptors:
        os.close(descriptor)


def _channel() -> tuple[socket.socket, socket.socket]:
    return socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
