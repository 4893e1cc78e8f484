"""Tells what a sentence says of this study from what it says of the past, or of the patient."""

import re

from overread.judge.reports.words import names_a_finding

_PRIOR = r"(?:the |a |an )?(?:prior|previous|earlier|outside|comparison|last)\b"
_GOES_ON = (
    r"(?![^.]{0,300}\b(?:again|still|now|today|which|persist\w*|remain\w*|unchanged|current\w*"
    r"|(?<=, )stable|(?:it|this|that|they|these|and|but) (?:is|are|has|have|appears?|measures?)"
    r")\b)"
)
_NOT_THIS_STUDY = re.compile(
    rf"(?i)(?:(?:[oi]n )?{_PRIOR}[^.;]{{0,60}}?\b(?:showed|demonstrated|revealed|there w(?:as|ere)"
    rf"|had)\b|previously,? there w(?:as|ere)\b"
    rf"|(?:there |[^.;,]{{0,60}} )w(?:as|ere) (?![^.;]{{0,80}}\b(?:not|also|than)\b)[^.;,]{{0,80}}"
    rf"\b(?:[oi]n {_PRIOR}|previously\b)){_GOES_ON}[^;]*"
    r"|(?:an? )?\d{1,3}[ -]?(?:years?[ -]old|y/?o|[mf])\b[^.;:]{0,30}? (?:with|presents"
    r"|presenting)\b"
    r"(?![^;]*\b(?:shows?|showing|demonstrat\w+|reveal\w+|there (?:is|are)|seen|noted|on this)\b)"
    r"[^;:]*"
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
_ASKS = re.compile(
    r"(?i)\b(?:known|history|hx|h/o|follow.?up|f/u|evaluat\w+|eval|assess\w*|rule out|r/o"
    r"|exclude|query|suspect\w*|concern(?!ing)\w*|diagnos\w+|please|check|clinically"
    r"|here is|here's|report)\b"
)
_RECALLS = re.compile(
    r"(?i)\?|\b(?:ago|last (?:week|month|year|night)|years?.old|y/?o|outside(?! of\b| the\b)"
    r"|(?<=e[dn] )elsewhere|showed|demonstrated(?= an? )|revealed|diagnosed|treated"
    r"|presents?(?= with)|present(?:ed|ing)|admitted|complain\w*|on (?:exam\w*|auscultation))\b"
    r"|^(?:prior|previous)\b"
)
_SINCE = re.compile(r"(?i)\b(?:since|compared (?:to|with)|than|(?<=changed )from)\b[^,;]*")
_OF_THE_PATIENT = re.compile(r"(?i)\b(?:s/p|status post|post(?!eri|ero)\w*|patient|pt|recent\w*)\b")
_DESCRIBES = re.compile(
    r"(?i)(?:an? )?(?:no|new|tiny|trace|small|moderate|large) (?!.{0,200}\b(?:recent\w*|patient)\b)"
)
_OF_ANOTHER_DAY = re.compile(
    r"(?i)\b(?:yesterday|[oi]n (?:the )?(?:\w+ )?(?:ct|mri|ultrasound|prior|previous)|(?:19"
    r"|20)\d\d)\b"
)
_OF_TODAY = re.compile(
    r"(?i)\b(?:there (?:is|are)|(?:is|are) (?:\w+ )?(?:seen|noted|present|new|unchanged|stable)"
    r"|measures|(?:is|are) (?:\w+ )?(?:larger|smaller)|persists?|unchanged|no (?:\w+ ){0,2}change"
    r"|(?:increased|decreased|improved|worse\w*|new|stable)(?=.{0,80} (?:compared|than|from) )"
    r"|ha(?:s|ve) (?:\w+ )?(?:increased|decreased|improved|worsened|resolved)|since|not (?:seen"
    r"|present))\b"
)


def reads_as_a_request(sentence: str, *, in_the_history: bool) -> bool:
    """Say whether a sentence in a report's preamble belongs there, whatever finding it names."""
    today = _OF_TODAY.search(sentence)
    if today:  # "new since the film of two hours ago"
        sentence = _SINCE.sub("", sentence)
    is_background = _OF_ANOTHER_DAY.search(sentence) or (
        in_the_history and _OF_THE_PATIENT.search(sentence) and not _DESCRIBES.match(sentence)
    )
    if _RECALLS.search(sentence) or (is_background and not today):
        return True
    asks = _ASKS.search(sentence)
    if not asks or (today and asks[0].lower() == "known" and today.start() > asks.start()):
        return False
    # "Left effusion, please correlate" has reported its finding before it asks for anything.
    before = sentence[: asks.start()]
    is_reported = (today and today.start() < asks.start()) or (
        not in_the_history and re.search(r"(?i)[,;]|\b(?:with|limit\w+|preclud\w+)\b", before)
    )
    return not (is_reported and names_a_finding(before))


def speaks_of_today(sentence: str) -> bool:
    """Say whether words on the comparison are about this study, as "The mass is unchanged" is."""
    return bool(_OF_TODAY.search(sentence)) and not re.search(r"(?i)\b(?:which|where)\b", sentence)


def shows_a_finding(sentence: str) -> bool:
    """Say whether words on the technique go on to a finding, as "PA film showing edema" does."""
    shows = re.search(r"(?i)\b(?:shows?|showing|demonstrat(?:es?|ing)|reveal(?:s|ing)?) ", sentence)
    is_a_purpose = shows and sentence[: shows.start()].lower().endswith("to ")
    return bool(shows and not is_a_purpose and names_a_finding(sentence[shows.end() :]))


def about_this_study(sentence: str) -> str:
    """Return a sentence without its purpose, former sizes or what a prior film showed."""
    earlier = _NOT_THIS_STUDY.match(sentence := _PURPOSE.sub("", sentence))
    return _FORMER_SIZE.sub("", sentence[earlier.end() :] if earlier else sentence)


def may_be_history(sentence: str) -> bool:
    """Say whether a sentence could be background, as "Follow-up of the pneumothorax" is."""
    return bool(_BACKGROUND.search(sentence))
