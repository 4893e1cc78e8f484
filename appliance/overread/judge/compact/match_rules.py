"""Decides by the clinical rules alone whether a reply states a reference."""

import re
import unicodedata
from collections.abc import Sequence

from overread.judge.clinical import claims
from overread.judge.clinical.scope import Assertion, terms_in
from overread.judge.clinical.statements import Statement, sentences, statements
from overread.judge.clinical.vocabulary import (
    CONTRASTS,
    KINDS,
    KNOWN,
    NAMED,
    PLACES,
    SIDES,
    SIZES,
    THINGS,
    TermSet,
    implied,
    is_measure,
)
from overread.judge.compact.ellipsis import said_in

# "Where is the mass?" grants a mass. "What of a mass?" does not.
_TAKES_FOR_GRANTED = re.compile(
    r"(?i)\b(?:where|which|what (?:side|lobe|level|size)|how (?:large|big|many|much|wide|far))\b"
)


def ruling(reply: str, question: str, reference: str) -> bool | None:
    """None where the rules cannot tell."""
    if (words := _words(reference)) == _words(reply):
        return True
    asked, said = terms_in(question), said_in(_plain(reply), question)
    if not _TAKES_FOR_GRANTED.search(question):
        # Nor is the place that a finding's name holds granted: any "air" is no pneumothorax.
        names = (terms for terms in map(terms_in, question.split()) if terms & THINGS)
        asked = asked.difference(THINGS, *names)
    wanted = statements(_plain(reference))
    if not wanted or len(words) > 150:
        return None
    firm = [claim for claim in wanted if claim.status in (Assertion.PRESENT, Assertion.ABSENT)]
    found = {claim: _holds(claim, said, asked) for claim in firm}
    everything = frozenset[str]().union(*(claim.terms for claim in wanted))
    trusted = claims.is_clinical(everything) or len(everything) <= 4
    if trusted and False in found.values():
        return False
    if len(firm) < len(wanted):
        # A reference that hedges is met by the same hedge, or by the finding itself.
        for claim in set(wanted) - set(firm):
            status = claims.status_of(claims.core(claim.terms), said, asked)
            met = trusted and len(everything) <= 6 and status not in (None, Assertion.ABSENT)
            found[claim] = met or None
    if len(sentences(reference)) > 1 and trusted:
        return _impression(found, said)
    if all(found.values()):
        return True
    # To deny one known finding is not to deny another.
    unmet = [c.terms for c, held in found.items() if not held and c.status is Assertion.ABSENT]
    plain = all(each.terms <= KNOWN for each in said)
    return False if plain and any(terms & THINGS and terms <= KNOWN for terms in unmet) else None


def leaves_unnamed(reply: str, question: str, reference: str) -> bool:
    """The reference states a finding that the vocabulary knows, and the reply never names it."""
    said = said_in(_plain(reply), question)
    named = frozenset[str]().union(*(implied(each.terms) for each in said))
    return not _TAKES_FOR_GRANTED.search(question) and any(
        claim.status is Assertion.PRESENT and claim.terms <= KNOWN and not things <= named
        for claim in statements(_plain(reference))
        if (things := claim.terms & KINDS["finding"])
    )


def _impression(found: dict[Statement, bool | None], said: Sequence[Statement]) -> bool | None:
    """An impression is met by its findings. What it only denies need not be denied again."""
    findings = [
        held
        for claim, held in found.items()
        if claim.status is Assertion.PRESENT and claim.terms & THINGS
    ]
    if findings:
        return all(findings) or None
    return (any(found.values()) and not _has_findings(said)) or None


def _holds(claim: Statement, said: Sequence[Statement], asked: TermSet) -> bool | None:
    if claim.status is Assertion.ABSENT:
        return _is_denied(claim.terms, said, asked)
    terms, core = claim.terms, claims.core(claim.terms)
    stated = _stated(core, said, asked)
    if not stated:
        if claims.status_of(core, said, asked) or _has_rival(core, said, asked):
            return False
        everything = [each.terms for each in said if each.status is Assertion.PRESENT]
        return False if claims.is_clinical(terms) and claims.conflicts(terms, everything) else None
    if claims.is_clinical(terms):
        if claims.conflicts(terms, stated):
            return False
        if not claims.has_side(terms, [each | (_given(asked) & SIDES) for each in stated]):
            return False
    if terms & THINGS:
        needed = terms - SIDES - (KINDS["optional"] - _asks_about(asked)) - _given(asked)
        if needed <= frozenset[str]().union(*map(implied, stated)):
            return True
        return False if any(map(is_measure, needed)) and "large" in asked else None
    return True


