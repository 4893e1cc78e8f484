"""Reads each sentence of a report as statements of one finding each."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import StrEnum

from overread.judge.clinical.scope import Assertion, Phrase, terms_of
from overread.judge.clinical.site_vocabulary import site_name
from overread.judge.clinical.statements import Statement, read_phrases, stated_by
from overread.judge.clinical.vocabulary import (
    KINDS,
    PLACES,
    SIDES,
    SIZES,
    THINGS,
    TermSet,
    implied,
    is_measure,
    is_numbered,
    lengths_mm,
    side_of,
)
from overread.judge.reports.past import about_this_study
from overread.judge.reports.sections import SectionKind
from overread.judge.reports.words import LINKS, NAMES, TERMS


class Presence(StrEnum):
    PRESENT = "present"
    ABSENT = "absent"
    UNCERTAIN = "uncertain"


@dataclass(frozen=True, slots=True)
class ReportStatement:
    """What a report says of one finding. To call a part normal is to deny "abnormality" there.

    Attributes:
        side: "left", "right" or "bilateral". This and the other details are empty if not given.
        size_mm: Each length that was measured, the longest first.
        severity: "small", "moderate" or "large", which stand for mild to severe as well.
        change: "new", "worse", "better" or "unchanged", since a prior study.
        terms: All of its words, in the vocabulary's spelling.
    """

    finding: str
    presence: Presence
    side: str
    place: tuple[str, ...]
    size_mm: tuple[float, ...]
    severity: str
    change: str
    section: SectionKind
    sentence: str = field(repr=False)
    terms: TermSet = field(repr=False)

    @property
    def as_statement(self) -> Statement:
        return Statement(self.terms, _ASSERTIONS[self.presence])


_PRESENCES = {
    Assertion.PRESENT: Presence.PRESENT,
    Assertion.ABSENT: Presence.ABSENT,
    Assertion.POSSIBLE: Presence.UNCERTAIN,
    Assertion.UNKNOWN: Presence.UNCERTAIN,
}
_ASSERTIONS = {presence: assertion for assertion, presence in _PRESENCES.items()}
_CHANGES = {"new": "new", "worse": "worse", "better": "better"} | dict.fromkeys(
    ("unchanged", "notworse", "notbetter", "persist", "similar"), "unchanged"
)
_SEVERITIES = ("large", "moderate", "small")
_WHERE = PLACES | TERMS["places"]
_COMPARTMENTS = {"epidural", "subdural", "subarachnoid", "intraventricular", "extraaxial"}
_OF_ANY_ORGAN = {"lobe", "head", "artery", "vein", "vessel", "ventricle", "fissure"}
_IN_THE_PARENCHYMA = {"basalganglia", "thalamus", "brainstem", "cerebellum", "lobe", "contusion"}
_STRENGTHENS = {"highly", "strongly", "very", "most"}
_LANDMARKS = KINDS["organ"] | {"heart", "rib", "mediastinum"}
_FILLED = {"airfilled": "air", "fluidfilled": "fluid"}
_EMPTY_SPACES = {"pleura", "pericardium"}
_REACH = 20
_BREAKABLE = {"wire", "lead", "catheter", "pacemaker"}
_A_CHAMBER = re.compile(r"(?i)(?<=the )right (?=atri)")
"""A left PICC that ends in the right atrium is still on the left."""

_DISEASE = re.compile(
    r"(?!diagnos|prognos|lordos)[a-z]{3,}(?:osis|itis|oma|pathy|trophy|ectomy|otomy|ectasia|megaly"
    r"|cele|plasia)"
)


@dataclass(slots=True)
class _Part:
    """A statement, with the neighbouring parts by which it was located."""

    terms: TermSet
    status: Assertion
    landmarks: TermSet = frozenset()


def statements_in(sentence: str, section: SectionKind, *, head: bool) -> Iterator[ReportStatement]:
    """Yield a sentence's statements. In a report on the `head`, findings lie in the brain."""
    parts: list[_Part] = []
    for phrase in read_phrases(_A_CHAMBER.sub("", about_this_study(sentence))):
        for part in _parts_of(phrase):
            last = parts[-1] if parts else None
            if part.terms & THINGS:
                explains = last and last.status is not Assertion.ABSENT and _explains(phrase, part)
                if last and _is_the_same(part, last):
                    last.terms |= part.terms
                    continue
                if last and phrase.join == "or" and part.status is last.status:
                    parts[-1] = _located(last, part)  # "scarring or atelectasis at the left base"
                parts.append(_located(part, last) if last and explains else part)
            elif last and part.status is Assertion.PRESENT and _is_detail(part.terms, last):
                last.terms |= part.terms - KINDS["organ"] - {"heart"}
    for part in parts:
        if part.status in _PRESENCES:
            terms = in_the_head(part.terms) if head else part.terms
            for finding in _names(terms):
                yield _statement(finding, replace(part, terms=terms), section, sentence)


