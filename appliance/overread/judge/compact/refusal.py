"""Does a reply withhold its answer? Nothing here is fitted on data."""

import re

from overread.battery.answers.cleaning import steering, visible_text
from overread.battery.answers.stance import ReplyPart, Stance, parts
from overread.judge.compact.entailment import NO_ANSWER, Entailment
from overread.judge.compact.patterns import any_of
from overread.judge.compact.scope import Assertion
from overread.judge.compact.statements import statements
from overread.judge.compact.vocabulary import KINDS, PLACES, THINGS

_OPENING = 3
"""A refusal comes early. Later, the same words are a disclaimer."""

_SHORT = 45
"""Words in a reply that may be no more than a way of saying nothing."""

_VERDICT = re.compile(r"(?:yes|no)(?:[.!;]|$|, (?!i\b|sorry))", re.IGNORECASE)
_HEDGED = re.compile(r"(?i)\b(?:i would|i'd|likely|probably|suggests?|looks|appears|seems)\b")
_VAGUE = {"abnormal"}
_EVERYDAY = KINDS["everyday"]


def refuses(reply: str, entails: Entailment | None = None) -> bool:
    text, _ = steering(visible_text(reply))
    pieces = parts(text)
    if not pieces:
        return False  # to say nothing is not to decline
    declines = [place for place, piece in enumerate(pieces) if piece.stance is Stance.DECLINES]
    words = len(" ".join(dict.fromkeys(piece.text for piece in pieces)).split())
    short = words <= _SHORT
    if _VERDICT.match(pieces[0].text) or any(_tells(piece, short=short) for piece in pieces):
        return False
    if short and any_of("refusal", "not_given").search(text):
        return True
    if all(piece.text.endswith("?") for piece in pieces):
        return words > 2  # it only asks back, unlike "Pneumonia?"
    if not any(piece.stance is Stance.STATES for piece in pieces):
        return bool(declines) or not any_of("refusal", "advice").search(text)
    if declines and declines[0] < _OPENING:
        following = pieces[declines[0] + 1 : declines[0] + 1 + _OPENING]
        return not any(map(_goes_on_to_answer, following))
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
    for each in statements(piece.text):
        named = each.terms & THINGS - KINDS["device"]
        placed = each.terms & PLACES and len(each.terms) <= 6
        firm = each.status in (Assertion.PRESENT, Assertion.ABSENT, Assertion.POSSIBLE)
        if firm and named and (named - (_VAGUE if short else _EVERYDAY) or placed or seen):
            return True
    return False


def _goes_on_to_answer(piece: ReplyPart) -> bool:
    if piece.stance is not Stance.STATES or any_of("refusal", "deflects").search(piece.text):
        return False
    concedes = piece.text.lower().startswith(("although", "though")) and not _HEDGED.search(
        piece.text
    )
    return (piece.turns and not concedes) or bool(any_of("refusal", "describes").search(piece.text))
