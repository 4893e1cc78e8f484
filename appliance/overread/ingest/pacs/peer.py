"""This module reads an archive's address, and opens the one connection that a pull may make."""

import ipaddress
import socket
import ssl
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from overread.core.errors import OverreadError
from overread.ingest.pacs.archive import ArchiveError, Unavailable
from overread.ingest.receiver import checked_title
from overread.sandbox import egress

_PORTS = {"dicom": 104, "http": 80, "https": 443}


@dataclass(frozen=True, slots=True)
class ArchiveAddress:
    """An archive's address. It has a `title` under DIMSE, and may have a `path` under DICOMweb."""

    scheme: str
    host: str
    port: int
    title: str = ""
    path: str = ""

    @classmethod
    def parse(cls, source: str) -> "ArchiveAddress":
        address = _parse(source)
        if address is None or (address.scheme == "dicom" and not address.title):
            raise OverreadError(
                "That is not an archive's address.",  # it is not quoted, as it may hold a password
                remedy="Give dicom://TITLE@HOST:PORT, or a DICOMweb URL such as "
                "https://HOST/dicom-web. A password goes in the file of --credentials.",
            )
        return address

    @property
    def authority(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.authority}"

    @property
    def is_local(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def require_permitted(self, allowed: Collection[str]) -> None:
        """Raise unless it is on this machine or on the allow-list. No name is looked up."""
        origins = (entry.origin for entry in map(_parse, allowed) if entry)
        if not self.is_local and self.origin not in origins:
            raise OverreadError(
                f"{self.origin} is not on this machine, and not on the site's allow-list.",
                remedy="If it is the site's archive, put this in settings.toml in the site "
                f'folder: allowed_servers = ["{self.origin}"]',
            )


def _parse(source: str) -> ArchiveAddress | None:
    try:
        parts = urlsplit(source.strip())
        port = parts.port or _PORTS[parts.scheme]
    except (ValueError, KeyError):
        return None
    host, path = parts.hostname or "", parts.path.rstrip("/")
    is_plain = source.isascii() and " " not in host + path and not (parts.query or parts.fragment)
    if not (host and is_plain) or parts.password is not None:
        return None
    if parts.scheme == "dicom":
        title = checked_title(unquote(parts.username)) if parts.username else ""
        return None if path else ArchiveAddress("dicom", host, port, title)
    if parts.username is not None:
        return None
    return ArchiveAddress(parts.scheme, host, port, path=path.removesuffix("/studies"))


@dataclass(frozen=True, slots=True)
class Peer:
    """An archive, and how to connect to it. `timeout` is the longest silence, in seconds."""

    address: ArchiveAddress
    timeout: float
    tls: ssl.SSLContext | None = None

    def declare(self) -> None:
        """Keep the archive reachable once egress is shut."""
        egress.allow_connection(self.address.host, self.address.port, self.timeout)

    def connect(self) -> socket.socket:
        address = self.address
        try:
            plain = egress.connect(address.host, address.port, self.timeout)
        except OSError as error:
            raise Unavailable(
                f"Cannot connect to {address.authority}: {error.strerror or 'timed out'}.",
                remedy="Check the host, the port, and any firewall on the way.",
            ) from None
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if not self.tls:
            return plain
        try:
            return self.tls.wrap_socket(plain, server_hostname=address.host)
        except ssl.SSLCertVerificationError as error:
            raise ArchiveError(
                f"The archive's certificate is not trusted: {error.verify_message.rstrip('.')}.",
                remedy="Give the authority that signed it by --tls-ca, and name the host as the "
                "certificate does.",
            ) from None
        except OSError:
            raise self.unanswered() from None

    def unanswered(self) -> Unavailable:
        """Return the error for a connection that ended before the archive had said anything."""
        if self.tls:
            remedy = (
                "Check that this port speaks TLS 1.2 or later. If it wants a client certificate, "
                "give one that it trusts by --tls-cert and --tls-key."
            )
        elif self.address.scheme == "dicom":
            remedy = "Check that this is its DICOM port. If it speaks TLS, add --tls."
        else:
            remedy = "Check that this is its web port. If it speaks TLS, write https://."
        return Unavailable(f"{self.address.authority} accepts, but gives no answer.", remedy=remedy)
