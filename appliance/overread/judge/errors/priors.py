"""Tells whether a sentence compares this study with an earlier one."""

import re

from overread.core.draft_errors import ErrorKind
from overread.judge.clinical.vocabulary import TermSet

ERROR_KINDS = (ErrorKind.INVENTED_COMPARISON, ErrorKind.OMITTED_COMPARISON)
"""The kinds of error that are about a comparison."""

_STUDY = r"(?:stud(?:y|ies)|exam\w*|films?|radiographs?|x-?rays?|imag\w+|ct|scans?)"
_PRIOR = rf"(?:prior|previous|earlier|last|comparison|preceding) (?:\w+ ){{0,2}}{_STUDY}"
_COMPARES = re.compile(
    r"(?i)\b(?:stabl[ey]|unchanged|new(?:ly)?|again|persist\w*|redemonstrat\w+|(?:in the )?interval"
    r"|improv(?:ed|ing|ement)|worse(?:n\w+)?|progress(?:ed|ion)|resol(?:ved|ving|ution)|no longer"
    r"|(?:no|not|without) (?:\w+ ){0,2}changed?(?! of)|(?:in|de)creas(?:ed|e|ing) in size"
    r"|ha(?:s|ve) (?:\w+ly )?(?:(?:in|de)creased|grown|been removed)|(?:in|de)creasing|enlarging"
    rf"|as before|previously|{_PRIOR}|(?:from|to|since|than|with|on) (?:the )?(?:prior|previous)"
    r"(?= *(?:$|[.,;]))|than (?:on )?(?:before|yesterday)"
    r"|(?:since|compared (?:to|with)) (?:\d|yesterday))\b"
)
_HINTS = re.compile(
    r"(?i)\b(?:residual|remain\w*|still|similar|continue[sd]|now|compar\w+|since|(?:in|de)creased"
    r"|larger|smaller|less|more|recurrent|develop\w+|removed|placed)\b"
)
_HAS_NONE = re.compile(
    r"(?i)\b(?:no|without|absence of|lack of|if|any) (?:\w+ ){0,2}(?:priors?|previous"
    r"|comparisons?)\b|\b(?:not |un)(?:available|provided)\b|\b(?:recommend\w*|would|helpful"
    r"|should|if available|to (?:ensure|document|confirm|assess)|follow.?up|none)\b"
)
_NO_CHANGE = re.compile(
    r"(?i)\b(?:(?:stable|unchanged) (?:\w+ ){0,3}(?:chest|exam\w*|study|appearance|findings)\b"
    r"(?! of (?!the chest))|(?:no|without) (?:\w+ ){0,2}change(?! (?:in|of) )"
    r"|(?:chest|exam\w*|study|findings) (?:is|are) (?:\w+ )?(?:stable|unchanged))"
)
_DIRECTIONS = {"new": "worse", "worse": "worse", "better": "better", "unchanged": "unchanged"}


def compares(sentence: str) -> bool:
    """Say whether a sentence could not have been written without a prior study."""
    return bool(_COMPARES.search(sentence)) and not _HAS_NONE.search(sentence)


def may_compare(sentence: str) -> bool:
    """Say whether a sentence can be read as a comparison, as "increased opacity" can."""
    return bool(_COMPARES.search(sentence) or _HINTS.search(sentence))


def finds_no_change(sentence: str) -> bool:
    """Say whether a sentence calls the whole study unchanged."""
    return bool(_NO_CHANGE.search(sentence))


def names_a_prior(comparison: str) -> bool:
    """Say whether the text under the heading "Comparison" names a study."""
    names = re.search(rf"(?i)\d|\b(?:prior|previous|yesterday|{_STUDY})\b", comparison)
    return bool(names) and not re.search(r"(?i)\b(?:no|not|none|unavailable|if)\b|\[", comparison)


def directions(terms: TermSet) -> frozenset[str]:
    """Return "worse", "better" or "unchanged", for each that the terms say. New is worse."""
    return frozenset(word for term, word in _DIRECTIONS.items() if term in terms)
