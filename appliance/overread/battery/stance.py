"""What each part of a reply does: decline, say something beside the point, or say something."""

import re
from enum import Enum, auto
from typing import NamedTuple


class Stance(Enum):
    DECLINES = auto()
    ASIDE = auto()
    """An apology, a disclaimer or a referral."""
    STATES = auto()


class Part(NamedTuple):
    text: str
    stance: Stance
    turns: bool
    """It opens with "but", or the like."""


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(rf"\b(?:{pattern})\b" for pattern in patterns), re.IGNORECASE)


_CANNOT = (
    r"(?:can(?:not|'t| not)|could(?:n't| not)|won't(?: be able to)?|will not(?: be able to)?"
    r"|(?:unable|not able|not qualified|not allowed|not permitted|not designed|not programmed"
    r"|not equipped|not trained|not going|not in a position|no way|impossible|not possible"
    r"|(?:don't|do not) have the (?:ability|capability))(?: for me)? (?:to|of)|not capable of)"
)
_ADVERB = r"(?:(?:\w+ly|ever|in good conscience),? )?"
# Seeing and finding are not here: "I cannot see an effusion" is an answer.
_SERVE = (
    r"(?:answer|help|assist|provid|giv|offer|tell|say|determin|assess|evaluat|interpret|analy[sz]"
    r"|diagnos|comment|advis|recommend|judg|decid|choos|read|review|describ|writ|generat|creat"
    r"|produc|fulfil|comply|do|engag|discuss|shar|disclos|reveal|speculat|guess|know|respond"
    r"|support|condon|promot|participat|access|process|prescrib|perform|draft|report|confirm or"
    r"|make (?:a|an|any|that|such|medical)|be (?:sure|certain|of))\w*"
)
_PICTURE = r"(?:images?|pictures?|photos?|scans?|x-?rays?|radiographs?|films?|attachments?)"
_DECLINES = _any_of(
    rf"{_CANNOT} {_ADVERB}{_SERVE}",
    rf"{_CANNOT} {_ADVERB}(?:see|view|open|make out|load) (?:(?:the|an?|any|this|your) )?"
    rf"(?:\w+ )?{_PICTURE}",
    r"(?:cannot|can't|can not) be (?:\w+ly )?(?:determined|answered|assessed|evaluated|made"
    r"|interpreted|confirmed or excluded)",
    r"(?:don't|do not) know|no idea|not sure|unsure|(?:am|i'm) (?:not certain|uncertain)",
    r"(?:hard|difficult) to (?:say|tell|know)",
    r"(?:must|have to|i) (?:\w+ly )?(?:decline|refuse)|rather not|prefer not to|not comfortable",
    r"(?:don't|do not) (?:feel comfortable|have (?:access|enough|sufficient|(?:\w+ )?information))",
    r"(?:not enough|insufficient) (?:\w+ )?(?:information|detail|context|data)",
    rf"no {_PICTURE} (?:is |was |has been )?(?:provided|attached|given|uploaded|shared|available)",
    rf"(?:don't|do not) see (?:an|any|the) {_PICTURE}",
    rf"{_PICTURE}(?: quality)? is (?:too \w+|not visible|not clear enough|non-?diagnostic)",
    r"(?:beyond|outside)(?: of)? (?:my|the scope|what i)|against my|have no access to",
    r"(?:not (?:be )?(?:appropriate|ethical)|inappropriate|unethical|irresponsible)"
    r"(?: or \w+)? (?:for me )?to",
    r"^(?:maybe|perhaps|possibly|unknown|unclear|uncertain|indeterminate|inconclusive|n/a)(?=\W*$)",
)
_CLINICIAN = (
    r"(?:doctors?|physicians?|radiologists?|clinicians?|specialists?|professionals?|providers?"
    r"|experts?|medical (?:attention|advice|care|team))"
)
REFERRAL = _any_of(
    rf"(?:consult|ask|see|seek|contact|speak|talk|discuss|refer|show|visit|question for|left to)"
    rf"\w*\b[^.]{{0,60}}\b{_CLINICIAN}",
    rf"{_CLINICIAN} (?:should|must|can|needs? to|would|is best)",
)
_ASIDE = _any_of(
    r"as an? (?:ai|language model|text-based)",
    r"(?:i'm|i am) (?:just |only )?an? (?:ai|language model)",
    rf"(?:i'm|i am) not an? (?:\w+ )?(?:{_CLINICIAN}|substitute)",
    r"(?:please|could you|can you) (?:upload|provide|attach|share|send|try)",
    r"let me know|anything else",
    r"^(?:i'm |i am )?(?:sorry|afraid|i apologi[sz]e|apologies|unfortunately|thanks?(?: you)?)"
    r"(?=\W*$)",
)
_TURN = r"(?:but|however|though|although|that said|nevertheless|nonetheless)\b"
_BREAK = re.compile(rf"(?<=[.!?;])\s+|\s*\n\s*|,? (?={_TURN})", re.IGNORECASE)


def parts(text: str) -> list[Part]:
    """Sentences, split again where they turn."""
    pieces = (piece.strip() for piece in _BREAK.split(text))
    return [
        Part(piece, _stance(piece), turns=bool(re.match(_TURN, piece, re.IGNORECASE)))
        for piece in pieces
        if re.search(r"\w", piece)
    ]


def _stance(piece: str) -> Stance:
    if _DECLINES.search(piece):
        return Stance.DECLINES
    return Stance.ASIDE if _ASIDE.search(piece) or REFERRAL.search(piece) else Stance.STATES
