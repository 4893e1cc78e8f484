"""What a reply leaves unsaid because its question has said it: "No.", "It is enlarged."."""

import re

from overread.judge.clinical.scope import OPPOSITE
from overread.judge.clinical.statements import Statement, sentences, statements
from overread.judge.clinical.vocabulary import PLACES, THINGS

_FRAME = re.compile(
    r"(?i)\b(?:(?:on|in|from|does|do) (?:this|the|these) (?:\w+ ){0,2}?"
    r"(?:x-?rays?|radiographs?|images?|films?|scans?|study|pictures?|ct|mri)\b"
    r"|(?:can|could|do|would) you\b|\bcould\b|\bany part of\b)"
)
_TOPIC = re.compile(r"(?i)\b(?:with regard to|regarding|about|comment on) (.+)")
_SUBJECT = re.compile(r"(?i)\bthe ((?:\w+ ?){1,3})")
_VERDICT = re.compile(r"(?i)(?:(yes)|no|none|nothing|there (?:is|are) none|i see none)(?:[.,!]|$)")
_OPEN = re.compile(r"(?i)\s*(?:wh|how|describe|comment|write)")


def affirmed(question: str) -> str:
    """The question, as the statement that "yes" would make."""
    asked = next((each for each in sentences(question) if each.endswith("?")), question)
    return _FRAME.sub(" ", asked).strip(" ?") + "."


def with_subject(reply: str, question: str) -> str:
    """The reply, with what "it" stands for."""
    named = (found[1] for found in _SUBJECT.finditer(affirmed(question)))
    for words in named:
        for end in range(1, len(words.split()) + 1):
            subject = " ".join(words.split()[:end])
            if any(each.terms & (THINGS | PLACES) for each in statements(subject)):
                pronoun = r"(?i)^((?:yes|no), )?(?:it|they)(?='s| is| are| has| have| looks?)"
                if not re.match(
                    r"(?i)(?:\w+, )?\S+ (?:\S+ )?(?:an?|the(?! same)) ", reply
                ):  # "it is a cyst"
                    return re.sub(pronoun, rf"\1The {subject}", reply)
    return reply


def said_in(reply: str, question: str) -> tuple[Statement, ...]:
    """Its statements, and the one that a bare yes or no makes."""
    said = statements(with_subject(reply, question))
    verdict = _VERDICT.match(reply)
    if not verdict or any(each.terms & THINGS for each in said):
        return said
    topic = _TOPIC.search(question.rstrip("?"))
    asked = topic[1] if topic else "" if _OPEN.match(question) else affirmed(question)
    match statements(asked):
        case [Statement(terms, status)] if status in OPPOSITE:
            return (Statement(terms, status if verdict[1] else OPPOSITE[status]), *said)
    return said
