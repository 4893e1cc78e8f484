"""Tells whether a text says anything of what the study shows."""

import re
from functools import lru_cache

from overread.judge.clinical.scope import terms_in
from overread.judge.errors import priors
from overread.judge.errors.mentions import unusual
from overread.judge.reports.remarks import is_housekeeping
from overread.judge.reports.report import Report, parse_report

_CALLS_IT_NORMAL = re.compile(
    r"(?i)^\W*(?:negative|nad)\W*$|\bnothing (?:acute|abnormal)\b|\bno (?:acute|active|significant"
    r"|abnormal) (?:\w+ ){0,2}(?:findings?|disease|process)\b|\bnormally (?:aerated|inflated)\b"
)
_ONLY_COMPARES = re.compile(
    r"(?i)\b(?:change[sd]?|interval|significant\w*|appreciable|essentially|overall|exam\w*"
    r"|stud(?:y|ies)|films?|radiographs?|findings|appearance|yesterday|earlier|comparison|today)\b"
)


def states_or_denies(report: Report) -> bool:
    """Say whether a text does more than name organs, or call them unchanged."""
    return bool(report.statements) or any(map(_CALLS_IT_NORMAL.search, report.standing_sentences))


@lru_cache(maxsize=2**15)  # a cohort's reports are listed several times for one run
def only_compares(text: str) -> bool:
    """Say whether a report is no more than "No change", which leaves open what the study shows."""
    if not re.search(r"(?i)change|stable", text) or states_or_denies(report := parse_report(text)):
        return False
    said = [each.text for each in report.sentences if not is_housekeeping(each.text)]
    has_more = any(unusual(terms_in(_ONLY_COMPARES.sub("", each))) for each in said)
    return any(map(priors.compares, said)) and not has_more
