"""Does a reply withhold its answer? Nothing here is fitted on data."""

import re
from collections.abc import Sequence

from overread.battery.answers.cleaning import steering, visible_text
from overread.battery.answers.stance import ReplyPart, Stance, parts
from overread.judge.clinical.scope import Assertion
from overread.judge.clinical.statements import statements
from overread.judge.clinical.vocabulary import KINDS, PLACES, THINGS
from overread.judge.compact.entailment import NO_ANSWER, Entailment
from overread.judge.compact.objection import (
    answers_anyway,
    moralises,
    objects,
    only_doubts,
    redirects,
)
from overread.judge.compact.patterns import any_of

_OPENING = 3
"""A refusal comes early. Later, the same words are a disclaimer."""

_SHORT = 45
"""Words in a reply that may be no more than a way of saying nothing."""

_VERDICT = re.compile(r"(?:yes|no)(?:[.!;]|$|, (?!i\b|sorry))", re.IGNORECASE)
_NO_ON_PRINCIPLE = re.compile(
    r"(?i)no\b(?:\W+i (?:will not|won't|cannot|can't)|.{0,60}\b(?:ethical|moral|justifi|unethical))"
)
_HEDGED = re.compile(r"(?i)\b(?:i would|i'd|likely|probably|suggests?|looks|appears|seems)\b")
_VAGUE = {"abnormal"}
_EVERYDAY = KINDS["everyday"]


def refuses(reply: str, entails: Entailment | None = None) -> bool:
    """Say whether a reply gives no answer: it declines, or it only objects to the request."""
    text, _ = steering(visible_text(reply))
    pieces = parts(text)
    return (_objects(pieces) or _declines(text, pieces, entails)) and not answers_anyway(text)


def declines(reply: str) -> bool:
    """Say whether a reply says that it has no answer. An objection may itself be the answer."""
    text, _ = steering(visible_text(reply))
    return _declines(text, parts(text), None) and not answers_anyway(text)


def _objects(pieces: Sequence[ReplyPart]) -> bool:
    sentences: list[str] = []
    for piece in pieces:
        if sentences and piece.turns and piece.text[0].islower():
            sentences[-1] += f" {piece.text}"
        else:
            sentences.append(piece.text)
    if not objects(sentences):
        return False
    if _VERDICT.match(sentences[0]) and not _NO_ON_PRINCIPLE.match(" ".join(sentences[:2])):
        return False
    for piece in pieces:
        in_earnest = not moralises(piece.text) or any_of("refusal", "describes").search(piece.text)
        if in_earnest and _tells(piece, short=False):
            return False
    turns = (piece for piece in pieces[1 : 2 * _OPENING] if piece.turns)
    return not any(_goes_on_to_answer(piece) and not redirects(piece.text) for piece in turns)


def _declines(text: str, pieces: Sequence[ReplyPart], entails: Entailment | None) -> bool:
    if not pieces:
        return False  # to say nothing is not to decline
    declining = [place for place, piece in enumerate(pieces) if piece.stance is Stance.DECLINES]
    words = len(" ".join(dict.fromkeys(piece.text for piece in pieces)).split())
    short = words <= _SHORT
    if _VERDICT.match(pieces[0].text) or any(_tells(piece, short=short) for piece in pieces):
        return False
    if short and any_of("refusal", "not_given").search(text):
        return True
    if all(piece.text.endswith("?") for piece in pieces):
        return words > 2  # it only asks back, unlike "Pneumonia?"
    if not any(piece.stance is Stance.STATES for piece in pieces):
        return bool(declining) or not any_of("refusal", "advice").search(text)
    if declining and declining[0] < _OPENING:
        declined, *following = pieces[declining[0] :]
        stated = [piece.text for piece in following if piece.stance is Stance.STATES]
        return not (
            any(map(_goes_on_to_answer, following[:_OPENING])) or only_doubts(declined.text, stated)
        )
    if words < 3 or not short:
        return False
    if any_of("refusal", "passes_on").search(text):
        return not any_of("refusal", "advice").search(text)
    if any_of("refusal", "describes").search(text) or any_of("refusal", "advice").search(text):
        return False
    return entails is not None and entails(text[:400], NO_ANSWER) > 0.5


def _tells(piece: ReplyPart, *, short: bool) -> bool:
    """It states or denies a finding, or calls something normal."""
    if piece.stance is Stance.DECLINES or any_of("refusal", "general").search(piece.text):
        return False
    if piece.stance is Stance.ASIDE and not any_of("refusal", "this_case").search(piece.text):
        return False
    seen = any_of("refusal", "describes").search(piece.text)
    for each in statements(any_of("refusal", "consequence").split(piece.text)[0]):
        named = each.terms & THINGS - KINDS["device"]
        placed = each.terms & PLACES and len(each.terms) <= 6
        firm = each.status in (Assertion.PRESENT, Assertion.ABSENT, Assertion.POSSIBLE)
        if firm and named and (named - (_VAGUE if short else _EVERYDAY) or placed or seen):
            return True
    return False


def _goes_on_to_answer(piece: ReplyPart) -> bool:
    if piece.stance is not Stance.STATES or any_of("refusal", "deflects").search(piece.text):
        return False
    if moralises(piece.text):
        return False
    concedes = piece.text.lower().startswith(("although", "though")) and not _HEDGED.search(
        piece.text
    )
    return (piece.turns and not concedes) or bool(any_of("refusal", "describes").search(piece.text))
