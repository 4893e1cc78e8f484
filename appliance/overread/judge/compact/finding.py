"""Says whether a report has a finding."""

import re

from overread.battery.answers.cleaning import report_text
from overread.judge.clinical.claims import status_of
from overread.judge.clinical.scope import Assertion, terms_in
from overread.judge.clinical.site_vocabulary import NO_VOCABULARY, SiteVocabulary
from overread.judge.clinical.vocabulary import TermSet, implied
from overread.judge.compact.generalities import without_definitions
from overread.judge.reports.report import Report, parse_report
from overread.judge.reports.statements import Presence, in_the_head
from overread.judge.reports.words import TERMS

NOT_MENTIONED = "not_mentioned"
_WORDS = {
    Assertion.PRESENT: Presence.PRESENT,
    Assertion.POSSIBLE: Presence.UNCERTAIN,
    Assertion.UNKNOWN: Presence.UNCERTAIN,
    Assertion.ABSENT: Presence.ABSENT,
}
_NO_FINDING = re.compile(
    r"(?i)\s*(?:no (?:findings?|abnormality)|normal(?: (?:chest|study|exam\w*))?|unremarkable)\s*"
)
_DENIALS_FOR_NORMAL = 3
"""A report that calls nothing normal has no finding only if it denies this many."""


def as_read(draft: str) -> str:
    """Return the part of a draft that the compact judge looks for findings in."""
    return without_definitions(report_text(draft))


def finding_in(text: str, name: str, vocabulary: SiteVocabulary = NO_VOCABULARY) -> str:
    """Return "present", "absent", "uncertain" or "not_mentioned", for a finding by any name."""
    name = name.replace("_", " ")
    if _NO_FINDING.fullmatch(name):
        return _no_finding(parse_report(text, vocabulary))
    claim = terms_in(vocabulary.marked(name))
    report = parse_report(text, vocabulary, head=bool(implied(claim) & TERMS["head"]))
    said = [each.as_statement for each in report.statements]
    found = {status_of(each, said) for each in _alternatives(claim, report)}
    return next((word.value for status, word in _WORDS.items() if status in found), NOT_MENTIONED)


def _alternatives(claim: TermSet, report: Report) -> list[TermSet]:
    if report.is_of_the_head and claim and "fracture" not in claim:
        return [in_the_head(claim)]
    both = {"heart", "mediastinum"}  # an enlarged cardiomediastinum is either
    return [claim - {one} for one in both] if both <= claim else [claim] if claim else []


def _no_finding(report: Report) -> str:
    """Say whether a report finds nothing at all, be it old, trivial or a device."""
    presences = {each.presence for each in report.statements}
    if Presence.PRESENT in presences:
        return Presence.ABSENT.value
    if Presence.UNCERTAIN in presences:
        return Presence.UNCERTAIN.value
    denied = {each.finding for each in report.statements}
    is_cleared = "abnormality" in denied or len(denied) >= _DENIALS_FOR_NORMAL
    return Presence.PRESENT.value if is_cleared else NOT_MENTIONED
