"""The Linux mechanisms behind the sandbox: network namespaces and seccomp filters.

A function that applies one raises `OSError` if the host refuses it.
"""

import ctypes
import errno
import os
import socket
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

_CLONE_NEWUSER, _CLONE_NEWNET = 0x10000000, 0x40000000
_CAPABILITIES_V3 = 0x20080522

# From seccomp.h.
_ALLOW, _REFUSE, _ASK = 0x7FFF0000, 0x00050000 | errno.EPERM, 0x7FC00000
_EQUAL, _OVER, _MASKED = 4, 6, 7
_ALL_THREADS = 4
_API_THAT_ASKS = 6

_LOCAL = (socket.AF_UNIX, socket.AF_NETLINK)
_INTERNET = (socket.AF_INET, socket.AF_INET6)
_TYPE_BITS = 0xF


class _Test(ctypes.Structure):
    """A comparison on a system call's argument. For `_MASKED`, `a` is the mask, `b` the value."""

    _fields_ = (
        ("argument", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("a", ctypes.c_uint64),
        ("b", ctypes.c_uint64),
    )


_Rule: TypeAlias = tuple[int, str, list[_Test]]


def leave_the_network() -> None:
    """Move to a network namespace with nothing in it, not even the host's loopback.

    A user without root needs a user namespace for that, and stays the same user inside it.
    """
    libc, user, group = ctypes.CDLL(None, use_errno=True), os.geteuid(), os.getegid()
    if libc.unshare(_CLONE_NEWNET | (_CLONE_NEWUSER if user else 0)):
        raise OSError(ctypes.get_errno(), "unshare")
    if user:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
        # The creator of a user namespace gets every capability, and could write to read-only files.
        # So drop them all.
        if libc.capset((ctypes.c_uint32 * 2)(_CAPABILITIES_V3, 0), (ctypes.c_uint32 * 6)()):
            raise OSError(ctypes.get_errno(), "capset")


def refuse_sockets() -> None:
    """Refuse every thread any new socket, other than Unix and netlink ones."""
    _filter(_only_sockets_of(_LOCAL), all_threads=True)


def can_ask() -> bool:
    """Say whether this host has seccomp user notification, which the connection filter needs."""
    try:
        return bool(_libseccomp().seccomp_api_get() >= _API_THAT_ASKS)
    except (OSError, AttributeError):
        return False


def ask_before_connecting() -> int:
    """Allow no network socket but TCP, and suspend each `connect` until it is approved.

    Return the file descriptor on which the calls are read and answered.
    """
    rules = _only_sockets_of((*_LOCAL, *_INTERNET))
    rules += [
        (_REFUSE, "socket", [_Test(0, _EQUAL, family), _Test(1, _MASKED, _TYPE_BITS, kind)])
        for family in _INTERNET
        for kind in range(_TYPE_BITS + 1)
        if kind != socket.SOCK_STREAM
    ]
    rules += [  # TCP Fast Open connects as it sends
        (_REFUSE, call, [_Test(flags, _MASKED, socket.MSG_FASTOPEN, socket.MSG_FASTOPEN)])
        for call, flags in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3))
    ]
    context = _filter([*rules, (_ASK, "connect", [])])
    return _checked(_libseccomp().seccomp_notify_fd(context))


def _only_sockets_of(families: tuple[int, ...]) -> list[_Rule]:
    others = [_Test(0, _EQUAL, each) for each in range(max(families)) if each not in families]
    tests = [*others, _Test(0, _OVER, max(families))]
    # io_uring makes sockets without the system call.
    return [(_REFUSE, "io_uring_setup", []), *((_REFUSE, "socket", [test]) for test in tests)]


def _filter(rules: Iterable[_Rule], *, all_threads: bool = False) -> ctypes.c_void_p:
    library = _libseccomp()
    library.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.seccomp_init(_ALLOW))
    _checked(library.seccomp_attr_set(context, _ALL_THREADS, all_threads))
    for action, call, tests in rules:
        number = library.seccomp_syscall_resolve_name(call.encode())
        array = (_Test * len(tests))(*tests)
        _checked(library.seccomp_rule_add_array(context, action, number, len(tests), array))
    _checked(library.seccomp_load(context))
    return context


def _libseccomp() -> ctypes.CDLL:
    return ctypes.CDLL("libseccomp.so.2")


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(-result, "seccomp")
    return result
