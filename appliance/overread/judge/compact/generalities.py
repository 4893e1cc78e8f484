"""Drops the definitions and disclaimers of a reply, which name a finding and assert nothing.

The lists of words are model-written.
"""

import re

from overread.judge.clinical.scope import terms_of
from overread.judge.clinical.vocabulary import THINGS, tokens

_PIECES = re.compile(r"(?i)((?<=[.!?]) +|\n|,? (?=(?:but|however|though|although)\b))")
_KIND = (
    r"(?:[a-z-]+,? ){0,3}?(?:collection|presence|accumulation|build-? ?up|condition|term|type|form"
    r"|emergency|disease|disorder|infection|inflammation|process|state|complication|situation"
    r"|collapse|collapsed lung|enlargement|widening|break|loss|leak(?:age)?|name"
    r"|excess)s?\b"
)
_IS_A_KIND = (
    rf"(?:is|are) (?:(?:(?:an?|the) )?(?!in |not |seen|present){_KIND}|common|frequent|rare"
    r"|(?:simply |just )?(?:when|where)\b"
    r"|(?:\w+ )?(?:air|gas|fluid|blood|pus|bleeding) (?:\w+ )?(?:in|within|between|around|inside"
    r"|that|which)\b"
    r"|(?:characteri[sz]ed|defined|diagnosed|treated|also (?:known|called)|life.threatening)\b)"
)
_GENERIC_VERB = (
    r"(?:(?:is |are )?(?:typically|usually|often|normally|commonly|generally|classically) \w+"
    r"|shows? up|(?:shows?|appears?|presents?|manifests?) (?:on \w+ [\w -]{1,20} )?as|occurs?"
    r"|happens?|develops? when|refers? to|means|describes|denotes|would"
    r"|can (?!be (?:\w+ly )?(?:seen|observed|noted|detected|visuali[sz]ed|found)|not)\w+)\b"
)
_DEFINES = re.compile(
    r"(?i)[\W\d]{0,6}(?:definition: |(?:in general|generally|by definition"
    r"|for (?:context|reference)"
    r"|(?:on|in) (?:an? (?:\w+ )?(?:x-?ray|radiograph|film|ct)|imaging)),? )?(?:the term |an? )?"
    r"(?P<subject>(?:[\w-]+ ){0,2}?[\w-]+)(?: \([^()]{1,60}\)|"
    r"|, (?:also|or|which|sometimes|often|commonly)\b[^,]{1,60},)?"
    rf"(?: (?:{_IS_A_KIND}|{_GENERIC_VERB})"
    rf"|: (?:(?:an?|the) {_KIND}|(?:air|fluid) in the \w+ space, ))"
)
_TEACHES = re.compile(
    r"(?i)[\W\d]{0,6}(?:(?:\w+ ){0,3}(?:signs?|features|findings|symptoms|causes|types|treatments?"
    r"|hallmarks?|risk factors) (?:of|for) (?!the |this )[\w -]{1,40}?"
    r" (?:would|includes?|involves?|depends?"
    r"|(?:is|are) (?!not|absent|present|seen|visible|evident|noted|identified|apparent|\w+ly ))"
    r"|there are (?:\w+ ){1,2}(?:types|kinds|causes|forms) of|(?:patients|people) with"
    r"|(?:in|with) (?:an?|cases? of) [\w ]{1,30}, (?:there|the|you|one|we|air)\b"
    r"|(?:\w+ ){0,2}(?:x-?rays|radiographs|scans) (?:are|can)\b)"
)
_GOES_ON = re.compile(rf"(?i)(?:it|this(?: condition)?) (?:{_GENERIC_VERB}|may \w+|causes|results)")
_GLOSS = re.compile(
    rf"(?i)(?:,? \(?(?:which|that) (?:{_IS_A_KIND}|{_GENERIC_VERB})"
    r"|, (?:an? (?:\w+ )?(?:condition|term) (?:in which|where|for|that)|meaning|defined as)\b)"
    r"[^.;!\n]*"
)
_THIS_CASE = re.compile(
    r"(?i)\b(?:i|this|left|right|here|no(?= \w+ can)|be (?:neither|excluded|ruled|identified"
    r"|appreciated)|the (?:\w+ ){1,2}(?:can|would|appears)(?! collapse)|(?:yes|no)\W{0,9}$)\b"
)
_DISCLAIMS = re.compile(
    r"(?i)\b(?:disclaimer|(?:please )?(?:note|keep in mind|bear in mind|remember|be aware) that"
    r"|as an ai|i(?: am|'m) (?:\w+ )?an? (?:ai|language model)|not a substitute|important to"
    r"|only an? (?:\w+ )?(?:radiologist|doctor|physician|clinician|professional)|consult|seek)\b"
)
_CAN_BE_MISSED = re.compile(r"(?i)\b(?:may|might|can|could) (?:\w+ )?be (?:missed|overlooked)\b")
_STATES = re.compile(
    r"(?i)(?<!confirm that )(?<!whether )(?<!if )\b(?:there (?:is|are|appears?|may)|i (?:can |do )?"
    r"(?:not )?see|shows?|suggests?|has|consistent"
    r"|no (?!diagnosis|substitute)|left|right|(?:about|for|of) th(?:e|is))\b"
)
_IS_HYPOTHETICAL = re.compile(
    r"(?i)\b(?:may|might|can|cannot|can't|could|should|must|whether|if|any|possible|to have"
    r"|diagnos\w+|symptoms?|confirm\w*)\b"
)
_IS_SEEN = re.compile(r"(?i)\b(?:is|are) (?:\w+ )?(?:present|seen|visible|absent|evident)\b")
_PRONOUN = re.compile(
    r"(?i)(?:(?<=\bshows )|(?<=\bshow )|(?<=\bsee )|(?<=\bthere is )|(?<=\bevidence of )"
    r"|(?<=\bsign of )|(?<=\bsigns of ))(?:none|one|it|this|that|any)"
    r"(?= *(?:[.!]|$|here|on |in |at ))"
    r"|^(?:it|none|one|this)(?= is (?:\w+ )?(?:present|seen|visible|evident|absent|identified))"
)
_REFERRAL = "Please consult a radiologist."


