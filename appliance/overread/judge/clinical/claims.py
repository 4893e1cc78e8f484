"""How the statements of a reply bear on one claim."""

from collections.abc import Iterable, Sequence

from overread.judge.clinical.scope import Assertion
from overread.judge.clinical.statements import Statement
from overread.judge.clinical.vocabulary import (
    CONTRASTS,
    KINDS,
    KNOWN,
    PLACES,
    SIDES,
    SITE_TERM,
    THINGS,
    TermSet,
    implied,
    is_measure,
    side_of,
)

_DETAILS = SIDES.union(*CONTRASTS) - THINGS


def core(claim: TermSet) -> TermSet:
    """The finding and its organ, less its side, size and the like."""
    if not claim & THINGS:
        return claim - {"lobe", "size"} or claim
    return frozenset(claim & (THINGS | PLACES)) - {"lobe", "chest"}


def about(
    claim: TermSet, said: Iterable[Statement], context: TermSet = frozenset()
) -> list[Statement]:
    """The statements that name all of `claim`, or something that is a case of it."""
    return [
        each
        for each in said
        if claim <= implied(each.terms) and not _elsewhere(claim | context, each.terms)
    ]


def status_of(
    claim: TermSet, said: Sequence[Statement], context: TermSet = frozenset()
) -> Assertion | None:
    """What the statements make of the claim, taken together. None if they never touch it."""
    named = about(claim, said, context)
    stated = [each.terms for each in named if each.status is Assertion.PRESENT]
    denied = [each.terms for each in said if each.status is Assertion.ABSENT]
    if stated:
        return Assertion.UNKNOWN if all(terms in denied for terms in stated) else Assertion.PRESENT
    for status in (Assertion.POSSIBLE, Assertion.UNKNOWN):
        if any(each.status is status for each in named):
            return status
    if any(_denies(terms, claim, context) for terms in denied):
        return Assertion.ABSENT
    return None


def conflicts(claim: TermSet, stated: Sequence[TermSet]) -> bool:
    """Whether the statements give another side, level or size than the claim, and never its own."""
    told = frozenset[str]().union(*stated)
    if told & SIDES and not has_side(claim, stated):
        return True
    opposites = {term[3:] if term.startswith("non") else f"non{term}" for term in claim - told}
    if opposites & told:
        return True
    sizes = set(filter(is_measure, claim))
    if sizes and any(map(is_measure, told)) and not sizes & told:
        return True
    return any(group & claim and group & told and not group & claim & told for group in CONTRASTS)


def has_side(claim: TermSet, stated: Sequence[TermSet]) -> bool:
    side = side_of(claim)
    together = side_of(frozenset[str]().union(*stated))
    return not side or together == side or any(side_of(terms) == side for terms in stated)


def is_clinical(terms: TermSet) -> bool:
    """The vocabulary knows enough of it for the rules to be trusted."""
    return (
        2 * sum(term.removeprefix("non") in KNOWN or is_measure(term) for term in terms)
        >= len(terms)
        > 0
    )


def _denies(denied: TermSet, claim: TermSet, context: TermSet) -> bool:
    """By name ("no effusion"), or by something broader ("the lungs are clear")."""
    if _elsewhere(claim | context, denied):
        return False
    kinds = {term for term in denied if term in KINDS["narrowing"] or term.startswith(SITE_TERM)}
    if kinds - implied(claim):
        return False  # "No tension pneumothorax" leaves a simple one open.
    by_name = claim <= denied or (denied & THINGS and core(claim) <= _sited(denied))
    if by_name and "abnormal" not in denied:
        # "No left effusion" says nothing of the right.
        mine, theirs = claim & _DETAILS, denied & _DETAILS - KINDS["soft"]
        return not mine or not theirs or theirs <= mine
    soft = KINDS["soft"] - ({"acute", "active"} if claim & KINDS["lasting"] else set())
    needed = denied - soft or denied
    if {"heart", "mediastinum"} <= needed and claim & {"heart", "mediastinum"}:
        needed -= {"heart", "mediastinum"}
    whole = implied(claim | (context & PLACES if not claim & PLACES else set()))
    return bool(needed & THINGS or needed == claim) and needed <= whole


def _sited(terms: TermSet) -> TermSet:
    """With its places, but not its broader findings: to deny a nodule is not to deny any lesion."""
    return terms | (implied(terms) & PLACES)


def _elsewhere(claim: TermSet, terms: TermSet) -> bool:
    """A pericardial effusion is not what "effusion" means."""
    away = terms & KINDS["organ"] - {"vein", "vessel", "artery"} and not terms & {"lung", "pleura"}
    return bool(claim & KINDS["of_the_chest"] and away and not claim & KINDS["organ"])
