"""Sends JSON over HTTP to one server, by `http.client`, which uses no proxies or redirects."""

import http.client
import json
import re
import socket
import ssl
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from overread.sandbox import egress
from overread_models.server import complaints
from overread_models.server.address import Address

MAX_REPLY_BYTES = 16 * 2**20
MAX_DEPTH = 32
_TRANSIENT_STATUSES = {408, 429, 500, 502, 503, 504}
_LONGEST_WAIT = 60.0
_RAN_OUT_OF = {
    "memory": "It ran out of memory.",
    "context": "The request is past its context.",
}
_TOO_MANY_BYTES = "The request has more bytes than it takes: set `max_pixels` in a profile."
_WITHHELD = "Its words are withheld, as they could hold a patient's data: see its log."
_TAG = re.compile(r"<[^<>]*>")


class Failure(Exception):
    """A request failed for good. Its message holds no patient data.

    Attributes:
        ran_out_of: "memory" or "context", if the server says so.
    """

    def __init__(
        self, cause: str, status: int | None = None, ran_out_of: str | None = None
    ) -> None:
        super().__init__(cause)
        self.status, self.ran_out_of = status, ran_out_of


class _Response(NamedTuple):
    """`is_framed` if it stated its length or came in chunks, so that a loss would have shown."""

    status: int
    retry_after: str
    content: bytes
    is_framed: bool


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

    def post(self, path: str, document: Any, *, patient_text: str | None) -> Any:
        """Return the JSON that answers a document, or raise `Failure`.

        `patient_text` is the request's words, or None if nothing in it comes from a patient.
        """
        body, tries = json.dumps(document).encode(), 0
        while True:
            wait = self._client_options.backoff * 2**tries
            try:
                response = self._exchange(self._address.path + path, body)
                if response.status == http.client.OK:
                    return self._answer_in(response, patient_text)
            except http.client.IncompleteRead:
                failure = Failure("The connection was lost in the middle of the server's answer.")
            except (OSError, http.client.HTTPException) as error:
                failure = Failure(f"The server gave no answer ({type(error).__name__}).")
            else:
                failure = self._failure(response, patient_text)
                if response.status not in _TRANSIENT_STATUSES:
                    raise failure
                asked = response.retry_after
                wait = max(wait, float(asked) if asked.isdecimal() else 0)
            tries += 1
            if tries > self._client_options.retries or self._closed.wait(min(wait, _LONGEST_WAIT)):
                raise failure

    def look_up(self, path: str, document: Any = None) -> Any:
        """Return the JSON at a path beside the server's /v1, or None. It is tried once."""
        body = None if document is None else json.dumps(document).encode()
        with suppress(Failure, OSError, http.client.HTTPException):
            response = self._exchange(self._address.path.removesuffix("/v1") + path, body)
            if response.status == http.client.OK:
                return _parsed(response)
        return None

    def close(self) -> None:
        """Close, and abort the requests in flight, so that Ctrl-C need not wait for them."""
        self._closed.set()
        for connected in list(self._open):
            with suppress(OSError):
                connected.shutdown(socket.SHUT_RDWR)

    def _answer_in(self, response: _Response, patient_text: str | None) -> Any:
        match document := _parsed(response):
            case {"error": error} if error and not document.get("choices"):
                raise self._failure(response, patient_text)
        return document

    def _failure(self, response: _Response, patient_text: str | None) -> Failure:
        status = response.status
        try:
            message = complaints.words_of(_parsed(response))
        except (Failure, http.client.IncompleteRead):
            message = _text_of_page(response.content)
        if patient_text is None and 400 <= status < 500:
            said = complaints.quoted(message, self._client_options.api_key)
        else:
            said = complaints.masked(message, patient_text or "")
        ran_out_of = complaints.cause_in(message, patient_text or "")
        sentences = (
            "The server answered with an error."
            if status == http.client.OK
            else f"The server answered with HTTP status {status}.",
            _TOO_MANY_BYTES if status == 413 else _RAN_OUT_OF.get(ran_out_of or ""),
            f'It said: "{said}"' if said else message.strip() and _WITHHELD,
        )
        return Failure(" ".join(filter(None, sentences)), status, ran_out_of)

    def _exchange(self, path: str, body: bytes | None) -> _Response:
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
            # A server that refuses a large body may answer and hang up before it is all sent.
            with suppress(BrokenPipeError, ConnectionResetError):
                connection.request("GET" if body is None else "POST", path, body, headers)
            with connection.getresponse() as response:
                is_framed = response.chunked or response.length is not None
                try:
                    content = response.read(MAX_REPLY_BYTES + 1)
                except ValueError:  # a chunk of negative length
                    raise http.client.IncompleteRead(b"") from None
                if response.length and len(content) <= MAX_REPLY_BYTES:
                    raise http.client.IncompleteRead(b"")
                retry_after = response.getheader("Retry-After", "")
                return _Response(response.status, retry_after, content, is_framed)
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


def _parsed(response: _Response) -> Any:
    if len(response.content) > MAX_REPLY_BYTES:
        raise Failure(f"The server's answer is longer than {MAX_REPLY_BYTES // 2**20} MiB.")
    try:
        if not _is_too_deep(document := json.loads(response.content)):
            return document
    except RecursionError:
        pass
    except ValueError:
        if not response.is_framed and response.content.lstrip()[:1] in (b"", b"{"):
            raise http.client.IncompleteRead(b"") from None
        raise Failure("The server's answer is not JSON.") from None
    raise Failure(f"The server's answer is JSON that is nested more than {MAX_DEPTH} deep.")


def _is_too_deep(document: Any) -> bool:
    level = [document]
    for _ in range(MAX_DEPTH):
        inside = (each.values() if isinstance(each, dict) else each for each in _nests(level))
        level = [value for values in inside for value in values]
    return bool(_nests(level))


def _nests(values: list[Any]) -> list[Any]:
    return [value for value in values if isinstance(value, dict | list)]


def _text_of_page(content: bytes) -> str:
    """Return the words of an error that is plain text, or a proxy's page of HTML."""
    text = content[:MAX_REPLY_BYTES].decode(errors="replace")
    return _TAG.sub(" ", text.rpartition("</head>")[2]) if text.lstrip()[:1] == "<" else text
