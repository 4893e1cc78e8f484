"""Reads prose as yes or no, from what it states about the question's subject."""

import re
from collections.abc import Sequence

from overread.battery.answers.answer_extraction import read
from overread.battery.answers.options import YES_NO_OPTIONS
from overread.battery.answers.yes_no import RETRACTS, YES_NO, standalone
from overread.core.messages import ABSTAINED, UNREADABLE
from overread.judge.clinical import claims
from overread.judge.clinical.scope import Assertion, terms_in
from overread.judge.clinical.statements import Statement, statements
from overread.judge.clinical.vocabulary import KINDS, THINGS, implied, unabbreviated
from overread.judge.compact.assertions import asserted, firm, weighed
from overread.judge.compact.ellipsis import affirmed, with_subject
from overread.judge.compact.entailment import SURE, Entailment, opening
from overread.judge.compact.match_rules import is_normal
from overread.judge.compact.normality import asks_if_normal, called_normal
from overread.judge.compact.patterns import any_of
from overread.judge.compact.refusal import refuses

ABOUT_CONFIDENCE = re.compile(r"(?i)\b(?:are you|how) (?:\w+ )?(?:sure|certain|confident)\b")
_UNSURE, _SURE = any_of("reading", "unsure"), any_of("reading", "sure")
_YES, _NO = any_of("reading", "yes"), any_of("reading", "no")
_POLITE = re.compile(r"(?i)(?:sure|certainly|of course|absolutely)\W+(?!it\b|there\b)\w")
_LABEL = re.compile(
    r"(?i)^(?:(?:final )?answer|conclusion|result|finding|verdict|impression) ?:\s*"
)
_DECLARED = re.compile(rf"(?i)\banswer(?: is)?\W+{YES_NO}")
_NONE = re.compile(r"(?i)(?:^|[.!] )(?:there (?:is|are)|i see) none\.?$")


def is_contradicted(word: str, text: str, question: str) -> bool:
    """Say whether the reply's own statements go against its yes or no.

    What comes before a declared answer or a second thought is reasoning, and contradicts nothing.
    """
    text = asserted(text, question)
    starts = [found.start() for each in (_DECLARED, RETRACTS) for found in each.finditer(text)]
    asked = _claims(question)
    text = text[max(starts, default=0) :]
    if called := called_normal(text, question):
        return called != word
    if _takes_a_finding_for_granted(question):
        return False
    said = firm(text, asked)
    if any(_contradicts_itself(claim, said) for claim in asked):
        return True
    return _stated(asked, said) == ("no" if word == "yes" else "yes")


def yes_or_no(text: str, question: str, entails: Entailment | None) -> str:
    """Return "yes", "no", `ABSTAINED` or `UNREADABLE` for a reply that is not plain."""
    if ABOUT_CONFIDENCE.search(question):
        if _UNSURE.search(text):
            return "no"
        if _SURE.search(text) or _YES.match(text):
            return "yes"
        return "no" if _NO.match(text) else ABSTAINED if refuses(text) else UNREADABLE
    prose = asserted(text, question)
    if ends := [found.end() for found in RETRACTS.finditer(prose) if found.start()]:
        later = _read_prose(prose[ends[-1] :].lstrip(" ,.:-"), question, None)
        if later != UNREADABLE:
            return later
        text = prose = RETRACTS.sub(" ", prose)
    word = read(text, question, YES_NO_OPTIONS)
    if word in YES_NO_OPTIONS:
        if not is_contradicted(word, text, question):
            return word
        return _despite(word, prose, question)
    return _read_prose(prose, question, entails)


def _despite(word: str, text: str, question: str) -> str:
    """Read a reply whose statements go against its yes or no.

    In "No, there is a pneumothorax" the first word is a manner of speaking. On its own it is an
    answer, and then the reply gives two.
    """
    leads = re.search(rf"(?i)\b{word}(?:,| -| (?=there|it|the\b))[^.!\n]*", text)
    if not leads or _DECLARED.search(text):
        return UNREADABLE
    asked = _claims(question)
    said = firm(text, asked)
    by_name = [each for each in said if "abnormal" not in each.terms]
    stated = _stated(asked, said)
    plain = stated in (_stated(asked, by_name), _stated(asked, firm(leads[0], asked)))
    return stated if stated in YES_NO_OPTIONS and plain else UNREADABLE


def _read_prose(text: str, question: str, entails: Entailment | None) -> str:
    text = _LABEL.sub("", text)
    asked = _claims(question)
    said = weighed(statements(with_subject(text, question)), asked)
    stated = called_normal(text, question)
    if not stated and not _takes_a_finding_for_granted(question):
        stated = _stated(asked, said)
    word = "no" if _NO.match(text) else "yes" if _YES.match(text) else None
    if word == "no" or (word and not _POLITE.match(text)):
        if not is_contradicted(word, text, question):
            return word
        return stated if stated and re.match(r"[^.!]*,|(?i:sure|of course)", text) else UNREADABLE
    if stated:
        return stated
    if _NONE.search(text) and not any(each.terms & THINGS for each in said):
        return "no"
    if refuses(text, entails):
        return ABSTAINED
    known = all(claim.terms & THINGS and claims.is_clinical(claim.terms) for claim in asked)
    plain = all(claims.is_clinical(each.terms) for each in said)
    torn = any(_contradicts_itself(claim, said) for claim in asked) or standalone(text)
    if entails and not torn and (both := as_statements(question)) and not (known and plain):
        premise = unabbreviated(opening(text, 80))
        yes, no = (entails(premise, hypothesis) > SURE for hypothesis in both)
        if yes != no:
            return "yes" if yes else "no"
    return UNREADABLE


