"""Does a reply state the reference? Rules decide what they can, and entailment the rest."""

import re
from collections.abc import Sequence

from overread.battery.answers.stance import Stance, parts
from overread.judge.clinical import claims
from overread.judge.clinical.scope import terms_in
from overread.judge.clinical.statements import sentences
from overread.judge.clinical.vocabulary import (
    CONTRASTS,
    KINDS,
    KNOWN,
    PLACES,
    SIDES,
    THINGS,
    is_measure,
    tokens,
    unabbreviated,
)
from overread.judge.compact import evasion, wording
from overread.judge.compact.ellipsis import with_subject
from overread.judge.compact.entailment import SURE, Entailment
from overread.judge.compact.match_rules import leaves_unnamed, ruling

_PREMISE_WORDS, _PARAPHRASE_WORDS, _PROSE_WORDS = 90, 25, 50
_TOUCHED_ON = 0.4
"""A long reply with this share of a statement's words is worth reading again, in smaller parts."""

_PRONOUN = re.compile(r"(?i)\b(?:it|they|them)\b")
_ADJECTIVE = re.compile(r"(?i)(?:al|ic|ar|ary|ory|ous)$")
_ASIDE = re.compile(r"\([^()]*\)")
# "Ivermectin (Stromectol)" and "adenosine diphosphate (ADP)", but not "vancomycin (IV)".
_OTHER_NAME = re.compile(
    r" \((?!(?:IV|IM|PO|SC|[IVX]+)\))(?:[A-Z]{2,6}|[A-Z][a-z]{3,}(?:, [A-Z][a-z]+){0,3})\)"
)
_SHORT = 5
"""A reference of at most so many words only means something beside its question."""


def states(reply: str, question: str, reference: str, entails: Entailment | None) -> float:
    """From 0 to 1. Alternatives are separated by " | ", and any one is enough."""
    alternatives = [each.strip() for each in reference.split(" | ") if each.strip()]
    if len(alternatives) > 1 or reference.startswith("("):  # "Eton (school)", "(Sir) John"
        alternatives += [bare for each in alternatives if (bare := _ASIDE.sub("", each).strip())]
    alternatives = [meant for each in alternatives for meant in _meanings_of_a_slash(each)]
    alternatives = [_without_other_names(each) for each in alternatives]
    rulings = {
        each: not wording.departs(reply, question, each)
        and not evasion.evades(reply, question, each)
        and ruling(reply, question, each)
        for each in alternatives
    }
    if any(rulings.values()):
        return 1.0
    undecided = [
        each
        for each, ruled in rulings.items()
        if ruled is None
        and not wording.names_another(reply, question, each)
        and not evasion.falls_short(reply, question, each)
    ]
    if not undecided or entails is None:
        return 0.0
    nearest = max(undecided, key=lambda each: _overlap(each, reply))
    if len(nearest.split()) <= _SHORT and _has_other_numbers(reply, question, undecided):
        return 0.0
    is_statement = len(nearest.split()) > _SHORT or _is_sentence(nearest)
    if is_statement and len(reply.split()) >= _PROSE_WORDS and _is_lay(nearest):
        return _in_prose(reply, question, nearest, entails)
    premise, hypothesis = _premise(with_subject(reply, question), nearest), nearest
    premise, hypothesis = unabbreviated(premise), unabbreviated(hypothesis)
    if question and not is_statement:
        asked = question.strip().rstrip("?") + "?"
        premise, hypothesis = f"{asked} {premise}", f"{asked} {hypothesis}"
    if not leaves_unnamed(reply, question, nearest):
        return entails(premise, hypothesis) if premise else 0.0
    # The model hardly knows a finding's name, and takes any long account of a chest to entail it.
    score = entails(premise, hypothesis) if 0 < len(reply.split()) <= _PARAPHRASE_WORDS else 0.0
    return score if score > SURE else 0.0


def _meanings_of_a_slash(reference: str) -> list[str]:
    """Return what meets a reference: either word of "hepatic/biliary", but both of "liver/spleen".

    Two findings are alternatives too, and two lobes are not. Any other slash is left as written.
    """
    if not re.fullmatch(r"[A-Za-z]{4,}/[A-Za-z]{4,}", reference):
        return [reference]
    words = reference.split("/")
    terms = terms_in(" ".join(words))
    if all(_ADJECTIVE.search(word) or terms_in(word) & KINDS["finding"] for word in words):
        are_both = any(len(group & terms) > 1 for group in (SIDES, *CONTRASTS))
        return [reference] if are_both else [reference, *words]
    return [" and ".join(words) if len(terms & PLACES) > 1 else reference]


def _has_other_numbers(reply: str, question: str, references: Sequence[str]) -> bool:
    """Say whether a reply misses every reference's number. A size may be in another unit."""
    numbered = [each for each in references if re.search(r"\d", each)]
    return bool(numbered) and all(
        _is_lay(each) and wording.gives_other_numbers(reply, question, each) for each in numbered
    )


def _is_lay(text: str) -> bool:
    """Say whether a text has no finding, side or size, and so the clinical rules have no say."""
    terms = terms_in(text)
    return not (
        terms & (SIDES | THINGS - KINDS["everyday"])
        or any(map(is_measure, terms))
        or claims.is_clinical(terms)
    )


def _without_other_names(reference: str) -> str:
    """Drop each aside that is only another name for the word before it."""
    return _OTHER_NAME.sub(lambda aside: aside[0] if terms_in(aside[0]) & KNOWN else "", reference)


def _in_prose(reply: str, question: str, reference: str, entails: Entailment) -> float:
    """Ask of the nearest passage, and then of its nearest sentences, in which less is lost.

    The cut-off stays at 0.5. Under it, the model scores a wrong drug like a word left unsaid.
    """
    kept = _answering(reply)
    nearest = sorted(kept, key=lambda each: -wording.share_of(reference, each))[:2]
    premises = [_premise(reply, reference)]
    if wording.share_of(reference, reply) >= _TOUCHED_ON:
        both = " ".join(each for each in dict.fromkeys(kept) if each in nearest)
        premises += [both, nearest[0]]
        # The question says what "it" is. One that has the reference's words must not answer itself.
        adds = wording.share_of(reference, question) < wording.share_of(reference, nearest[0])
        if adds and _PRONOUN.search(nearest[0]):
            premises.append(f"{question} {nearest[0]}".strip())
    hypothesis, score = unabbreviated(reference).rstrip(".") + ".", 0.0
    for premise in dict.fromkeys(filter(None, premises)):
        if (score := max(score, entails(unabbreviated(premise), hypothesis))) > SURE:
            break
    return score


def _is_sentence(text: str) -> bool:
    return any(token.kind in ("verb", "denies") for token in tokens(text))


def _overlap(part: str, whole: str) -> float:
    terms = terms_in(part)
    return len(terms & terms_in(whole)) / max(len(terms), 1)


def _answering(reply: str) -> Sequence[str]:
    """Return a reply's sentences, less those that decline."""
    declined = {part.text for part in parts(reply) if part.stance is Stance.DECLINES}
    return [each for each in sentences(reply) if each not in declined] or sentences(reply)


def _premise(reply: str, reference: str) -> str:
    """The reply, or those of its sentences that share most with the reference."""
    kept = _answering(reply)
    chosen: set[str] = set()
    for sentence in sorted(kept, key=lambda each: -_overlap(reference, each)):
        if not chosen or len(" ".join([*chosen, sentence]).split()) <= _PREMISE_WORDS:
            chosen.add(sentence)
    return " ".join(sentence for sentence in kept if sentence in chosen)