def _stated(core: TermSet, said: Sequence[Statement], asked: TermSet) -> list[TermSet]:
    """What is stated of the thing, with details that follow in a phrase of their own."""
    found = []
    denied = {each.terms for each in said if each.status is Assertion.ABSENT}
    for place, each in enumerate(said):
        if each.status is not Assertion.PRESENT or each.terms in denied:
            continue
        terms = each.terms
        for later in said[place + 1 :] if terms & THINGS else ():
            if later.status is not Assertion.PRESENT or later.terms & THINGS:
                break
            terms |= later.terms - (SIDES if terms & SIDES else set())
        # "Which kidney has the stone?" "The right."
        if not terms & THINGS and terms & (PLACES | SIDES) | set(filter(is_measure, terms)):
            terms |= _given(asked) & (THINGS | PLACES) if not _has_findings(said) else set()
        elif not terms & PLACES:
            terms |= _given(asked) & PLACES
        if claims.about(core, [Statement(terms, Assertion.PRESENT)], asked):
            found.append(terms)
    return found


def _is_denied(terms: TermSet, said: Sequence[Statement], asked: TermSet) -> bool | None:
    if terms & THINGS:
        terms = terms - KINDS["soft"] | (terms & {"acute"} if "abnormal" in terms else set())
    if "abnormal" in terms and (normal := is_normal(terms, said)) is not None:
        return normal
    status = claims.status_of(terms, said, asked)
    return None if status is None else status is Assertion.ABSENT


def is_normal(terms: TermSet, said: Sequence[Statement]) -> bool | None:
    """Whether a place is called normal: outright, or by denying its findings and stating none."""
    place = terms & PLACES
    whole = not place - {"chest"}
    here = [
        each
        for each in said
        if each.terms & KINDS["finding"] and (whole or place & implied(each.terms))
    ]
    if terms & {"acute", "active"}:
        here = [e for e in here if e.status is Assertion.ABSENT or not e.terms & KINDS["lasting"]]
    if any(each.status in (Assertion.PRESENT, Assertion.POSSIBLE) for each in here):
        return False
    denials = [each.terms for each in here if each.status is Assertion.ABSENT]
    if len(denials) > 1 or any("abnormal" in each and not each & SIDES for each in denials):
        partial = whole and len(denials) == 1 and denials[0] & PLACES - {"chest", "lung"}
        return None if partial else True
    return None


def _has_findings(said: Sequence[Statement]) -> bool:
    return any(each.status is Assertion.PRESENT and each.terms & KINDS["finding"] for each in said)


def _has_rival(core: TermSet, said: Sequence[Statement], asked: TermSet) -> bool:
    """The reply speaks only of other things that the vocabulary knows, so it is no paraphrase."""
    if not core & THINGS or not claims.is_clinical(core):
        return False
    stated = [each.terms for each in said if each.status is Assertion.PRESENT]
    return all(
        _is_plain(terms) and not core & THINGS <= implied(terms | asked & PLACES)
        for terms in stated
    ) or any(
        core & THINGS <= implied(terms)
        and (theirs := terms & PLACES - {"chest", "lobe"})
        and not implied(theirs) & core
        and not theirs & implied(core)
        and core & PLACES
        for terms in stated
    )


def _is_plain(terms: TermSet) -> bool:
    """It names a finding that the vocabulary knows, or has no word that it does not."""
    named = terms & NAMED and claims.is_clinical(terms)
    return bool(named) or all(term in KNOWN or term.endswith("itis") for term in terms)


def _given(asked: TermSet) -> TermSet:
    """What the question takes for granted, and so a reply need not repeat. Not what it offers."""
    offered = [group for group in (SIDES, *CONTRASTS) if len(group & asked) > 1]
    return asked.difference(*offered)


def _asks_about(asked: TermSet) -> TermSet:
    return SIZES if asked & {"large", "size", "severity", "much"} else frozenset()


def _plain(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text)
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def _words(text: str) -> list[str]:
    return re.findall(r"\d+(?:\.\d+)?|[^\W\d]+|[<>+-](?=\s*\d)", _plain(text).lower())
