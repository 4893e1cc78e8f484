"""This module splits a file into HL7 v2 messages, and a message into fields (HL7 2.5, chapter 2).

The usual parsers want one clean message, and quote a faulty field in their log.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO

from overread.ingest import limits
from overread.ingest.reports.payloads import decode, lines_of
from overread.ingest.reports.version import Skipped, SkipReason, guarded

HEADER = re.compile(rb"MSH([^\w\s])(?:(?!\1)[^\w\s]){2,5}\1")

# MLLP's framing, as bytes or as an interface engine's log spells it.
_MARK = re.compile(rb"(\x0b|<SB>|<VT>|\x1c|<EB>|<FS>|<C?R>|<LF>|(?=MSH\|\^~))")
_START, _END = (b"\x0b", b"<SB>", b"<VT>"), (b"\x1c", b"<EB>", b"<FS>")
_BATCH = re.compile(rb"(?:FHS|BHS|BTS|FTS)(?:[^\w\s]|$)")
_NAME = re.compile(rb"[A-Z][A-Z0-9]{2}")
_LOG_LINE = re.compile(
    rb"\W{0,3}(?:\d{4}[-/]\d\d[-/]\d\d[ T]\d\d:\d\d:\d\d|(?:INFO|DEBUG|WARN|ERROR|TRACE)\b)"
)
# Table 0211. A file in UTF-16 has become UTF-8 by the time that it is split.
_CHARACTER_SETS = {
    r"|ASCII|ISO ?IR6|8859/1|(UNICODE)? ?(UTF-?(8|16|32))?|ISO-8859-1": None,
    r"(?:ISO-)?8859[/-]([2-9]|15)": r"iso8859_\1",
    r"(?:WINDOWS-?|CP)(125[0-8])": r"cp\1",
    r"GB ?18030(-2000)?": "gb18030",
    r"BIG-?5": "big5",
    r"KS ?X ?1001": "euc_kr",
    r"ISO ?IR(14|87|159)": "iso2022_jp_ext",
}
_FORMATTING = {"br": "\n", "ce": "\n", "sp": "\n\n", "sk": " ", "in": " ", "ti": " "}


@dataclass(frozen=True, slots=True)
class Syntax:
    """A message's delimiters and character set."""

    field: str
    component: str
    repetition: str
    escape: str
    subcomponent: str
    encoding: str | None

    def unescaped(self, value: str) -> str:
        """Return a value with its escapes undone. A backslash that opens none stays."""
        if self.escape not in value:
            return value
        mark = re.escape(self.escape)
        known = r"[FSTREHN]|X(?:[0-9A-Fa-f]{2})+|[CMZ][0-9A-Fa-f]{4,6}|\.[a-zA-Z]{2} ?[+-]?\d{0,3}"
        return re.sub(rf"{mark}({known}){mark}", lambda found: self._meaning(found[1]), value)

    def _meaning(self, code: str) -> str:
        if code[0] == "X":
            return decode(bytes.fromhex(code[1:]), self.encoding)
        if code[0] == ".":
            return _FORMATTING.get(code[1:3].lower(), "")
        marks = (self.field, self.component, self.subcomponent, self.repetition, self.escape)
        return dict(zip("FSTRE", marks, strict=True)).get(code, "")


@dataclass(frozen=True, slots=True, repr=False)
class Segment:
    """A segment. Its fields and their components are numbered from 1, as in the standard."""

    fields: Sequence[str]
    syntax: Syntax

    @property
    def name(self) -> str:
        return self.fields[0]

    def raw(self, field: int) -> str:
        return self.fields[field] if field < len(self.fields) else ""

    def repeats(self, field: int, component: int = 1) -> list[str]:
        """Return one component of each repetition of a field."""
        syntax = self.syntax
        if not (raw := self.raw(field).partition("\n")[0]):
            return []
        parts = (each.split(syntax.component) for each in raw.split(syntax.repetition))
        values = (each[component - 1] if component <= len(each) else "" for each in parts)
        # Two quotation marks are HL7's null.
        return ["" if each == '""' else syntax.unescaped(each).strip() for each in values]

    def value(self, field: int, component: int = 1) -> str:
        return next(iter(self.repeats(field, component)), "")

    def text(self, field: int) -> str:
        """Return a field of text, in which each repetition is a line."""
        raw = self.raw(field)
        return (
            "" if raw == '""' else self.syntax.unescaped(raw.replace(self.syntax.repetition, "\n"))
        )


