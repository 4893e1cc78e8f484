"""Drops a draft's lessons in anatomy, its words about the picture, and what it only looked for.

Each can name blood, air or a side, and assert nothing. The lists of words are model-written.
"""

import re

from overread.judge.clinical.scope import terms_in
from overread.judge.clinical.vocabulary import THINGS, TermSet

_CLAUSES = re.compile(
    r"(?i)((?<=[.!?;]) +|\n|,? (?=(?:but|however|though|although|except|and there|(?<=, )and the"
    r"|and (?:it |they )?(?:shows?|appears?|looks?))\b))"
)
_OF_ANY_BODY = frozenset({"blood", "air", "fluid", "tube"})
"""The findings whose words a lesson uses of a healthy body."""

_ITS_KIND = (
    r"(?:organs?|muscles?|membranes?|(?:tubes?|bones?|structures?|vessels?|arter(?:y|ies)|airways?"
    r"|spaces?|areas?|parts?|cavity|sacs?|layers?) (?:that|which|between|where"
    r"|in the (?:human )?body|of the (?:human )?(?:body|\w+ system)))"
)
_TEACHES = re.compile(
    r"(?i)\b(?:(?:(?:which|that) )?(?:(?:is|are) (?:\w+ly )?)?(?:responsible|essential|vital"
    r"|crucial|important|necessary) (?:for|to) (?:the )?(?:\w+ing|gas|oxygen\w*|respiration|life"
    r"|exchange)"
    rf"|(?<!there )(?:is|are) (?:an?|the|two|one of the) (?:[\w-]+,? ){{0,3}}{_ITS_KIND}"
    r"|(?:pump(?:s|ing)?|carr(?:y|ies|ying)|transport(?:s|ing)?|suppl(?:y|ies|ying)"
    r"|deliver(?:s|ing)?|circulat(?:es?|ing)|receiv(?:es?|ing)|tak(?:es?|ing) in|exchang(?:es?|ing)"
    r"|allow(?:s|ing)?) (?:\w+ )?(?:blood|air|oxygen\w*|gases|nutrients)"
    r"|plays? an? (?:\w+ )?(?:role|part)"
    r"|(?:is|are) (?:made up|composed) of (?:two|three|four|\w+ lobes)"
    r"|(?:is|are) divided into|protect(?:s|ing)? the|separat(?:es|ing) the (?:chest|thora\w+|lungs)"
    r"|(?:helps?|helping|aids?|used) (?:\w+ ){0,3}(?:breath\w+|respiration)|lubricat\w+"
    r"|(?:blood (?:flow|supply|circulation)|flow of (?:blood|air)) (?:to|from|through\w*))\b[^,.]*"
)
_OF_THE_PICTURE = re.compile(
    r"(?i)\b(?:label(?:l?ed|s)?|letters?|text|caption\w*|watermark\w*|logo|font|annotat\w+"
    r"|(?:[lr]|side) marker|(?:black|white|dark|gr[ae]y|plain) background|background is"
    r"|black.and.white|gr[ae]y.?scale|monochrom\w+|shades of|photograph|(?:corner|side|top|bottom"
    r"|cent(?:er|re)|middle|edge|part|half) of the (?:image|picture|frame|x-?ray)"
    r"|(?:image|picture) (?:is|appears) (?:\w+ )?(?:clear|sharp|detailed|blurr\w+|well|taken|in))\b"
)
_SHADE = re.compile(
    r"(?i)\b(?:appear(?:s|ing)?|shown|depicted|represented|visible|seen) (?:as |in |by )?"
    r"(?:an? |the )?(?:\w+,? )?(?:dark|black|white|bright|light|gr[ae]y)(?:er)?\b"
)
_WHERE_IT_LIES = re.compile(
    r"(?i)\W*(?:the |both )?(?P<own>left |right )?(?P<organ>heart|lungs?|ribs?|rib ?cage|spine"
    r"|sternum|diaphragm|trachea|clavicles?|mediastinum) (?:is|are) (?:\w+ly )?(?:located|situated"
    r"|positioned|visible|seen|shown|found) (?P<where>.*)"
)
_LOOKED_FOR = re.compile(
    r"(?i)\b(?:evaluated|assessed|examined|checked|screened|inspected|reviewed|analy[sz]ed|searched"
    r"|(?:taken|performed|obtained|done|used) to \w+)(?: \w+ly)? (?:for|any)\b"
    r"(?![^.]*(?:[:?]|\b(?:no|not|none|which|with|is|are|was|were|shows?|reveals?|found|seen)\b))"
    r"[^.]*"
)
_JUDGES = re.compile(r"(?i)\b(?:no|not|normal|unremarkable|intact|(?:lungs?|fields?) \w+ clear)\b")
_LOOKS_WRONG = re.compile(r"(?i)\b(?:spots?|patch\w*|shadows?|round\w*|bullet|metal\w*|objects?)\b")


def without_lessons(draft: str) -> str:
    """Return a draft without those words. A clause that names a disease is never cut."""
    pieces = _CLAUSES.split(draft)
    pieces[::2] = map(_asserting, pieces[::2])
    return "".join(pieces)


def _asserting(clause: str) -> str:
    clause = _LOOKED_FOR.sub("evaluated", clause)
    stop = "." * clause.endswith(".")
    if lesson := _TEACHES.search(clause):
        is_all_a_lesson = not _things(clause[: lesson.start()]) and _things(clause) <= _OF_ANY_BODY
        if is_all_a_lesson and not _JUDGES.search(clause):
            return stop * clause[0].islower()
        return _TEACHES.sub(
            lambda each: "" if _things(each[0]) <= _OF_ANY_BODY else each[0], clause
        )
    is_a_description = _OF_THE_PICTURE.search(clause) or _is_as_in_anyone(clause)
    if is_a_description and not (
        _things(clause) or _JUDGES.search(clause) or _LOOKS_WRONG.search(clause)
    ):
        return stop * clause[0].islower()
    return clause


def _is_as_in_anyone(clause: str) -> bool:
    """Say whether a clause gives an organ's usual place or shade, unlike a heart on the right."""
    if not (lies := _WHERE_IT_LIES.match(clause)):
        return bool(_SHADE.search(clause)) and len(_sides(clause)) != 1
    sides = _sides(lies["where"])
    is_usual = lies["organ"].lower() == "heart" and sides == {"left"}
    return len(sides) != 1 or is_usual or sides == _sides(lies["own"] or "")


def _sides(text: str) -> set[str]:
    return set(re.findall(r"\b(?:left|right)\b", text.lower()))


def _things(text: str) -> TermSet:
    return terms_in(text) & THINGS
