"""Sends JSON over HTTP to one server, by `http.client`, which uses no proxies or redirects."""

import http.client
import json
import socket
import ssl
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from overread.sandbox import egress
from overread_models.server.address import Address

MAX_REPLY_BYTES = 16 * 2**20
_TRANSIENT_STATUSES = {408, 429, 500, 502, 503, 504}
_LONGEST_WAIT = 60.0


class Failure(Exception):
    """A request failed for good. The server's message is omitted, since it could quote a prompt."""

    def __init__(self, cause: str, status: int | None = None) -> None:
        super().__init__(cause)
        self.status = status


@dataclass(frozen=True, slots=True)
class ClientOptions:
    """Options for calling a server.

    `timeout` is in seconds. `backoff` is the first wait between tries, which then doubles.
    """

    api_key: str | None = field(default=None, repr=False)
    concurrency: int = 4
    timeout: float = 120.0
    retries: int = 3
    backoff: float = 1.0


class Transport:
    def __init__(self, address: Address, client_options: ClientOptions) -> None:
        self._address = address
        self._client_options = client_options
        self._tls = ssl.create_default_context() if address.scheme == "https" else None
        self._closed = threading.Event()
        self._open: set[socket.socket] = set()

    def post(self, path: str, document: Any) -> Any:
        body, tries = json.dumps(document).encode(), 0
        while True:
            wait = self._client_options.backoff * 2**tries
            try:
                status, retry_after, content = self._exchange(path, body)
            except (OSError, http.client.HTTPException) as error:
                failure = Failure(f"The server gave no answer ({type(error).__name__}).")
            else:
                if status == http.client.OK:
                    return _parsed(content)
                failure = Failure(f"The server answered with HTTP status {status}.", status)
                if status not in _TRANSIENT_STATUSES:
                    raise failure
                wait = max(wait, float(retry_after) if retry_after.isdecimal() else 0)
            tries += 1
            if tries > self._client_options.retries or self._closed.wait(min(wait, _LONGEST_WAIT)):
                raise failure

    def close(self) -> None:
        """Close, and abort the requests in flight, so that Ctrl-C need not wait for them."""
        self._closed.set()
        for connected in list(self._open):
            with suppress(OSError):
                connected.shutdown(socket.SHUT_RDWR)

    def _exchange(self, path: str, body: bytes) -> tuple[int, str, bytes]:
        address, key = self._address, self._client_options.api_key
        headers = {"Content-Type": "application/json", "Connection": "close"}
        if key:
            headers["Authorization"] = f"Bearer {key}"
        host = "localhost" if address.scheme == "unix" else address.host
        connection = http.client.HTTPConnection(host, address.port or None)
        connection.sock = connected = self._connect()
        self._open.add(connected)
        try:
            if self._closed.is_set():
                raise ConnectionAbortedError
            connection.request("POST", address.path + path, body, headers)
            with connection.getresponse() as response:
                content = response.read(MAX_REPLY_BYTES)
                return response.status, response.getheader("Retry-After", ""), content
        finally:
            self._open.discard(connected)
            connection.close()

    def _connect(self) -> socket.socket:
        address = self._address
        if address.scheme == "unix":
            with socket.socket(socket.AF_UNIX) as local:
                local.settimeout(self._client_options.timeout)
                local.connect(address.host)
                return local.dup()
        plain = egress.connect(address.host, address.port, self._client_options.timeout)
        return self._tls.wrap_socket(plain, server_hostname=address.host) if self._tls else plain


def _parsed(content: bytes) -> Any:
    try:
        return json.loads(content)
    except ValueError:
        raise Failure("The server's answer is not JSON, or is too long.") from None