def messages_in(stream: BinaryIO, encoding: str | None) -> Iterator[list[Segment] | Skipped]:
    """Yield each message as its segments. Whatever lies between messages is passed over."""
    parse = partial(_parsed, encoding=encoding)
    for lines in _split(stream):
        yield from [lines] if isinstance(lines, Skipped) else guarded(map(parse, [lines]))


@dataclass(slots=True)
class _Message:
    """A message that is being collected."""

    lines: list[bytes]
    is_framed: bool
    fault: SkipReason | None = None
    size: int = 0

    def add(self, line: bytes) -> None:
        self.size += len(line)
        if self.size > limits.REPORT_BYTES:
            self.fault = SkipReason.TOO_LARGE
        elif not _LOG_LINE.match(line):
            self.lines.append(line)

    def ended(self, *, by_its_frame: bool) -> list[bytes] | Skipped:
        is_cut = self.is_framed and not by_its_frame
        fault = self.fault or (SkipReason.DAMAGED if is_cut else None)
        return Skipped(fault) if fault else self.lines


def _split(stream: BinaryIO) -> Iterator[list[bytes] | Skipped]:
    message: _Message | None = None
    is_framed = False
    for piece in _pieces(stream):
        if piece is None:
            message = message or _Message([], is_framed)
            message.fault = SkipReason.TOO_LARGE
        elif piece in _START:
            is_framed = True
        elif piece in _END or _BATCH.match(piece):
            if message:
                yield message.ended(by_its_frame=True)
            message, is_framed = None, False
        elif piece.startswith(b"MSH") and not piece[3:4].isalnum():
            if message:
                yield message.ended(by_its_frame=False)
            fault = None if HEADER.match(piece) else SkipReason.DAMAGED
            message, is_framed = _Message([piece], is_framed, fault), False
        elif message:
            message.add(piece)
            is_framed = False  # Word writes the same byte for a line break
        elif piece.startswith((b"PID|", b"OBR|", b"OBX|")):  # it has lost its header
            message, is_framed = _Message([], is_framed, SkipReason.DAMAGED), False
    if message:
        yield message.ended(by_its_frame=False)


def _pieces(stream: BinaryIO) -> Iterator[bytes | None]:
    """Yield the lines, with each framing mark apart, and a break before each header."""
    for line in lines_of(stream):
        if line is None:
            yield None
            continue
        line = line.rstrip(b"\r\n").removeprefix(b"\xef\xbb\xbf")
        is_plain = not any(mark in line for mark in (b"<", b"\x0b", b"\x1c", b"MSH"))
        for piece in (line,) if is_plain else _MARK.split(line):
            if piece in _START or (piece.strip() and piece not in (b"<R>", b"<CR>", b"<LF>")):
                yield piece.lstrip() if HEADER.match(piece.lstrip()) else piece


def _parsed(lines: Sequence[bytes], encoding: str | None) -> list[Segment]:
    separator = lines[0][3:4]
    header = lines[0].decode("latin_1").split(separator.decode("latin_1"))
    marks = header[1].ljust(4, "\0")
    stated = header[17].rpartition(marks[1])[2].strip().upper() if header[17:] else ""
    is_ascii = all(line.isascii() and b"\x1b" not in line for line in lines)
    encoding = encoding or _encoding(stated, is_needed=not is_ascii)
    syntax = Syntax(separator.decode("latin_1"), marks[0], marks[1], marks[2], marks[3], encoding)

    segments: list[list[bytes]] = []
    for line in lines:
        if line.startswith(b"ADD" + separator):  # it continues the segment before it
            segments[-1].append(line[4:])
        elif _NAME.match(line) and line[3:4] == separator:
            segments.append([line])
        else:  # a line break that the sender did not escape
            segments[-1].append(b"\n" + line)
    found = [decode(b"".join(each), encoding).split(syntax.field) for each in segments]
    found[0].insert(1, syntax.field)  # MSH-1 is the separator itself
    return [Segment(fields, syntax) for fields in found]


def _encoding(stated: str, *, is_needed: bool) -> str | None:
    for name, codec in _CHARACTER_SETS.items():
        if found := re.fullmatch(name, stated):
            return codec and found.expand(codec)
    if is_needed:
        raise Skipped(SkipReason.CHARACTER_SET)
    return None