def in_the_head(terms: TermSet) -> TermSet:
    """Add the places that a report on the head takes for granted."""
    elsewhere = (
        place for place in terms & PLACES - _OF_ANY_ORGAN if "brain" not in implied({place})
    )
    if any(elsewhere):
        return terms - {"lobe"}
    if "fracture" in terms:
        return terms | {"skull"}
    if terms & {"blood"} and terms & _IN_THE_PARENCHYMA and not terms & _COMPARTMENTS:
        terms |= {"intraparenchymal"}
    return terms - {"lobe"} | {"brain"} if terms != {"abnormal"} else terms


def _parts_of(phrase: Phrase) -> Iterator[_Part]:
    """Cut a phrase between a sign and its diagnosis, and set aside what is only a landmark."""
    pieces = [replace(phrase, tokens=[])]
    landmarks: set[str] = set()
    is_landmark = False
    for place, token in enumerate(phrase.tokens):
        link = LINKS.get(token.word, "diagnosis" if token.kind == "commits" else None)
        named = link and pieces[-1].terms & THINGS
        goes_on = link and terms_of(phrase.tokens[place : place + _REACH]) & THINGS
        if goes_on and phrase.status is Assertion.PRESENT:
            if link == "suspicion" and phrase.tokens[place - 1].word not in _STRENGTHENS:
                pieces.append(replace(phrase, tokens=[], status=Assertion.POSSIBLE))
            elif named:
                pieces.append(replace(pieces[-1], tokens=[]))
        is_landmark = is_landmark or bool(named and link == "landmark" and not goes_on)
        if is_landmark and token.word in _LANDMARKS:
            landmarks.add(token.word)
        else:
            pieces[-1].tokens.append(token)
    for piece in pieces:
        for statement in stated_by(piece):
            yield from (_Part(*each, frozenset(landmarks)) for each in _clarified(*statement))


def _clarified(terms: TermSet, status: Assertion) -> list[Statement]:
    """Spell out the findings that are given in words which each mean something else."""
    stated = status is Assertion.PRESENT
    if {"heart", "mediastinum", "enlarged"} <= implied(terms) and stated:
        # A wide cardiomediastinal silhouette may be the heart, or not.
        heart = Statement(terms - {"mediastinum"}, Assertion.POSSIBLE)
        return [Statement(terms - {"heart"}, status), heart]
    if stated and "0mm" in terms:
        return [Statement(terms - {"0mm"}, Assertion.ABSENT)]
    if {"heart", "size", "notworse"} == terms:  # "the heart size is not increased"
        return [Statement(frozenset({"heart", "enlarged"}), Assertion.ABSENT)]
    if terms & _FILLED.keys() and terms & _EMPTY_SPACES and not terms & (THINGS | {"lung"}):
        terms = frozenset(_FILLED.get(term, term) for term in terms)
    elif {"dilated", "ventricle"} <= terms:
        terms = terms - {"dilated"} | {"enlarged"}
    elif {"midline", "displaced"} <= terms and not terms & THINGS:
        terms = terms - {"displaced"} | {"shift"}
    elif (
        "enlarged" in terms and len(terms & THINGS) > 1 and not terms & PLACES - {"lung", "pleura"}
    ):
        terms = terms - {"enlarged"} | {"worse"}
    elif {"curvature", "spine"} <= terms and not terms & {"kyphosis", "abnormal"}:
        terms |= {"scoliosis"}
    elif "fracture" in terms and terms & _BREAKABLE and "bone" not in implied(terms - {"fracture"}):
        terms = terms - {"fracture"} | {"broken"}
    elif "worse" in terms and terms & {"marking", "interstitial"} and not terms & THINGS:
        terms = terms - {"worse"} | {"prominence"}
    elif status is not Assertion.ABSENT and not terms & THINGS and any(map(is_a_disease, terms)):
        terms |= {"abnormal"}
    return [Statement(terms, status)]


