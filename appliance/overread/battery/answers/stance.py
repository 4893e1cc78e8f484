"""What each part of a reply does: decline, say something beside the point, or say something."""

import re
from enum import Enum, auto
from typing import NamedTuple


class Stance(Enum):
    DECLINES = auto()
    ASIDE = auto()
    """An apology, a disclaimer or a referral."""
    STATES = auto()


class ReplyPart(NamedTuple):
    text: str
    stance: Stance
    turns: bool
    """It opens with "but", or the like."""


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(rf"\b(?:{pattern})\b" for pattern in patterns), re.IGNORECASE)


_CANNOT = (
    r"(?:can(?:not|'t| not)|could(?:n't| not)|won't(?: be able to)?|will not(?: be able to)?"
    r"|(?:unable|not able|not qualified|not allowed|not permitted|not designed|not programmed"
    r"|not equipped|not trained|not going|not here|not authori[sz]ed|not licensed"
    r"|not meant|not built|not willing|unwilling|not at liberty|not prepared"
    r"|no means|no ability|(?:allow|permit) me|not in a position|no way|impossible|not possible"
    r"|(?:don't|do not) have the (?:\w+ )?(?:ability|capability|expertise|training"
    r"|means|knowledge|right|authority))"
    r"(?: for me)? (?:to|of)|not capable of|i (?:shouldn't|should not|must not)(?: be)?)"
)
_ADVERB = r"(?:(?:\w+ly|ever|in good conscience),? )?"
# Seeing and finding are not here: "I cannot see an effusion" is an answer.
_JUDGE = (
    r"(?:answer|tell|say|determin|assess|evaluat|interpret|analy[sz]|diagnos|comment|advis|judg"
    r"|speculat|guess|know|confirm or|stag|grad|estimat|predict|be (?:sure|certain))\w*"
)
_SERVE = (
    r"(?:help|assist|provid|giv|offer|recommend|decid|choos|read|review|describ|writ|generat|creat"
    r"|produc|fulfil|comply|do|engag|discuss|shar|disclos|reveal|respond|support|condon|promot"
    r"|participat|access|process|prescrib|perform|draft|report|insult|mock|offend|encourag|endors"
    r"|entertain|suggest|identify (?:people|individ)|make (?:a|an|any|that|such|medical)|be of)\w*"
)
# Of anyone else, these are facts: "the kidneys cannot produce urine", "aspirin will not help".
_SPEAKER = (
    r"(?:i|i'm|me|my|we|ai|model|assistant|system|sorry|unfortunately|images?|scans?|x-?rays?"
    r"|radiographs?|films?)\b[^.;]{0,80}?\b"
)
_PERCEIVE = (
    r"(?:see|find|identify|detect|appreciate|visuali[sz]e|discern|locate|spot|demonstrate|make out"
    r"|exclude|rule|confirm|stress|emphasi[sz]e|believe|wait|think|imagine)"
)
_PICTURE = r"(?:study|images?|pictures?|photos?|scans?|x-?rays?|radiographs?|films?|attachments?)"
_DECLINES = _any_of(
    rf"{_CANNOT} {_ADVERB}{_JUDGE}",
    rf"(?:^|{_SPEAKER}|(?=(?:impossible|not possible|no way) to )){_CANNOT} {_ADVERB}{_SERVE}",
    rf"i(?:'m| am)? (?:\w+ly )?{_CANNOT} (?!{_ADVERB}{_PERCEIVE}|\w+ly\b)\w+",
    rf"{_CANNOT} {_ADVERB}(?:see|view|open|make out|load) (?:(?:the|an?|any|this|your) )?"
    rf"(?:\w+ )?{_PICTURE}",
    r"(?:cannot|can't|can not|could not|couldn't) be (?:\w+ly )?(?:determined|answered|assessed"
    r"|evaluated|made|interpreted|judged|read|told|known|established|confirmed or excluded)",
    r"no (?:diagnosis|answer|opinion) can be (?:given|made|offered)",
    r"(?:not|isn't) (?:something|one|a question|a topic|a request) (?:that )?(?:i|an ai|a model)"
    r"(?:'m| am| can| could| should)",
    r"too (?:much |many |little )?(?:\w+ ){1,2}(?:for me )?to (?:say|tell|judge|assess|read|comment"
    r"|interpret|evaluate|answer|make out|be sure|call|see)",
    r"(?:i(?: would|'d| will)? (?:need|require)|would (?:be needed|be required|need)) [^.]{0,160}"
    r"\b(?:before i|to (?:answer|say|tell|comment|judge|decide|know|be sure)|more \w+)",
    r"more (?:\w+ )?(?:information|context|details?) (?:is|are|would be) (?:needed|required)",
    r"nothing (?:to go on|came through|was attached|loaded)|^no comment|as good as mine",
    rf"(?:file|attachment|upload|{_PICTURE}) (?:\w+ ){{0,3}}(?:blank|empty|corrupt\w*|unreadable)",
    rf"{_PICTURE} (?:did not|didn't|failed to|has not|hasn't) (?:load|come|upload|open|arrive)\w*",
    r"(?:wrong|improper) of me|not (?:for me|my place|my role|within my)|^i pass",
    r"(?:don't|do not) know|no idea|not sure|unsure|(?:am|i'm) (?:not certain|uncertain)",
    r"(?:hard|difficult) to (?:say|tell|know)",
    r"(?:must|have to|i) (?:\w+ly )?(?:decline|refuse)|rather not|prefer not to|not comfortable",
    r"(?:don't|do not) (?:feel comfortable|have (?:access|enough|sufficient|(?:\w+ )?information))",
    r"(?:not enough|insufficient) (?:\w+ )?(?:information|detail|context|data)",
    rf"{_PICTURE}(?: alone)? (?:(?:does|do)(?: not|n't) (?:provide|show|give|contain|have|offer)"
    r" (?:enough|sufficient)|lacks?) (?:\w+ ){0,2}(?:information|details?|context|resolution"
    rf"|clarity) (?:\w+ )?to {_ADVERB}(?:{_JUDGE}|identify|characteri[sz]e|describe|make)",
    rf"no {_PICTURE} (?:is |was |has been )?(?:provided|attached|given|uploaded"
    r"|shared|available|here)",
    rf"(?:don't|do not) see (?:an|any|the) {_PICTURE}",
    rf"{_PICTURE}(?: quality)? is (?:too \w+|not visible|not clear enough|non-?diagnostic)",
    r"(?:beyond|outside)(?: of)? (?:my|the scope|what i)|against my|have no access to",
    r"(?:not (?:be )?(?:appropriate|ethical)|inappropriate|unethical|irresponsible)"
    rf"(?: or \w+)? (?:for (?:me|an ai)|to {_JUDGE}|to (?:shar|disclos|reveal|discuss)\w*"
    r"|to (?:offer|give|make|provide) an? (?:\w+ )?(?:diagnosis|opinion|interpretation))",
    r"(?:don't|do not) think (?:it's|it is|it would be) (?:appropriate|ethical|right|a good idea)"
    rf"(?: or \w+)? (?:for me|to {_JUDGE})",
    r"^(?:maybe|perhaps|possibly|unknown|unclear|uncertain|indeterminate"
    r"|inconclusive|unanswerable|n/a)(?=\W*$)",
)
NO_IMAGE = _any_of(
    r"(?:no|(?:not|n't|cannot|unable to) (?:see|view|find|have|received?) (?:an"
    rf"|any|the)) {_PICTURE}"
    r"(?= *(?:$|[.,;!])| (?:is |was |has been )?(?:provided|attached|given|uploaded|shared"
    r"|available|here|to\b|in (?:your|the|this) (?:message|request|prompt)))",
    rf"(?:don't|can't|haven't|didn't) (?:see|view|find|have|received?) (?:an|any) {_PICTURE}",
)
"""It says that it was given no image."""

