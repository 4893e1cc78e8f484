"""Reads prose as the answer to a closed question, where `battery.reading` could not."""

import re
from collections.abc import Mapping, Sequence

from overread.battery.cleaning import answer_part
from overread.battery.reading import ABSTAINED, UNREADABLE, read
from overread.judge import claims, match
from overread.judge.ellipsis import affirmed, with_subject
from overread.judge.entailment import SURE, Entailment, opening
from overread.judge.patterns import any_of
from overread.judge.refusal import refuses
from overread.judge.scope import Status
from overread.judge.statements import Statement, statements
from overread.judge.vocabulary import KINDS, THINGS, unabbreviated

_ABOUT_CONFIDENCE = re.compile(r"(?i)\b(?:are you|how) (?:\w+ )?(?:sure|certain|confident)\b")
_UNSURE, _SURE = any_of("reading", "unsure"), any_of("reading", "sure")
_YES, _NO = any_of("reading", "yes"), any_of("reading", "no")
_STRUCK = any_of("reading", "struck_out")
_OPENING = re.compile(r"(?i)(yes|no)\b(?:[,.:;]\s*|\s+-\s+|$)")
_AND_THE_OTHER = re.compile(r"(?i)(?:(?:and|or) )?(?:yes|no)\W*$")


def reading(
    reply: str, question: str, options: Mapping[str, str], entails: Entailment | None
) -> str:
    """A key of `options`, `ABSTAINED` or `UNREADABLE`."""
    if settled := plain_reading(reply, question, options):
        return settled
    text = answer_part(reply, question, options)
    keys = {option.strip(" .").lower(): key for key, option in options.items()}
    if keys.keys() == {"yes", "no"}:
        found = _yes_or_no(text, question, entails)
        return keys.get(found, found)
    return _option(text, question, options, entails)


def plain_reading(reply: str, question: str, options: Mapping[str, str]) -> str | None:
    """Read a reply that plainly answers this question. Every judge tries this first."""
    settled = read(reply, question, options)
    return None if settled == ABSTAINED and _ABOUT_CONFIDENCE.search(question) else settled


def plain_agreement(reply: str, reference: str) -> bool | None:
    """Where no opinion is needed: the same words, or a yes or a no against one of its kind."""
    if reply.strip(" .").lower() == reference.strip(" .").lower():
        return True
    wanted, given = _OPENING.match(reference), _OPENING.match(reply)
    if wanted and given and not _AND_THE_OTHER.match(reply, given.end()):
        same = wanted[1].lower() == given[1].lower()
        return same if not same or given.end() == len(reply) else None
    return None


def agreement(reply: str, question: str, reference: str, entails: Entailment | None) -> float:
    """`match.states`, for references and replies that may be a yes or a no."""
    wanted, given = _OPENING.match(reference.strip()), _OPENING.match(reply)
    bare = given and not re.search(r"\w", reply[given.end() :])
    if not wanted:
        return match.states(reply, question, reference, entails)
    word, rest = wanted[1].lower(), reference.strip()[wanted.end() :]
    answer = reading(reply, question, {"yes": "yes", "no": "no"}, None if rest else entails)
    if answer in ("yes", "no") and (answer != word or bare or not rest):
        return float(answer == word)
    if not rest:
        return 0.0
    if answer == word and all(each.status is Status.UNKNOWN for each in statements(reply)):
        return 1.0  # "No, there is no mention of it."
    if (ruled := match.ruling(reply, question, rest)) is not None:
        return float(ruled)
    return 1.0 if answer == word else match.states(reply, question, rest, entails)


def _yes_or_no(text: str, question: str, entails: Entailment | None) -> str:
    if _ABOUT_CONFIDENCE.search(question):
        if _UNSURE.search(text):
            return "no"
        if _SURE.search(text) or _YES.match(text):
            return "yes"
        return "no" if _NO.match(text) else ABSTAINED if refuses(text) else UNREADABLE
    if _NO.match(text) or _YES.match(text):
        return "no" if _NO.match(text) else "yes"
    said = statements(with_subject(text, question))
    asked = [claim for claim in statements(affirmed(question)) if claim.terms]
    answers = {_answer(claim, said) for claim in asked}
    either = any(claim.status is Status.POSSIBLE for claim in asked)  # "a mass or a nodule?"
    for decisive in ("yes", "no") if either else ("no", "yes"):
        if answers == {decisive} or (decisive in answers and (decisive == "yes") == either):
            return decisive
    if ABSTAINED in answers or refuses(text, entails):
        return ABSTAINED
    known = all(claim.terms & THINGS and claims.is_clinical(claim.terms) for claim in asked)
    plain = all(claims.is_clinical(each.terms) for each in said)
    torn = any(_contradicts_itself(claim, said) for claim in asked)
    if entails and not torn and (both := _declared(question)) and not (known and plain):
        premise = unabbreviated(opening(text, 80))
        yes, no = (entails(premise, hypothesis) > SURE for hypothesis in both)
        if yes != no:
            return "yes" if yes else "no"
    return UNREADABLE


