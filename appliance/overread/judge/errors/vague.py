"""Finds the claims that something is wrong which name no finding, as "Abnormal chest" does."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from overread.judge.clinical.scope import terms_in
from overread.judge.clinical.vocabulary import LEFT_AND_RIGHT, PLACES, TermSet, implied
from overread.judge.errors.findings import Finding
from overread.judge.errors.words import INCIDENTAL, SIGNS
from overread.judge.reports.remarks import is_housekeeping
from overread.judge.reports.report import Report
from overread.judge.reports.statements import Presence

_ORGAN = (
    r"(?:(?:left|right) )?(?:heart|cardiac (?:silhouette|shadow)|lungs?|lung fields?|mediastinum"
    r"|(?:hemi)?diaphragms?|trachea|ribs|spine|aorta)(?: borders?)?"
)
_IS_NOT_THERE = re.compile(
    rf"(?i)(?:^|\b(?:the|and|both) ){_ORGAN} (?:(?:is|are) (?:not (?:visible|seen|present|shown"
    r"|visuali[sz]ed|identified)|absent|missing|invisible)|can ?not be seen)\b"
    rf"|\bno (?:visible )?{_ORGAN}(?= (?:is |are )?(?:visible|seen|present)\b| in th| *\.?$)"
)
_EXCUSED = re.compile(
    r"(?i)\b(?:lateral|entire\w*|fully|completely|field of view|collimat\w+|cut off|technique"
    r"|\w*expos\w+|\w*penetrat\w+|position\w*|rotat\w+|habitus)\b"
)
_SAYS_ABNORMAL = re.compile(r"(?i)\b(?:abnormal\w*|patholog\w+|diseased?|anomal\w+|normal)\b")
_NOT_A_CLAIM = re.compile(r"(?i)\b(?:any|if|resolv\w+|above|described|chronic|senescent)\b")


class VagueClaim(NamedTuple):
    sentence: str
    terms: TermSet

    def is_explained_by(self, findings: Sequence[Finding]) -> bool:
        """Say whether a finding that is more than incidental could be what it means."""
        organs = self.terms & PLACES - {"chest", "lobe"}
        for finding in (each for each in findings if each.name not in INCIDENTAL):
            terms = implied(term for each in finding.mentions for term in each.terms)
            sides = [each & LEFT_AND_RIGHT for each in (self.terms, terms)]
            is_a_shadow = finding.family in {"opacity", *SIGNS["opacity"]} or not finding.name
            is_there = not organs or is_a_shadow or organs & terms
            if is_there and not (all(sides) and sides[0].isdisjoint(sides[1])):
                return True
        return False


def vague_claims(report: Report, findings: Sequence[Finding]) -> Iterator[VagueClaim]:
    """Yield each sentence with no finding that calls something abnormal, or an organ missing."""
    of_findings = {each for finding in findings for each in finding.sentences}
    abnormal = {
        each.sentence
        for each in report.statements
        if each.finding == "abnormality" and each.presence is Presence.PRESENT
    }
    for text in report.standing_sentences:
        if text in of_findings or is_housekeeping(text):
            continue
        is_abnormal = text in abnormal and _SAYS_ABNORMAL.search(text)
        is_missing = not report.is_of_the_head and _IS_NOT_THERE.search(text)
        if (is_abnormal and not _NOT_A_CLAIM.search(text)) or (
            is_missing and not _EXCUSED.search(text)
        ):
            yield VagueClaim(text, terms_in(text))
