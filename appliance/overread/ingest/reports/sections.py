"""This module joins the sections that a format sends apart, and tells an addendum from a report."""

import re
from collections.abc import Iterable
from itertools import groupby

from overread.core.study_report import ReportStatus

FINDINGS, IMPRESSION, ADDENDUM = "FINDINGS", "IMPRESSION", "ADDENDUM"
NOT_THE_RADIOLOGISTS = "TECHNOLOGIST"

# HL7's suffixes, then DICOM's and LOINC's codes (PS3.16 CID 7001), then the usual words.
_SECTIONS = {
    ADDENDUM: r"adt|adn|add|121078|55107-7|.*\b(addend|amendment).*",
    NOT_THE_RADIOLOGISTS: r"tcm|(technologist|tech)\b.*",
    "COMPARISON": r"121066|121068|18834-2|55114-3|(comparison|prior|previous)\b.*",
    "HISTORY": r"121060|121109|121062|11329-0|18785-6|55115-0|55752-0|request"
    r"|.*\b(history|indications?|reason for|clinical (info|question|details)\w*)\b.*",
    IMPRESSION: r"imp|12107[2367]|19005-8|55110-1|55112-7|(.* )?(impression|conclusion|summary)s?",
    "RECOMMENDATION": r"rec|12107[45]|18783-1|11487-6|74466-4|(.* )?recommendations?",
    "TECHNIQUE": r"12106[45]|55111-9|technique|(current )?procedure descriptions?",
    FINDINGS: r"gdt|12107[01]|18782-3|59776-5|(.* )?findings?",
}
_OPENS_AS_ADDENDUM = re.compile(
    r"(?im)[\W\d]{0,40}(?:report )?"
    r"(?:(?:addendum|amendment)\b|(?:correction|erratum|supplementary report) *(?=:|$))"
)
_ITS_OWN_FINDINGS = re.compile(rf"{_OPENS_AS_ADDENDUM.pattern}[\W\d]{{0,40}}findings\b")
_HAS_A_BODY = re.compile(
    r"(?im)(?:^|(?<=\. ))\W{0,20}(?:findings *(?::|$)|(?:original|final) report\W*$"
    r"|original report:|end (?:of )?addendum)"
)
_BANNER = re.compile(
    r"(?im)^\W*(?:(?:report )?status: *(final|prelim)\w*"
    r"|(final|prelim|unverified|unsigned|draft)\w* (?:report|result)s?"
    r"(?:[^\w\n]+(?:not (?:yet )?|pending|awaiting|subject to)[^\n]{0,60})?)[^\w\n]*$"
)


def section_named(*names: str) -> str:
    """Return the heading for the first of these codes or titles that names a section, if any."""
    for name in filter(None, names):
        for heading, usual in _SECTIONS.items():
            if re.fullmatch(usual, name[:80].strip(" :").casefold()):
                return heading
    return ""


def assemble(pieces: Iterable[tuple[str, str]]) -> tuple[str, tuple[str, ...]]:
    """Return a report's text and its addenda, from each piece of text with its section."""
    body: list[str] = []
    addenda: list[str] = []
    for section, run in groupby(pieces, key=lambda piece: piece[0]):
        text = "\n".join(text for _, text in run).strip()
        if not text or section == NOT_THE_RADIOLOGISTS:
            continue
        if section == ADDENDUM:
            addenda.append(text)
        else:
            # Systems send a whole report, with headings of its own, as the findings.
            is_whole = section == FINDINGS and (not body or bool(_HAS_A_BODY.search(text)))
            has_heading = section_named(re.split(r"[:\n]", text, maxsplit=1)[0]) == section
            body.append(text if is_whole or has_heading or not section else f"{section}:\n{text}")
    text = "\n\n".join(body)
    if opens_as_addendum(text) and not has_a_body(text):
        return "", (text, *addenda)
    return text, tuple(addenda)


def opens_as_addendum(text: str) -> bool:
    return bool(_OPENS_AS_ADDENDUM.match(text))


def has_a_body(text: str) -> bool:
    """Return whether a text's headings show that it is a whole report."""
    addendums = _ITS_OWN_FINDINGS.match(text)
    return bool(_HAS_A_BODY.search(text, addendums.end() if addendums else 0))


def status_in_banner(text: str) -> ReportStatus | None:
    """Return the status that a line such as `*** FINAL REPORT ***` states."""
    if words := {(one or other).lower() for one, other in _BANNER.findall(text)}:
        return ReportStatus.FINAL if "final" in words else ReportStatus.PRELIMINARY
    return None