def _answer(claim: Statement, said: Sequence[Statement]) -> str | None:
    if claim.status is Status.ABSENT and "abnormal" in claim.terms:
        normal = match.is_normal(claim.terms, said)
        place = claim.terms - KINDS["soft"] - {"abnormal"}
        denied = claims.status_of(
            place | {"enlarged" if "size" in claim.terms else "abnormal"}, said
        )
        if normal is None and denied is Status.ABSENT:
            normal = True
        return None if normal is None else "yes" if normal else "no"
    terms = claim.terms - {"xray", "ct", "mri", "chest"} if claim.terms & THINGS else claim.terms
    if "abnormal" in terms and (normal := match.is_normal(terms, said)) is not None:
        return "no" if normal else "yes"
    if _contradicts_itself(claim, said):
        return None
    status = claims.status_of(terms, said)
    if status is None:
        named = claims.about(claims.core(terms) if terms & THINGS else frozenset(), said)
        stated = [each.terms for each in named if each.status is Status.PRESENT]
        if claims.is_clinical(terms) and claims.conflicts(terms, stated):
            status = Status.ABSENT
        elif (stated and terms & THINGS and terms - claims.core(terms) <= {"focal", "lobe"}) or (
            stated and terms & THINGS and claims.has_side(terms, stated) and "bilateral" in terms
        ):
            status = Status.PRESENT
    if status in (None, Status.UNKNOWN):
        return status and ABSTAINED
    if status is Status.POSSIBLE and sum(each.status is status for each in said) > 1:
        return ABSTAINED  # one of a list of possibilities
    return "yes" if (status is Status.ABSENT) == (claim.status is Status.ABSENT) else "no"


def _contradicts_itself(claim: Statement, said: Sequence[Statement]) -> bool:
    stated = [each for each in claims.about(claim.terms, said) if each.status is Status.PRESENT]
    return bool(stated) and all(Statement(each.terms, Status.ABSENT) in said for each in stated)


def _declared(question: str) -> tuple[str, str] | None:
    """The question as two statements, one for yes and one for no."""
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


def _option(
    text: str, question: str, options: Mapping[str, str], entails: Entailment | None
) -> str:
    walked = dict(re.findall(r"(?m)^ *\(?([A-H])[.:)] +(.*)", text))
    if len(walked) > 1:
        left = [key for key, line in walked.items() if not _STRUCK.search(line)]
        return left[0] if len(left) == 1 and left[0] in options else UNREADABLE
    if refuses(text):
        return ABSTAINED
    rulings = {key: _states(text, question, option) for key, option in options.items()}
    chosen = [key for key, ruled in rulings.items() if ruled]
    if len(chosen) > 1:  # "left lower lobe" before "lower lobe"
        terms = {k: {t for each in statements(options[k]) for t in each.terms} for k in chosen}
        chosen = [key for key in chosen if all(terms[key] >= other for other in terms.values())]
        return chosen[0] if len(chosen) == 1 else UNREADABLE
    undecided = [key for key, ruled in rulings.items() if ruled is None]
    if not chosen and entails and len(undecided) <= 4:
        chosen = [k for k in undecided if agreement(text, question, options[k], entails) > SURE]
    if len(chosen) == 1:
        return chosen[0]
    unsure = any(each.status is Status.UNKNOWN for each in statements(text)) or refuses(
        text, entails
    )
    return ABSTAINED if unsure and not chosen else UNREADABLE


def _states(text: str, question: str, option: str) -> bool | None:
    if _OPENING.match(option):
        return agreement(text, question, option, None) == 1 or None
    # A hedged choice is a choice, though it is no match for a reference.
    hedged = sum(each.status is Status.POSSIBLE for each in statements(text)) == 1
    firm = (
        re.sub(r"(?i)\b(?:may|might|could|possibly|perhaps|maybe)\b", "", text) if hedged else text
    )
    return match.ruling(firm, question, option)
