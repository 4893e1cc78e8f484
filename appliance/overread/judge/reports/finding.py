"""Says whether a report has a finding."""

import re

from overread.judge.clinical.claims import status_of
from overread.judge.clinical.scope import Assertion, terms_in
from overread.judge.clinical.site_vocabulary import NO_VOCABULARY, SiteVocabulary
from overread.judge.clinical.vocabulary import KNOWN, SITE_TERM, TermSet, implied
from overread.judge.reports.report import Report, parse_report
from overread.judge.reports.statements import Presence, in_the_head
from overread.judge.reports.words import TERMS

NOT_MENTIONED = "not_mentioned"
_WORDS: dict[Assertion | None, Presence] = {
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


def finding_in(text: str, name: str, vocabulary: SiteVocabulary = NO_VOCABULARY) -> str:
    """Return "present", "absent", "uncertain" or "not_mentioned", for a finding by any name."""
    name = name.replace("_", " ")
    if _NO_FINDING.fullmatch(name):
        return _no_finding(parse_report(text, vocabulary))
    return _reading(text, name, vocabulary)[0]


def sentences_behind(text: str, name: str, vocabulary: SiteVocabulary = NO_VOCABULARY) -> list[str]:
    """Return the sentences that give `finding_in` its answer, as the report stage words them."""
    name = name.replace("_", " ")
    if _NO_FINDING.fullmatch(name):
        stated = parse_report(text, vocabulary).statements
        deciding = [each for each in stated if each.presence is not Presence.ABSENT] or list(stated)
    else:
        word, report, claims = _reading(text, name, vocabulary)
        deciding = [
            each
            for each in report.statements
            if any(_WORDS.get(status_of(claim, [each.as_statement])) == word for claim in claims)
        ]
        # "No pneumothorax" decides, and "the lungs are clear" only where nothing names it.
        deciding = [each for each in deciding if each.finding != "abnormality"] or deciding
    return list(dict.fromkeys(each.sentence for each in deciding))


def knows(name: str, vocabulary: SiteVocabulary = NO_VOCABULARY) -> bool:
    """Say whether the judge knows a finding, and so would see it under its other names too."""
    name = name.replace("_", " ")
    claim = terms_in(vocabulary.marked(name))
    is_known = all(each in KNOWN or each.startswith(SITE_TERM) for each in claim)
    is_seen = finding_in(f"FINDINGS: There is {name}.", name, vocabulary) == Presence.PRESENT
    return bool(_NO_FINDING.fullmatch(name)) or (is_known and is_seen)


def _reading(text: str, name: str, vocabulary: SiteVocabulary) -> tuple[str, Report, list[TermSet]]:
    claim = terms_in(vocabulary.marked(name))
    report = parse_report(text, vocabulary, head=bool(implied(claim) & TERMS["head"]))
    said, claims = [each.as_statement for each in report.statements], _alternatives(claim, report)
    found = {status_of(each, said) for each in claims}
    words = (word.value for status, word in _WORDS.items() if status in found)
    return next(words, NOT_MENTIONED), report, claims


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
