"""This module serves C-ECHO and C-STORE to callers on an allow-list. It keeps nothing on disk."""

import ipaddress
import logging
import re
import socket
import socketserver
import ssl
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any

from pydicom import uid
from pynetdicom import AE, ALL_TRANSFER_SYNTAXES, AllStoragePresentationContexts, evt
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.transport import ThreadedAssociationServer

from overread.core.errors import OverreadError
from overread.ingest import limits
from overread.ingest.images.codecs import can_decode
from overread.ingest.tls import tls_context
from overread.sandbox import egress

# Its log quotes data sets.
logging.getLogger("pynetdicom").propagate = False

_SECONDS_IDLE = 60
_LOSSLESS = {
    *(uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.ExplicitVRBigEndian),
    *(uid.DeflatedExplicitVRLittleEndian, uid.RLELossless, uid.JPEGLossless, uid.JPEGLosslessSV1),
    *(uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.JPEG2000MCLossless),
    *(uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL),
}


class StoreStatus(IntEnum):
    """The statuses of a C-STORE response (PS3.4 B.2.3)."""

    SUCCESS = 0x0000
    OUT_OF_RESOURCES = 0xA700
    CANNOT_UNDERSTAND = 0xC000


@dataclass(frozen=True, slots=True)
class Caller:
    """A permitted caller: its AE title and, optionally, the network that it must call from."""

    title: str
    network: ipaddress.IPv4Network | ipaddress.IPv6Network | None = None

    @classmethod
    def parse(cls, written: str) -> "Caller":
        title, at, address = written.partition("@")
        try:
            return cls(
                checked_title(title), ipaddress.ip_network(address, strict=False) if at else None
            )
        except ValueError:
            raise OverreadError(
                f"{address!r} is not an IP address or a network.",
                remedy="Write TITLE, TITLE@192.0.2.7 or TITLE@192.0.2.0/24.",
            ) from None

    def admits(self, title: str, address: str) -> bool:
        there = self.network is None or ipaddress.ip_address(address) in self.network
        return there and title.strip() == self.title


@dataclass(frozen=True, slots=True)
class ReceiverAddress:
    """The receiver's settings. With `authority`, callers must show a certificate signed by it."""

    callers: Sequence[Caller]
    title: str = "OVERREAD"
    address: str = "127.0.0.1"
    port: int = 11112
    certificate: Path | None = None
    key: Path | None = None
    authority: Path | None = None


def transfer_syntaxes() -> list[str]:
    """Return the syntaxes that are accepted, with the lossless ones first.

    Of those that a caller offers in one context, pynetdicom accepts the first in this list.
    """
    return sorted(filter(can_decode, ALL_TRANSFER_SYNTAXES), key=lambda each: each not in _LOSSLESS)


@contextmanager
def receiving(
    endpoint: ReceiverAddress,
    store: Callable[[bytes], StoreStatus],
    on_refusal: Callable[[str, str], None],
) -> Iterator[int]:
    """Serve until the block ends, and give the port. `store` gets each object as a DICOM file."""
    entity = AE(checked_title(endpoint.title))
    entity.require_called_aet = True
    entity.network_timeout = _SECONDS_IDLE
    entity.add_supported_context(Verification)
    syntaxes = transfer_syntaxes()
    for context in AllStoragePresentationContexts:
        entity.add_supported_context(str(context.abstract_syntax), syntaxes)
    unstored: Counter[object] = Counter()

    def check_caller(event: evt.Event) -> None:
        peer = event.assoc.requestor
        title = str(getattr(peer.primitive, "calling_ae_title", ""))
        if not any(caller.admits(title, peer.address) for caller in endpoint.callers):
            event.assoc.acse.send_reject(0x01, 0x01, 0x03)  # calling AE title not recognised
            event.assoc.kill()
            on_refusal(title, peer.address)

    def count_bytes(event: evt.Event) -> None:
        unstored[event.assoc] += len(event.data)
        if unstored[event.assoc] > limits.FILE_BYTES:
            event.assoc.abort(block=False)

    def reset_count(event: evt.Event) -> None:
        del unstored[event.assoc]

    def store_object(event: evt.Event) -> int:
        reset_count(event)
        return int(store(event.encoded_dataset()))

    handlers: list[Any] = [
        (evt.EVT_REQUESTED, check_caller),
        (evt.EVT_DATA_RECV, count_bytes),
        (evt.EVT_CONN_CLOSE, reset_count),
        (evt.EVT_C_STORE, store_object),
    ]
    # This repeats `check_caller`, since pynetdicom goes on with an association whose handler fails.
    entity.require_calling_aet = [caller.title for caller in endpoint.callers]
    tls = _tls(endpoint)
    try:
        address = str(ipaddress.ip_address(endpoint.address)), endpoint.port
        server = entity.make_server(address, None, None, tls, handlers, _SandboxedServer)
    except (OSError, ValueError) as error:
        raise OverreadError(
            f"Cannot listen on {endpoint.address}, port {endpoint.port}: {error}.",
            remedy="Give --bind an IP address of this machine, and --port a free port over 1023.",
        ) from None
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield server.server_address[1]
    finally:
        server.shutdown()
        entity.shutdown()


class _SandboxedServer(ThreadedAssociationServer):
    """A server that gets its listening socket from the broker.

    A sandboxed process cannot make one, so this starts with a Unix socket and swaps it.
    """

    address_family = property(lambda _: socket.AF_UNIX, lambda *_: None)

    def server_bind(self) -> None:
        listening = egress.listen(*self.server_address[:2])
        self.server_close()
        self.socket, self.server_address = listening, listening.getsockname()
        self.socket.settimeout(_SECONDS_IDLE)

    def shutdown(self) -> None:
        """Stop serving. pynetdicom's own method expects a server that it started itself."""
        socketserver.BaseServer.shutdown(self)
        self.server_close()


def checked_title(written: str) -> str:
    """Return a valid AE title without its padding (PS3.5 6.2)."""
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", written.strip()):
        raise OverreadError(
            f"{written!r} is not an AE title.", remedy="Use 1 to 16 ASCII characters."
        )
    return written.strip()


class _TimedSocket(ssl.SSLSocket):
    def do_handshake(self, block: bool = False) -> None:
        """Time out a silent caller, since pynetdicom does this on the thread that accepts."""
        self.settimeout(5)
        super().do_handshake(block)
        self.settimeout(_SECONDS_IDLE)


def _tls(endpoint: ReceiverAddress) -> ssl.SSLContext | None:
    if endpoint.certificate is None:
        return None
    context = tls_context(endpoint.authority, endpoint.certificate, endpoint.key, is_server=True)
    context.sslsocket_class = _TimedSocket
    return context