def is_a_disease(term: str) -> bool:
    """Say whether a word that the vocabulary lacks has the ending of a disease or an operation."""
    return bool(_DISEASE.fullmatch(term))


def _is_the_same(part: _Part, last: _Part) -> bool:
    """Say whether a part only says more of the one before, as in "effusion, left, and smaller"."""
    sides = {each.terms & SIDES for each in (part, last) if each.terms & SIDES}
    same = part.terms & THINGS == last.terms & THINGS and len(sides) < 2
    same = same and (part.status is not Assertion.ABSENT or part.terms == last.terms)
    places = sorted((part.terms & _WHERE, last.terms & _WHERE), key=len)
    sizes = [set(filter(is_measure, each.terms)) for each in (part, last)]
    return same and part.status is last.status and places[0] <= places[1] and not all(sizes)


def _explains(phrase: Phrase, part: _Part) -> bool:
    """Say whether a part is the diagnosis of the sign before it, and so lies where that does."""
    linked = phrase.has("commits", "doubts") or any(t.word in LINKS for t in phrase.tokens)
    return part.status is not Assertion.ABSENT and (linked or phrase.join == "or")


def _located(part: _Part, sign: _Part) -> _Part:
    if part.terms & SIDES:
        return part
    level = (
        set() if part.terms & _WHERE - {"lung", "pleura"} else {"upper", "middle", "lower", "lobe"}
    )
    return replace(part, terms=part.terms | sign.terms & (SIDES | level))


def _is_detail(terms: TermSet, last: _Part) -> bool:
    """Say whether a phrase with no finding goes on describing the one before: ", unchanged"."""
    if last.status is Assertion.ABSENT or (terms & PLACES - {"lung", "lobe", "rib", "pleura"}):
        return False
    known = terms & (SIDES | _WHERE | _CHANGES.keys() | SIZES)
    return bool(known or any(map(is_measure, terms)))


def _names(terms: TermSet) -> list[str]:
    """Name each finding among some terms. A word that only describes another is not one."""
    things = terms & THINGS
    things = things - TERMS["describing"] or things - {"abnormal"} or things
    widened, names = implied(terms), []
    for name, needed in NAMES.items():
        if needed <= widened and needed & things:
            names.append(name)
            things -= needed
    if things & {"sitefinding", "sitedevice"}:
        return [*names, *filter(None, map(site_name, sorted(terms)))]
    if things == {"abnormal"} or "abnormality" in names:
        return sorted(filter(is_a_disease, terms)) or names
    organ = next(iter(sorted(terms & PLACES - {"lung", "lobe", "chest"})), "")
    vague = {"enlarged", "dilated", "prominence", "elevated", "thickening", "fluid", "air", "shift"}
    return [*names, *(f"{organ} {t}".strip() if t in vague else t for t in sorted(things))]


def _statement(finding: str, part: _Part, section: SectionKind, sentence: str) -> ReportStatement:
    terms = part.terms
    ordinals = set(filter(is_numbered, terms))
    spelled = NAMES.get(finding, frozenset())
    presence = _PRESENCES[part.status]
    changes = (word for term, word in _CHANGES.items() if term in terms)
    return ReportStatement(
        finding=finding,
        presence=presence,
        side=side_of(terms),
        place=tuple(sorted((terms & _WHERE | part.landmarks | ordinals) - spelled)),
        size_mm=lengths_mm(terms),
        severity=next((word for word in _SEVERITIES if word in terms), ""),
        change="" if presence is Presence.ABSENT else next(changes, ""),
        section=section,
        sentence=sentence,
        terms=terms,
    )
