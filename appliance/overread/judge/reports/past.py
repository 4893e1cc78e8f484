"""Tells what a sentence says of this study from what it says of the past, or of the patient."""

import re

_PRIOR = r"(?:the |a |an )?(?:prior|previous|earlier|outside|comparison|last)\b"
_GOES_ON = (
    r"(?![^.]{0,300}\b(?:again|still|now|today|which|persist\w*|remain\w*|unchanged|current\w*"
    r"|(?:it|this|they|these|and|but) (?:is|are|has|have|measures?))\b)"
)
_NOT_THIS_STUDY = re.compile(
    rf"(?i)(?:(?:[oi]n )?{_PRIOR}[^.;]{{0,60}}?\b(?:showed|demonstrated|revealed|there w(?:as|ere)"
    rf"|had)\b|previously,? there w(?:as|ere)\b"
    rf"|(?:there |[^.;,]{{0,60}} )w(?:as|ere) (?![^.;]{{0,80}}\b(?:not|also|than)\b)[^.;,]{{0,80}}"
    rf"\b(?:[oi]n {_PRIOR}|previously\b)){_GOES_ON}[^;]*"
    r"|(?:an? )?\d{1,3}[ -]?(?:years?[ -]old|y/?o|[mf])\b[^.;:]{0,30}? (?:with|presents"
    r"|presenting)\b"
    r"(?![^;]*\b(?:shows?|showing|demonstrat\w+|reveal\w+|there (?:is|are)|seen|noted)\b)[^;:]*"
)
_LENGTH = r"[\d.]{1,6}(?: ?(?:[cm]m)? ?x ?[\d.]{1,6}){0,2} ?[cm]m\b"
_FORMER_SIZE = re.compile(
    rf"(?i)\b(?:previously|formerly|(?<=creased )from|(?<=size )from|compared (?:to|with))"
    rf" (?:measur\w+ )?(?:{_LENGTH}|(?<=ly )(?:small|moderate|large)\b)"
)
_PURPOSE = re.compile(
    r"(?i)\b(?:(?:done|obtained|performed|taken) )?(?:for (?:the )?(?:evaluation|assessment) of"
    r"|to (?:evaluate|assess|look|check) for|to (?:rule out|exclude)) [\w -]{1,60}?"
    r"(?= (?:shows?|demonstrates?|reveals?)\b)"
)
_BACKGROUND = re.compile(
    r"(?i)^(?:follow.?up|f/u|known|previous|prior|recent|(?:the )?patient (?:has|had|with|is))\b"
    r"(?!.{0,300}\b(?:again|still|persist\w*|remain\w*|unchanged|stable|shows?|is (?:seen"
    r"|noted))\b)"
    r"|\b(?:for (?:the )?(?:evaluation|assessment|follow.?up) of|treat(?:ment|ed) (?:for|of))\b"
)
_OF_A_REQUEST = re.compile(
    r"(?i)\?|\b(?:known|history|hx|h/o|follow.?up|f/u|evaluat\w+|eval|assess\w*|rule out|r/o"
    r"|exclude"
    r"|query|suspect\w*|concern(?!ing)\w*|ago|last (?:week|month|year|night)|years?.old|y/?o"
    r"|outside"
    r"|elsewhere|showed|demonstrated(?= an? )|revealed|diagnos\w+|treated|presents?(?= with)"
    r"|present(?:ed|ing)|admitted|complain\w*|please|check|clinically|on (?:exam\w*|auscultation)"
    r"|here is|here's|report)\b|^(?:prior|previous)\b"
)
_OF_THE_PATIENT = re.compile(r"(?i)\b(?:s/p|status post|post(?!eri|ero)\w*|patient|pt|recent\w*)\b")
_OF_ANOTHER_DAY = re.compile(
    r"(?i)\b(?:yesterday|[oi]n (?:the )?(?:\w+ )?(?:ct|mri|ultrasound|prior|previous)|(?:19"
    r"|20)\d\d)\b"
)
_OF_TODAY = re.compile(
    r"(?i)\b(?:there (?:is|are)|(?:is|are) (?:\w+ )?(?:seen|noted|present|new|unchanged|stable)"
    r"|measures"
    r"|ha(?:s|ve) (?:\w+ )?(?:increased|decreased|improved|worsened|resolved)|since|not (?:seen"
    r"|present))\b"
)


def reads_as_a_request(sentence: str, *, in_the_history: bool) -> bool:
    """Say whether a sentence in a report's preamble belongs there, whatever finding it names."""
    is_background = _OF_ANOTHER_DAY.search(sentence) or (
        in_the_history and _OF_THE_PATIENT.search(sentence)
    )
    return bool(
        _OF_A_REQUEST.search(sentence) or (is_background and not _OF_TODAY.search(sentence))
    )


def about_this_study(sentence: str) -> str:
    """Return a sentence without its purpose, former sizes or what a prior film showed."""
    earlier = _NOT_THIS_STUDY.match(sentence := _PURPOSE.sub("", sentence))
    return _FORMER_SIZE.sub("", sentence[earlier.end() :] if earlier else sentence)


def may_be_history(sentence: str) -> bool:
    """Say whether a sentence could be background, as "Follow-up of the pneumothorax" is."""
    return bool(_BACKGROUND.search(sentence))
