"""This module queries an archive by QIDO-RS, and retrieves by WADO-RS (PS3.18).

It uses `http.client`, which knows no proxies or redirects, and builds every URL itself. The
archive's own Retrieve URLs are never read.
"""

import base64
import http.client
import json
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from pydicom import Dataset
from pydicom.tag import Tag

from overread.core.errors import OverreadError
from overread.ingest import limits
from overread.ingest.pacs.archive import (
    MOST_MATCHES,
    RETURN_KEYS,
    ArchiveError,
    Incomplete,
    Store,
    Study,
    Unavailable,
    cut_off,
)
from overread.ingest.pacs.multipart import read_parts
from overread.ingest.pacs.peer import Peer

_TAGS = {keyword: f"{Tag(keyword):08X}" for keyword in RETURN_KEYS}
_LONGEST_ANSWER = 32 * limits.MIB
_BUSY = {408, 429, 500, 502, 503, 504}
_UNCOMPRESSED = 'multipart/related; type="application/dicom"'
_AS_STORED = f"{_UNCOMPRESSED}; transfer-syntax=*"
_BASE_URL = "Give the archive's DICOMweb root: the URL to which /studies is added."


class WebArchive:
    def __init__(self, peer: Peer, credentials: Path | None = None) -> None:
        self._peer, self._credentials = peer, credentials

    def open(self) -> None:
        """Do nothing, since each request has a connection of its own."""

    rest = close = open

    def find(self, keys: Mapping[str, str]) -> list[Study]:
        fields = [("includefield", tag) for name, tag in _TAGS.items() if name not in keys]
        query = urlencode([*keys.items(), *fields], quote_via=quote)
        with self._get(f"/studies?{query}", "application/dicom+json") as response:
            if response.status not in (HTTPStatus.OK, HTTPStatus.NO_CONTENT):
                raise ArchiveError(
                    f"The archive answered a query with HTTP status {response.status}.",
                    remedy=_BASE_URL,
                )
            content = bytearray()
            for block in _blocks(response):
                content += block
                if len(content) > _LONGEST_ANSWER:
                    break
        try:
            return [_study(match) for match in json.loads(content or b"[]")[:MOST_MATCHES]]
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
            raise ArchiveError(
                "The archive's answer to a query is not DICOM JSON, or is too long.",
                remedy=_BASE_URL,
            ) from None

    def retrieve(self, study: Study, store: Store) -> None:
        for accept in (_AS_STORED, _UNCOMPRESSED):
            with self._get(f"/studies/{quote(study.uid, safe='')}", accept) as response:
                status, boundary = response.status, response.headers.get_boundary()
                if status in (HTTPStatus.OK, HTTPStatus.PARTIAL_CONTENT) and boundary:
                    for part in read_parts(_blocks(response), boundary.encode("latin-1")):
                        store(part)
                    if status == HTTPStatus.OK:
                        return
            if status not in (HTTPStatus.BAD_REQUEST, HTTPStatus.NOT_ACCEPTABLE):
                break
        raise Incomplete(
            f"The archive did not send a whole study, and answered with HTTP status {status}.",
            remedy="Run the same command later, in case the study was offline. If it lasts, ask "
            "whether WADO-RS is on.",
        )

    @contextmanager
    def _get(self, target: str, accept: str) -> Iterator[http.client.HTTPResponse]:
        address = self._peer.address
        headers = {"Accept": accept, "Connection": "close"}
        if self._credentials:  # read each time, so that a token can be renewed during a long pull
            headers["Authorization"] = authorization(self._credentials)
        with closing(http.client.HTTPConnection(address.host, address.port)) as connection:
            connection.default_port = 443 if self._peer.tls else 80
            connection.sock = self._peer.connect()
            try:
                connection.request("GET", address.path + target, headers=headers)
                response = connection.getresponse()
            except TimeoutError:
                raise cut_off() from None
            except (OSError, http.client.HTTPException):
                raise self._peer.unanswered() from None
            with response:
                self._check(response)
                yield response

    def _check(self, response: http.client.HTTPResponse) -> None:
        status = response.status
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            what = "refused the credentials" if self._credentials else "wants credentials"
            raise ArchiveError(
                f"The archive {what} (HTTP status {status}).",
                remedy="Put USER:PASSWORD, or a token that has not expired, in a file, and give "
                "it by --credentials. The account must be allowed to search and retrieve.",
            )
        if 300 <= status < 400:
            raise ArchiveError(
                f"The archive answered with a redirect (HTTP status {status}), and overread "
                "follows none.",
                remedy="Give the URL that answers for itself, perhaps with https://.",
            )
        if status in _BUSY:
            wait = response.getheader("Retry-After", "")
            raise Unavailable(
                f"The archive answered with HTTP status {status}.",
                remedy="Run the same command later, or with a lower --rate.",
                retry_after=float(wait) if wait.isdecimal() else 0,
            )


def authorization(credentials: Path) -> str:
    """Return the Authorization header for a file that holds `USER:PASSWORD`, or a token."""
    secret = credentials.read_text("utf-8-sig", "replace").strip("\r\n")
    is_header = secret.startswith(("Bearer ", "Basic "))
    if secret.isprintable() and ":" in secret and not is_header:
        return f"Basic {base64.b64encode(secret.encode()).decode()}"
    if secret.strip() and secret.isprintable() and secret.isascii():
        return secret.strip() if is_header else f"Bearer {secret.strip()}"
    raise OverreadError(
        f"{credentials} does not hold credentials.",
        remedy="Put one line in it: USER:PASSWORD, or a token.",
    )


def _blocks(response: http.client.HTTPResponse) -> Iterator[bytes]:
    try:
        while block := response.read1(limits.MIB):
            yield block
    except (OSError, http.client.HTTPException):
        raise cut_off() from None
    if response.length:
        raise cut_off()


def _study(match: Mapping[str, Any]) -> Study:
    dataset = Dataset()
    for keyword, tag in _TAGS.items():
        values = (match.get(tag) or {}).get("Value") or ()
        setattr(dataset, keyword, "\\".join(str(value) for value in values if value is not None))
    return Study.of(dataset)