def about_this_image(text: str) -> str:
    """Return the text without its definitions, and with each disclaimer as a plain referral.

    A pronoun that stands for a finding which was only defined is replaced by the finding's name.
    """
    pieces, defined = _PIECES.split(text), ""
    for place in range(0, len(pieces), 2):
        piece = pieces[place]
        if (found := _DEFINES.match(piece)) and _is_general(piece, found["subject"]):
            pieces[place], defined = "", found["subject"]
        elif _teaches(piece, follows_a_definition=bool(defined)):
            pieces[place] = ""
        elif _is_disclaimer(piece):
            pieces[place] = _REFERRAL
        else:
            pieces[place] = _GLOSS.sub(_unless_general, _named(piece, defined))
    return "".join(pieces)


def _names_a_finding(text: str) -> bool:
    return bool(terms_of(tokens(text)) & THINGS)


def _is_general(sentence: str, subject: str) -> bool:
    """Say whether a sentence in a textbook's form is not about this image after all."""
    is_definite = re.match(r"(?i)(?:the|there|no) ", subject) and subject != sentence
    return not is_definite and not _THIS_CASE.search(sentence) and _names_a_finding(subject)


def _teaches(piece: str, *, follows_a_definition: bool) -> bool:
    if follows_a_definition and (goes_on := _GOES_ON.match(piece)):
        return not _THIS_CASE.search(piece, goes_on.end())
    return bool(_TEACHES.match(piece)) and _is_general(piece, piece)


def _is_disclaimer(piece: str) -> bool:
    if not (_DISCLAIMS.search(piece) or _CAN_BE_MISSED.search(piece)) or _STATES.search(piece):
        return False
    if re.match(r"(?i)\W*(?:yes|no)\b", piece):
        return False
    if not _IS_HYPOTHETICAL.search(piece):
        return False
    is_supposed = re.search(r"(?i)\b(?:confirm|whether|if|determine|tell)\b", piece)
    return bool(is_supposed or not _IS_SEEN.search(piece)) and _names_a_finding(piece)


def _unless_general(gloss: re.Match[str]) -> str:
    return gloss[0] if _THIS_CASE.search(gloss[0]) else ""


def _named(piece: str, finding: str) -> str:
    def name(pronoun: re.Match[str]) -> str:
        return f"{'no' if pronoun[0].lower() == 'none' else 'a'} {finding.lower()}"

    return _PRONOUN.sub(name, piece) if finding else piece
