"""Where a server is, and whether images may be sent there."""

import ipaddress
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from overread.core.errors import ModelError

_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True, slots=True)
class Address:
    """A server's address. For a Unix socket, `host` is the socket's path."""

    scheme: str
    host: str
    port: int
    path: str

    @property
    def origin(self) -> str:
        if self.scheme == "unix":
            return f"unix://{self.host}"
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}"

    @property
    def is_local(self) -> bool:
        return self.scheme == "unix" or self.host == "localhost" or _is_loopback(self.host)


def is_url(text: str) -> bool:
    return "://" in text or text.startswith("unix:")


def parse(url: str) -> Address:
    try:
        parts = urlsplit(url)
        if parts.scheme == "unix" and not parts.netloc and parts.path:
            return Address("unix", unquote(parts.path), 0, "/v1")
        plain = parts.username is None and not parts.query and url.isascii() and " " not in url
        if parts.scheme in _PORTS and parts.hostname and plain:
            path = parts.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
            return Address(parts.scheme, parts.hostname, parts.port or _PORTS[parts.scheme], path)
    except ValueError:
        pass
    raise ModelError(
        "That is not a server's base URL.",  # it is not quoted, since it may hold a password
        remedy="Give http://127.0.0.1:8000/v1 or unix:///path/to/socket, "
        "and any key by --api-key-file.",
    )


def require_permitted(url: str, allowed: Collection[str]) -> Address:
    """Return a URL's address, or raise unless it is on this machine or on the allow-list.

    Only the URL's text is used, so a name that is not allowed is never even looked up.
    """
    address = parse(url)
    if not address.is_local and address.origin not in (parse(entry).origin for entry in allowed):
        raise ModelError(
            f"{address.origin} is not on this machine, and not on the site's allow-list.",
            remedy="If patients' images may go there, put this in settings.toml in the site "
            f'folder: allowed_servers = ["{address.origin}"]',
        )
    return address


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
