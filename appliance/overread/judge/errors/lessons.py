"""Drops a draft's lessons in anatomy, its words about the picture, and what it only looked for.

Each can name blood, air or a side, and assert nothing. The lists of words are model-written.
"""

import re

from overread.judge.clinical.scope import terms_in
from overread.judge.clinical.vocabulary import PLACES, THINGS, TermSet
from overread.judge.errors.mentions import unusual
from overread.judge.errors.words import in_plain_words, reworded
from overread.judge.reports.statements import is_a_disease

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
_IS_WRITTEN = re.compile(r"(?i)\b(?:label(?:l?ed|s)?|letters?|text|caption\w*|annotat\w+)\b")
_SHADE = re.compile(
    r"(?i)\b(?:appear(?:s|ing)?|shown|depicted|represented|visible|seen) (?:as |in |by )?"
    r"(?:an? |the )?(?:\w+,? )?(?:dark|black|white|bright|light|gr[ae]y)(?:er)?\b"
)
_WHERE_IT_LIES = re.compile(
    r"(?i)\W*(?:the |both )?(?P<own>left |right )?(?P<organ>heart|lungs?|ribs?|rib ?cage|spine"
    r"|sternum|diaphragm|trachea|clavicles?|mediastinum) (?:is|are) (?:\w+ly )?(?:located|situated"
    r"|positioned|visible|seen|shown|found) (?P<where>.*)"
)
_PLAIN_WORDS = re.compile(
    r"(?i)\b(?:image|picture|frame|x-?ray|located|situated|positioned|visible|shown|depicted"
    r"|represented|dark\w*|bright\w*|light\w*|areas?|regions?|cavity|shaped?|top|bottom)\b"
)
_WORD = (
    r"(?:left and right|(?!(?:and|or|given|because|since|as|due|in (?:view|light)|owing|after"
    r"|following|left|right|bilateral|demonstrat\w+|reveal\w*|show\w*|confirm\w*|contain\w*|has"
    r"|have|appears?|noted|identified|detected|present|evident|positive)\b)[a-z][\w-]*\b)"
)
_ITEM = rf"{_WORD}(?: (?:such as )?{_WORD}){{0,11}}"
_LOOKED_FOR = re.compile(
    r"(?i)\b(?:evaluated|assessed|examined|checked|screened|inspected|reviewed|analy[sz]ed|searched"
    r"|(?:taken|performed|obtained|done|used) to \w+)(?: \w+ly)? (?:for|any)\b"
    r"(?![^.]*(?:[:?]|\b(?:no|not|none|which|with|is|are|was|were|shows?|reveals?|found|seen)\b))"
    rf" {_ITEM}(?:(?:(?:,? (?:and|or)|,(?: such as)?) (?!an? \w+ \w+ (?!or |and )){_ITEM}){{1,12}}"
    r"(?=\W*$))?"
)
"""What was looked for ends with its list, since what was found may follow."""

_EMPTIED = re.compile(r", (?:which |that )?,")
_JUDGES = re.compile(r"(?i)\b(?:no|not|normal|unremarkable|intact|(?:lungs?|fields?) \w+ clear)\b")
_LOOKS_WRONG = re.compile(r"(?i)\b(?:spots?|patch\w*|shadows?|round\w*|bullet|metal\w*|objects?)\b")
_OF_THIS_PATIENT = re.compile(
    r"(?i)\b(?:(?:in|de)creased|reduced|diminished|redistribut\w+|diver\w+|than (?:half|usual"
    r"|expected|it should)|too|unusual\w*|excess\w*|pushed|pulled|off|obscured|leak\w*|escap\w+"
    r"|here|this patient|patient is|placed|inserted|ends in|free air|air (?:beneath|under|below)"
    r"|(?:an?|the) \w+ tube(?! (?:that|which)))\b"
)
_IS_NO_PROOF = re.compile(
    r"(?i)\W*(?:please note that |note that |however, )?an? (?:normal|negative|clear) (?:\w+ )?"
    r"(?:x-?ray|radiograph|film|ct|study|scan) (?:does not|cannot) (?:\w+ly )?(?:rule out|exclude)"
    r"(?!.*\b(?:left|right|th(?:e|is)|given|with)\b)"
)
_OF_ANY_CASE = re.compile(
    r"(?i)\W*(?!(?:the|this|these|that|it|they|which|there|findings?)\b)"
    r"(?P<subject>(?:[a-z-]+ ){1,4}?)(?:(?P<has_causes>can (?:be caused by|have \w+ causes|lead to)"
    r"|is an? (?:\w+,? ){0,3}(?:growth|break|lump))"
    r"|(?P<is_supposed>would (?:indicate|mean|appear))|(?:can|could) (?:indicate|be a sign of))\b"
)
_WOULD_HAVE_MEANT = re.compile(
    r"(?i)(\bno (?:(?!(?:with|an?|but|there)\b)[\w-]+,? ){1,8})\(which (?:would|could|can|might) "
    r"[^()]{1,80}\)"
)


