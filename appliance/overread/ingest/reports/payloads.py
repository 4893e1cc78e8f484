"""This module turns bytes, RTF and HTML into plain text."""

import codecs
import re
import unicodedata
from collections.abc import Iterator
from functools import partial
from html.parser import HTMLParser
from typing import BinaryIO

from striprtf.striprtf import rtf_to_text

from overread.ingest import limits
from overread.ingest.reports.version import Skipped, SkipReason

_CHUNK = 1 << 16
_WIDE = {
    codecs.BOM_UTF32_LE: "utf_32",
    codecs.BOM_UTF32_BE: "utf_32",
    codecs.BOM_UTF16_LE: "utf_16",
    codecs.BOM_UTF16_BE: "utf_16",
}
_BINARY = re.compile(rb"\s*%PDF-|\x89PNG|\xff\xd8\xff|PK\x03\x04|\xd0\xcf\x11\xe0|II\*\0|MM\0\*")
_HTML = re.compile(r"(?i)<(?:!doctype html|html|body|div|p|br|table|h[1-6]|span|pre)\b[^<>]*>")
_BLOCKS = {*"p div br tr li h1 h2 h3 h4 h5 h6 ul ol dt dd table section pre hr".split(" ")}  # noqa: SIM905
_UNSEEN = {"script", "style", "title", "del", "s", "strike"}
_BREAK = re.compile(r"\r\n|[\r\v\f\x1c\x85\u2028\u2029]")
_CONTROL = re.compile(r"[\0-\x08\x0e-\x1f\x7f\ufeff\ud800-\udfff]")


def wide_encoding(start: bytes) -> str | None:
    """Return UTF-16 or UTF-32 if the text opens with the byte order mark of one."""
    return next((name for mark, name in _WIDE.items() if start.startswith(mark)), None)


def chunks_of(stream: BinaryIO) -> Iterator[bytes]:
    """Yield a file from its start, without a byte order mark. UTF-16 and UTF-32 become UTF-8."""
    stream.seek(0)
    start = stream.read(4)
    stream.seek(len(codecs.BOM_UTF8) if start.startswith(codecs.BOM_UTF8) else 0)
    chunks = iter(partial(stream.read, _CHUNK), b"")
    if wide := wide_encoding(start):
        yield from (text.encode() for text in codecs.iterdecode(chunks, wide, "replace"))
    else:
        yield from chunks


def lines_of(stream: BinaryIO) -> Iterator[bytes | None]:
    """Yield a file's lines with their ends, or None for one that is past the size limit."""
    pieces: list[bytes] = []
    size = 0
    for chunk in chunks_of(stream):
        for piece in chunk.splitlines(keepends=True):
            size += len(piece)
            if size <= limits.REPORT_BYTES:
                pieces.append(piece)
            if piece.endswith((b"\r", b"\n")):
                yield b"".join(pieces) if size <= limits.REPORT_BYTES else None
                pieces, size = [], 0
    if size:
        yield b"".join(pieces) if size <= limits.REPORT_BYTES else None


def decode(content: bytes, encoding: str | None = None) -> str:
    """Decode text as UTF-8 if it is that, and else in its stated encoding or Windows-1252.

    Other encodings are almost never valid UTF-8, whereas converted files keep an outdated label.
    """
    if wide := wide_encoding(content):
        return content.decode(wide, "replace")
    try:
        is_shifted = encoding and encoding.startswith("iso2022")
        return content.decode(encoding if encoding and is_shifted else "utf_8")
    except UnicodeDecodeError:
        return content.decode(encoding or "cp1252", "replace")


def text_in(content: bytes, encoding: str | None = None) -> str:
    """Return the plain text of a document, or raise `Skipped` if it is not text, RTF or HTML."""
    if _BINARY.match(content) or (b"\0" in content.rstrip(b"\0") and not wide_encoding(content)):
        raise Skipped(SkipReason.ATTACHMENT)
    return plain(decode(content, encoding))


def plain(text: str) -> str:
    """Return text without RTF, HTML or control characters, and with one kind of line end."""
    if text.lstrip("\ufeff \r\n").startswith("{\\rtf"):
        text = rtf_to_text(text, errors="replace")  # type: ignore[no-untyped-call]
    elif _HTML.search(text):
        text = _Page().text_of(text)
    text = unicodedata.normalize("NFC", _CONTROL.sub("", _BREAK.sub("\n", text)))
    return re.sub(r"\n{3,}", "\n\n", "\n".join(map(str.rstrip, text.split("\n")))).strip()


class _Page(HTMLParser):
    """A parser that keeps what a browser would show, less any words that are struck out."""

    def __init__(self) -> None:
        super().__init__()
        self._parts: list[str] = []
        self._hidden_by = ""

    def text_of(self, page: str) -> str:
        self.feed(page)
        self.close()
        return re.sub(r"(?m)^[ \t]+", "", "".join(self._parts).replace("\xa0", " "))

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag in _UNSEEN and not self._hidden_by:
            self._hidden_by = tag
        self._break(tag)
        if tag in ("td", "th"):
            self._parts.append("\t")

    def handle_startendtag(self, tag: str, attrs: object) -> None:
        self._break(tag)

    def handle_endtag(self, tag: str) -> None:
        if tag == self._hidden_by:
            self._hidden_by = ""
        self._break(tag)

    def handle_data(self, data: str) -> None:
        if not self._hidden_by:
            self._parts.append(data)

    def _break(self, tag: str) -> None:
        if tag in _BLOCKS and self._parts[-1:] != ["\n"]:
            self._parts.append("\n")
