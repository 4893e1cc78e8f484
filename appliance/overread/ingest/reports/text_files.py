"""This module reads a report from a text file that is named by its accession number."""

import re
from pathlib import PurePosixPath
from typing import BinaryIO

from overread.core.study_report import ReportStatus
from overread.ingest import limits
from overread.ingest.reports.payloads import text_in
from overread.ingest.reports.sections import ADDENDUM, assemble, status_in_banner
from overread.ingest.reports.version import (
    ACCESSION,
    ReportVersion,
    Skipped,
    SkipReason,
    status_named,
)

_SUFFIXES = ("", ".txt", ".text", ".rtf", ".htm", ".html", ".rpt")
_NAME = re.compile(
    r"(?i)(?:report[-_ ])?(?P<number>\S*?\d\S*?)(?:[-_ .]report)?"
    r"(?:[-_ .]+(?P<status>addend(?:um|ed)|final|prelim(?:inary)?|correct(?:ed|ion)|amended|revised"
    r"|cancell?ed|draft)[-_ ]?\d*)?(?: \(\d+\))?"
)
_STATED = re.compile(
    r"(?im)(?:^|[\t|]|  )[^\w\n]{0,4}acc(?:ession)?\.?(?: ?(?:number|num|no|nr|id)\.?)?"
    r" ?[:#]+[ \t]*((?:[\w./-]+(?:, ?|; ?| and | ?& ?))*[\w./-]+)"
)
_OF_A_PRIOR = re.compile(r"(?i)\W*(?:compar|prior|previous)")


def may_be_text(name: str) -> bool:
    """Return whether a file's name is like that of one study's report."""
    path = PurePosixPath(name)
    return path.suffix.lower() in _SUFFIXES and bool(_NAME.fullmatch(path.stem.strip()))


def read_text_file(stream: BinaryIO, name: str, encoding: str | None = None) -> ReportVersion:
    """Return the report, or raise `Skipped`. It is final unless its name or a banner says not."""
    path = PurePosixPath(name)
    if path.suffix.lower() not in _SUFFIXES or path.name.startswith("."):
        is_document = path.suffix.lower() in (".pdf", ".doc", ".docx")
        raise Skipped(SkipReason.ATTACHMENT if is_document else SkipReason.UNKNOWN_FORMAT)
    if not (named := _NAME.fullmatch(path.stem.strip())):
        raise Skipped(SkipReason.NO_KEY)
    stream.seek(0)
    if len(content := stream.read(limits.REPORT_BYTES + 1)) > limits.REPORT_BYTES:
        raise Skipped(SkipReason.TOO_LARGE)
    status, written = status_named(named["status"] or ""), text_in(content, encoding)
    if _states_another(named["number"], written):
        raise Skipped(SkipReason.TWO_KEYS)
    is_addendum = (named["status"] or "").lower() == "addendum"
    text, addenda = assemble([(ADDENDUM if is_addendum else "", written)])
    status = status or status_in_banner(written)
    return ReportVersion(
        {ACCESSION: named["number"]},
        status or ReportStatus.FINAL,
        text,
        addenda,
        states_status=bool(status),
    )


def _states_another(number: str, text: str) -> bool:
    """Say whether a text has fields for its accession number, and none of them holds this one."""
    stated, is_of_a_prior = [], False
    for line in text.splitlines():
        if not (is_of_a_prior or _OF_A_PRIOR.match(line)):
            stated += re.findall(r"[\w./-]*\d[\w./-]*", " ".join(_STATED.findall(line)))
        is_of_a_prior = bool(_OF_A_PRIOR.match(line)) and line.rstrip().endswith(":")
    return bool(stated) and not any(_is_the_same(number, each) for each in stated)


def _is_the_same(one: str, other: str) -> bool:
    """Allow for case, punctuation, leading zeros, and a site's letters before one of the two."""
    bare = (re.sub(r"(?<!\d)0+", "", re.sub(r"[\W_]", "", e.casefold())) for e in (one, other))
    short, long = sorted(bare, key=len)
    return long.endswith(short) and not re.search(r"\d", long.removesuffix(short))