def without_lessons(draft: str) -> str:
    """Return a draft without those words. What it says of this patient beside them is kept."""
    pieces = _CLAUSES.split(draft)
    clauses, last = pieces[::2], ""
    for place, clause in enumerate(clauses):
        pieces[2 * place] = "" if _is_of_any_case(clause, last) else _asserting(clause)
        last = clause or last
    return "".join(pieces)


def _is_of_any_case(clause: str, last: str) -> bool:
    """Say whether it tells what a finding that was just stated or denied means in general."""
    if _IS_NO_PROOF.match(clause):
        return True
    if not (general := _OF_ANY_CASE.match(clause)) or _sides(clause):
        return False
    subject, before = terms_in(general["subject"]), terms_in(last)
    if general["has_causes"]:
        return bool(subject & THINGS) and subject & THINGS <= before
    is_its_part = subject & PLACES & before or subject & THINGS & before
    is_indefinite = re.match(r"(?i)an? ", general["subject"]) and subject <= THINGS | PLACES
    is_bare = is_indefinite or len(general["subject"].split()) == 1
    is_supposed = is_bare if general["is_supposed"] else is_its_part and is_indefinite
    return bool(_JUDGES.search(last) and is_supposed)


def _asserting(clause: str) -> str:
    clause = _LOOKED_FOR.sub("evaluated", clause)
    while (plainer := _WOULD_HAVE_MEANT.sub(lambda each: each[1].rstrip(), clause)) != clause:
        clause = plainer
    if lesson := _TEACHES.search(clause):
        if not _is_all_a_lesson(clause, lesson):
            return _EMPTIED.sub("", _TEACHES.sub(_unless_it_finds, clause))
    elif not _is_all_a_description(clause):
        return clause
    return "." * (clause.endswith(".") and clause[0].islower())


def _unless_it_finds(lesson: re.Match[str]) -> str:
    is_of_its_flow = re.match(r"(?i)blood flow", lesson[0])  # which may be "increased"
    return "" if _is_of_any_body(lesson[0]) and not is_of_its_flow else lesson[0]


def _is_of_any_body(text: str) -> bool:
    return _things(text) <= _OF_ANY_BODY and not _OF_THIS_PATIENT.search(text)


def _is_all_a_lesson(clause: str, lesson: re.Match[str]) -> bool:
    before, after = clause[: lesson.start()], clause[lesson.end() :]
    is_on_one_side = len(_sides(clause)) == 1 and "pleura" in terms_in(clause)
    healthy = {"fluid"} if lesson[0].startswith("lubricat") else set()
    adds_a_finding = _things(before) - healthy or _LOOKS_WRONG.search(after) or is_on_one_side
    return _is_of_any_body(clause) and not (adds_a_finding or _JUDGES.search(clause))


def _is_all_a_description(clause: str) -> bool:
    """Say whether it is about the picture, and says no more of any organ than where it lies."""
    if not (_OF_THE_PICTURE.search(clause) or _is_as_in_anyone(clause)):
        return False
    if any(each.search(clause) for each in (_JUDGES, _LOOKS_WRONG, _OF_THIS_PATIENT)):
        return False
    rest = terms_in(_PLAIN_WORDS.sub("", _OF_THE_PICTURE.sub("", clause)))
    is_about_an_organ = rest & PLACES - {"chest"} and not _IS_WRITTEN.search(clause)
    return not (_things(clause) or (is_about_an_organ and unusual(rest)))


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
    """Return the findings that it names, in any of the ways that the judge knows."""
    terms = terms_in(reworded(text))
    return terms & THINGS | set(filter(is_a_disease, terms)) | set(in_plain_words(text))