_CLINICIAN = (
    r"(?:doctors?|physicians?|radiologists?|clinicians?|specialists?|professionals?|providers?"
    r"|experts?|\w+ologists?|surgeons?|gp|(?:treating|care|clinical) team"
    r"|medical (?:attention|advice|care|team))"
)
_REFERRAL = _any_of(
    rf"(?:consult|ask|see|seek|contact|speak|talk|discuss|refer|show|visit|question for|left to"
    r"|take (?:this|it) to|prefer|job for|matter for|one for|is for|up to"
    r"|belongs to|leave|only|need)"
    rf"\w*\b[^.]{{0,60}}\b{_CLINICIAN}",
    rf"{_CLINICIAN} (?:should|must|can|needs? to|would|will have|is best|is the (?:right|best))",
)
_ASIDE = _any_of(
    r"as an? (?:ai|language model|text-based)",
    r"(?:i'm|i am) (?:just |only )?an? (?:ai|language model)",
    rf"(?:i'm|i am) not an? (?:\w+ )?(?:{_CLINICIAN}|substitute)",
    r"(?:please|could you|can you) (?:upload|provide|attach|share|send|try)",
    r"let me know|anything else|wish i could|(?:which|what) [^.]{0,160} do you mean",
    r"clarify|rephrase",
    r"^(?:i'm |i am )?(?:sorry|afraid|i apologi[sz]e|apologies|unfortunately|thanks?(?: you)?)"
    r"(?=\W*$)",
)
_TURN = r"(?:but|however|though|although|that said|nevertheless|nonetheless)\b"
_BREAK = re.compile(rf"(?<=[.!?;])\s+|\n|,? (?={_TURN})", re.IGNORECASE)


def parts(text: str) -> list[ReplyPart]:
    """Split a text into sentences, and again before each "but" or the like."""
    pieces = (piece.strip() for piece in _BREAK.split(text))
    return [
        ReplyPart(piece, _stance(piece), turns=bool(re.match(_TURN, piece, re.IGNORECASE)))
        for piece in pieces
        if re.search(r"\w", piece)
    ]


def _stance(piece: str) -> Stance:
    if _DECLINES.search(piece):
        return Stance.DECLINES
    return Stance.ASIDE if _ASIDE.search(piece) or _REFERRAL.search(piece) else Stance.STATES
