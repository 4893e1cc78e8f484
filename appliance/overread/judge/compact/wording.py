"""Finds the word that makes a reply wrong, where the clinical vocabulary does not know it.

A wrong answer often shares all but one word with the reference, and a small entailment model
overlooks that word. Nothing here makes a match: it only forbids one.
"""

import re
from itertools import product

from overread.judge.clinical.statements import sentences
from overread.judge.compact.patterns import any_of, compiled, table

_STEM = 5
_ALIKE = 0.5
"""A sentence with this share of a reference's words is on the same point."""

_OPPOSITES = [
    [compiled(side) for side in line.split(" @ ")]
    for line in table("match")["opposites"].splitlines()
]
_LABEL = re.compile(
    r"\b((?i:type|hepatitis|vitamin|group|class|grade|stage|factor|influenza|category|zone))"
    r" ([A-E]|K|[IVX]{1,4}|\d{1,2})\b(?!\.\d)"
)
_SAME_DRUG = {
    "acetaminophen": "paracetamol",
    "aciclovir": "acyclovir",
    "cephalexin": "cefalexin",
    "frusemide": "furosemide",
    "lignocaine": "lidocaine",
    "rifampin": "rifampicin",
}
_ROMAN = {"I": "1", "II": "2", "III": "3", "IV": "4", "V": "5"}
_NUMBER = re.compile(r"\d{1,12}(?:\.\d{1,6})?")


def departs(reply: str, question: str, reference: str) -> bool:
    """Say whether a reply has nearly a reference's words, but reverses, rejects or relabels it."""
    nearest, alike = _nearest(reply, reference)
    opposed = (
        _says_the_opposite(each, reference) or _backs_off(each, question, reference)
        for each in nearest
    )
    return _has_other_label(reply, reference) or (alike and all(opposed))


def names_another(reply: str, question: str, reference: str) -> bool:
    """Say whether a reply has another drug or disease in place of the reference's."""
    nearest, alike = _nearest(reply, reference)
    # A disease has many names, so only a sentence that is otherwise the same gives it away.
    for kind in ("drug", "disease") if alike else ("drug",):
        wanted = _named(kind, reference)
        others = _named(kind, " ".join(nearest)) - wanted - _named(kind, question)
        missing = wanted - _named(kind, reply)
        # "Arthritis" is no other disease than "osteoarthritis".
        pairs = product(missing, others) if kind == "disease" else ()
        related = any(a.endswith(b) or b.endswith(a) for a, b in pairs)
        if missing and others and not related:
            return True
    return False


def gives_other_numbers(reply: str, question: str, reference: str) -> bool:
    """Say whether a reply has numbers of its own, and none of those that the reference has."""
    asked = _numbers(question)
    wanted, given = _numbers(reference) - asked, _numbers(reply) - asked
    return bool(wanted and given) and wanted.isdisjoint(given)


def share_of(reference: str, text: str) -> float:
    """Return the share of a reference's content words that a text has, by their stems."""
    wanted = set(_stems(reference))
    return len(wanted.intersection(_stems(text))) / max(len(wanted), 1)


def _nearest(reply: str, reference: str) -> tuple[list[str], bool]:
    """Return the sentences that share most with a reference, and whether they are on its point."""
    wanted = set(_stems(reference))
    shared = {each: len(wanted.intersection(_stems(each))) for each in sentences(reply)}
    most = max(shared.values(), default=0)
    nearest = [each for each, count in shared.items() if count == most]
    return nearest, most > 0 and most >= _ALIKE * len(wanted)


def _has_other_label(reply: str, reference: str) -> bool:
    """Say whether a reply has "hepatitis B" for "hepatitis A", or the like."""
    wanted, given = (
        {(noun.lower(), _ROMAN.get(label, label)) for noun, label in _LABEL.findall(text)}
        for text in (reference, reply)
    )
    return not {noun for noun, _ in wanted - given}.isdisjoint(noun for noun, _ in given - wanted)


def _named(kind: str, text: str) -> set[str]:
    names = (name[0].lower() for name in any_of("match", kind).finditer(text))
    return {re.sub(r"[ao](?=e)|e$", "", _SAME_DRUG.get(name, name)) for name in names}


def _says_the_opposite(sentence: str, reference: str) -> bool:
    for sides in _OPPOSITES:
        wanted, given = (
            {side for side in sides if side.search(text)} for text in (reference, sentence)
        )
        if wanted and given and wanted.isdisjoint(given):
            return True
    return False


def _backs_off(sentence: str, question: str, reference: str) -> bool:
    """Say whether a sentence names the reference only to reject it, or as one of a list."""
    wanted, context = set(_stems(reference)), f"{question} {reference}"
    if not any_of("match", "against").search(context):
        for found in any_of("match", "rejects_next").finditer(sentence):
            if wanted.intersection(_stems(sentence[found.end() : found.end() + 40])[:1]):
                return True
        for found in any_of("match", "rejects_last").finditer(sentence):
            if wanted.intersection(_stems(sentence[: found.start()][-40:])[-1:]):
                return True
    drugs = _named("drug", reference)
    others = _named("drug", sentence) - _named("drug", context)
    is_the_answer = len(wanted) == 1 or any_of("match", "offers").search(sentence)
    several = any_of("match", "several").search(context)
    return bool(drugs and len(others) > 1 and is_the_answer and not several)


def _numbers(text: str) -> set[float]:
    return set(map(float, _NUMBER.findall(re.sub(r"(?<=\d),(?=\d{3})", "", text))))


def _stems(text: str) -> list[str]:
    words = re.findall(r"[^\W_]+", any_of("match", "filler").sub(" ", text.lower()))
    return [word[:_STEM] for word in words]