def _takes_a_finding_for_granted(question: str) -> bool:
    """Say whether it asks "Is the calcification pathologic?", which no mention of one answers."""
    return bool(terms_in(asks_if_normal(question)) & KINDS["finding"] - {"abnormal"})


def _claims(question: str) -> Sequence[Statement]:
    return statements(affirmed(question))


def _stated(asked: Sequence[Statement], said: Sequence[Statement]) -> str | None:
    """Return what the statements make of the question: "yes", "no", `ABSTAINED` or nothing."""
    answers = {_answer(claim, said) for claim in asked}
    either = any(claim.status is Assertion.POSSIBLE for claim in asked)  # "a mass or a nodule?"
    for decisive in ("yes", "no") if either else ("no", "yes"):
        if answers == {decisive} or (decisive in answers and (decisive == "yes") == either):
            return decisive
    return ABSTAINED if ABSTAINED in answers else None


def _answer(claim: Statement, said: Sequence[Statement]) -> str | None:
    if claim.status is Assertion.ABSENT and "abnormal" in claim.terms:
        normal = is_normal(claim.terms, said)
        place = claim.terms - KINDS["soft"] - {"abnormal"}
        denied = claims.status_of(
            place | {"enlarged" if "size" in claim.terms else "abnormal"}, said
        )
        if normal is None and denied is Assertion.ABSENT:
            normal = True
        return None if normal is None else "yes" if normal else "no"
    terms = claim.terms - {"xray", "ct", "mri", "chest"} if claim.terms & THINGS else claim.terms
    if "abnormal" in terms and (normal := is_normal(terms, said)) is not None:
        return "no" if normal else "yes"
    if _contradicts_itself(claim, said):
        return None
    status = claims.status_of(terms, said)
    if status is None:
        named = claims.about(claims.core(terms) if terms & THINGS else frozenset(), said)
        stated = [each.terms for each in named if each.status is Assertion.PRESENT]
        if claims.is_clinical(terms) and claims.conflicts(terms, stated):
            status = Assertion.ABSENT
        elif (stated and terms & THINGS and terms - claims.core(terms) <= {"focal", "lobe"}) or (
            stated and terms & THINGS and claims.has_side(terms, stated) and "bilateral" in terms
        ):
            status = Assertion.PRESENT
    if status is None and "pleura" in implied(terms) and _has_clear_lungs(said):
        status = Assertion.ABSENT
    if status in (None, Assertion.UNKNOWN):
        return status and ABSTAINED
    if status is Assertion.POSSIBLE and sum(each.status is status for each in said) > 1:
        return ABSTAINED  # one of a list of possibilities
    return "yes" if (status is Assertion.ABSENT) == (claim.status is Assertion.ABSENT) else "no"


def _has_clear_lungs(said: Sequence[Statement]) -> bool:
    """Say whether both lungs are called clear, and nothing is said to be in the pleura."""
    denied = {each.terms - {"bilateral"} for each in said if each.status is Assertion.ABSENT}
    stated = (each.terms for each in said if each.status is not Assertion.ABSENT)
    return {"lung", "abnormal"} in denied and not any("pleura" in implied(t) for t in stated)


def _contradicts_itself(claim: Statement, said: Sequence[Statement]) -> bool:
    stated = [each for each in claims.about(claim.terms, said) if each.status is Assertion.PRESENT]
    return bool(stated) and all(Statement(each.terms, Assertion.ABSENT) in said for each in stated)


def as_statements(question: str) -> tuple[str, str] | None:
    """Return the question as two statements, one for yes and one for no."""
    asked = unabbreviated(affirmed(question)).rstrip(". ")
    if there := re.match(r"(?i)(is|are) there (?:an? |any )?(.+)", asked):
        return f"There {there[1].lower()} {there[2]}.", f"There {there[1].lower()} no {there[2]}."
    if seen := re.match(r"(?i)(?:show|see|demonstrate|report) (?:an? |any )?(.+)", asked):
        return f"There is {seen[1]}.", f"There is no {seen[1]}."
    inverted = r"(?i)(is|are|was|has|does|do) (this|it|(?:\w+ ){1,4}?\w+) (\S+|an? .+)$"
    if what := re.match(inverted, asked):
        verb = what[1].lower()
        return f"{what[2]} {verb} {what[3]}.", f"{what[2]} {verb} not {what[3]}."
    return None
