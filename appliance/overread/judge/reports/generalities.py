"""Drops the definitions and disclaimers of a reply, which name a finding and assert nothing.

The lists of words are model-written.
"""

import re

from overread.judge.clinical.scope import terms_in
from overread.judge.clinical.vocabulary import THINGS
from overread.judge.reports.remarks import returns_to_this_study

_PIECES = re.compile(r"(?i)((?<=[.!?]) +|\n|,? (?=(?:but|however|though|although)\b))")
_KIND = (
    r"(?:[a-z-]+,? ){0,3}?(?:collection|presence|accumulation|build-? ?up|condition|term|type|form"
    r"|emergency|disease|disorder|infection|inflammation|process|state|complication|situation"
    r"|collapse|collapsed lung|enlargement|widening|break|loss|leak(?:age)?|name"
    r"|excess|region of|area of lung)s?\b"
)
_IS_A_KIND = (
    rf"(?:is|are) (?:(?:(?:an?|the) )?(?!in |not |seen|present){_KIND}|common|frequent|rare"
    r"|(?:simply |just )?(?:when|where)\b"
    r"|(?:\w+ )?(?:air|gas|fluid|blood|pus|bleeding) (?:\w+ )?(?:in|within|between|around|inside"
    r"|that|which)\b"
    r"|(?:best|better|most (?:easily|often|commonly)|easily|easy|hard|harder|difficult) \w+\b"
    r"(?! on the)"
    r"|an? (?:\w+,? ){0,2}(?:important|serious|common|rare|dangerous|critical|frequent)\b"
    r"|(?:characteri[sz]ed|caused by|classified"
    r"|defined|diagnosed|treated|also (?:known|called)|life.threatening)\b)"
)
_GENERIC_VERB = (
    r"(?:(?:is |are )?(?:typically|usually|often|normally|commonly|generally|classically) \w+"
    r"|shows? up|(?:shows?|appears?|presents?|manifests?) (?:on \w+ [\w -]{1,20} )?as|occurs?"
    r"|happens?|develops? when|refers? to|means|describes|denotes|would"
    r"|can (?!be (?:\w+ly )?(?:seen|observed|noted|detected|visuali[sz]ed|found)|not)\w+)\b"
)
_DEFINES = re.compile(
    r"(?i)[\W\d]{0,6}(?:definition: |(?:in (?:general|radiology|medicine|\w+ terms)|generally"
    r"|by definition"
    r"|for (?:context|reference)"
    r"|(?:on|in) (?:an? (?:\w+ )?(?:x-?ray|radiograph|film|ct)|imaging)),? )?(?:the term |an? )?"
    r"(?P<subject>(?:[\w-]+ ){0,2}?[\w-]+)(?: \([^()]{1,60}\)|"
    r"|, (?:also|or|which|sometimes|often|commonly)\b[^,]{1,60},)?"
    rf"(?: (?:{_IS_A_KIND}|{_GENERIC_VERB})"
    rf"|: (?:(?:an?|the) {_KIND}|(?:air|fluid) in the \w+ space, ))"
)
_SAYS_WHAT_IT_IS = re.compile(
    r"(?i) (?:refers? to|(?:occurs?|happens?) when|is (?:when|defined as|(?:air|gas|fluid) in the"
    r"|(?:an?|the) (?:\w+ )?(?:condition|term|collection|accumulation|build-? ?up|presence"
    r"|enlargement|collapse|infection))) "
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
    r"|appreciated)|\d ?[cm]m of"
    r"|the (?:\w+ ){1,2}(?:can|would|appears)(?! collapse)|(?:yes|no)\W{0,9}$)\b"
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
_STATES_A_RULE = re.compile(
    r"(?i)\b(?:is|are) (?:\w+ly )?(?:considered|said to be|called|defined|diagnosed|termed|deemed"
    r"|suspected|suggested|present)\b[^.]{0,40} (?:when|if|whenever)\b(?! compared)"
    r"|^(?!this|it|that|which|the)[^.]{0,80} (?:is|are) (?:called|known as|termed|referred to as) "
    r"|^\W{0,6}(?:(?:in order )?to (?:identify|diagnose|detect|spot|recogni[sz]e|find|look for)"
    r"|when (?:looking|checking|assessing|evaluating) for) [\w -]{1,40}, (?:look|check|one|you|we"
    r"|radiologists|doctors|an?|it is)\b|\bwhat to look for\b"
)
_OF_A_BARE_NOUN = re.compile(
    r"(?i)[\W\d]{0,6}(?:an? )?"
    r"(?!an? |it |that |small|moderate|mild|severe|bilateral|new|persistent)"
    r"(?P<subject>(?:[\w-]+ ){0,2}?[\w-]+) (?:(?:also|then|often) )?"
    r"(?:is an? (?![^.]{0,40}(?:possib|consider|concern|likel|new|finding|diagnos|differential"
    r"|alternat|explan|cause|probab|feature|risk|worry|certain))\w+"
    r"|requires?|needs?|causes?|leads? to|results? (?:from|in)|pushes|shifts"
    r"|produces|creates|makes|looks like|carries|arises|forms when|tends?"
    r"|(?:may|might) (?:be (?:caused|spontaneous|due|primary|\w+ or)|cause|occur|lead|result"
    r"|require|appear as|present (?:as|with)))\b(?! the (?:left|right))"
)
_POINTS_AT_THE_IMAGE = re.compile(
    r"(?i)[:?]|\b(?:i|yes|th(?:is|ese)(?! tool| model| system)|here|left|right|bilateral\w*|both"
    r"|patient(?!s)|there (?:is|are|appears?|may|seems?)|show(?:s|ing)?|demonstrat\w+|reveals?"
    r"|(?<!to be )(?:seen|visible|present|noted|identified|evident|observed|detected|found)"
    r"|indicat\w+|suggest\w*|represent\w*|reflect\w*|consistent|due to|ha(?:s|ve) an?|image"
    r"|not (?:enlarged|an?)|no|without|cannot|(?:un)?likely"
    r"|cause of the|in question)\b"
    r"|^\W{0,6}(?:an? )?(?:tiny|trace|small|mild|moderate|large|severe)(?: [\w-]+){1,3}[,;]"
    r"|^\W{0,6}classic(?: (?!signs?|features?|findings?|is|are)[\w-]+){1,3}\.?$"
)
_OF_A_TEXTBOOK = re.compile(
    r"(?i)\b(?:causes(?! \w)|cause of|classic|commonest"
    r"|(?:most|more) (?:common|sensitive|accurate)"
    r"|doctors|radiologists|clinicians|patients|needed|required|question|validated|trained|designed"
    r"|first.line|gold standard|mortality|prognosis|best way|better than|^(?:most|many) \w+ are"
    r"|(?:typical|common|key) (?:feature|sign|finding)s? of"
    r"|[oi]n an? (?:\w+ )?(?:x-?ray|radiograph|film))\b"
)
_OF_ANY_PATIENT = re.compile(
    r"(?i)\bcan (?:\w+ly |also )?(?:cause|lead|result|mimic|exaggerate|produce"
    r"|hide|mask|simulate)\b"
    r"|^\W{0,6}an? [\w .%>-]{1,60} would (?:suggest|indicate|mean|imply|confirm|be consistent)\b"
    r"|^\W{0,6}an? [\w -]{1,40} (?:than|over|above|exceeding) [\d.%]+(?: \w+)?"
    r" (?:indicates|suggests|means|defines)\b"
    r"|^\W{0,6}[\w -]{1,30} is not an? (?:disease|diagnosis|illness|condition)\b"
)
_REFERRAL = "Please consult a radiologist."


def about_this_image(text: str) -> str:
    """Return the text without its definitions, and with each disclaimer as a plain referral.

    A pronoun that stands for a finding which was only defined is replaced by the finding's name.
    """
    pieces, defined = _PIECES.split(text), ""
    for place in range(0, len(pieces), 2):
        piece = pieces[place]
        found = _DEFINES.match(piece) or _OF_A_BARE_NOUN.match(piece)
        if found and _is_general(piece, found["subject"]):
            pieces[place], defined = "", found["subject"]
        elif _teaches(piece, follows_a_definition=bool(defined)):
            pieces[place] = ""
        elif _is_disclaimer(piece):
            pieces[place] = _REFERRAL
        elif _is_a_lesson(piece):
            pieces[place] = ""
        else:
            pieces[place] = _GLOSS.sub(_unless_general, _named(piece, defined))
    return "".join(pieces)


def without_definitions(draft: str) -> str:
    """Return a drafted report without the sentences that only say what a finding is.

    This is narrower than the above, since "Pneumonia can look like this" is a report's hedge.
    """
    pieces = _PIECES.split(draft)
    for place in range(0, len(pieces), 2):
        found = _SAYS_WHAT_IT_IS.search(piece := pieces[place]) and _DEFINES.match(piece)
        if found and _is_general(piece, found["subject"]) and piece.endswith("."):
            pieces[place] = piece if returns_to_this_study(piece) else ""
    return "".join(pieces)


def _names_a_finding(text: str) -> bool:
    return bool(terms_in(text) & THINGS)


def _is_general(sentence: str, subject: str) -> bool:
    """Say whether a sentence in a textbook's form is not about this image after all."""
    is_definite = re.match(r"(?i)(?:the|there|no) ", subject) and subject != sentence
    return not is_definite and not _THIS_CASE.search(sentence) and _names_a_finding(subject)


def _teaches(piece: str, *, follows_a_definition: bool) -> bool:
    if follows_a_definition and (goes_on := _GOES_ON.match(piece)):
        return not _THIS_CASE.search(piece, goes_on.end())
    return bool(_TEACHES.match(piece) or _STATES_A_RULE.search(piece)) and _is_general(piece, piece)


def _is_a_lesson(piece: str) -> bool:
    """Say whether a sentence names a finding in a textbook's words, and never points here."""
    if _OF_ANY_PATIENT.search(piece):
        is_general = not re.search(r"(?i)\b(?:which|that|there)\b", piece)
        is_general = is_general and not _THIS_CASE.search(piece) and not _IS_SEEN.search(piece)
    else:
        is_general = bool(_OF_A_TEXTBOOK.search(piece)) and not _POINTS_AT_THE_IMAGE.search(piece)
    return is_general and _names_a_finding(piece)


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
