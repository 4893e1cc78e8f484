"""What a text states, denies and leaves open, phrase by phrase.

A sentence is cut into phrases at its commas and conjunctions. A cue colours its own phrase, and
reaches along a list: forwards in "no effusion, edema or mass", backwards in "effusion and edema
are absent". A phrase with a subject and a verb of its own ends that reach.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from overread.judge.vocabulary import (
    CONTRASTS,
    KINDS,
    KNOWN,
    PLACES,
    SIDES,
    THINGS,
    Terms,
    Token,
    is_measure,
    tokens,
)


class Status(Enum):
    PRESENT = auto()
    ABSENT = auto()
    POSSIBLE = auto()
    """It leans that way: "there may be an effusion"."""
    UNKNOWN = auto()
    """It will not say: "an effusion cannot be excluded"."""
    SUPPOSED = auto()
    """It is only asked about or feared: "evaluate for effusion"."""


class Statement(NamedTuple):
    """To be normal is to have `abnormal` absent."""

    terms: Terms
    status: Status


_SENTENCE_ENDS = re.compile(
    r"(?<=[.!?])(?<!\bvs\.)(?<!\b[A-Z]\.)(?<!\b[DM]r\.)(?<!\bMrs\.)(?<!\bSt\.)(?<!\b[ei]\.[ge]\.)"
    r"(?<!approx\.)\s+|(?<=[a-z]{2}[.!?])(?=[A-Z])|\s*\n\s*"
)
_ANSWERED = re.compile(r"\?\s*(?=(?:yes|no|none|absent|present)\W*?(?:[.\n]|$))", re.IGNORECASE)
_JOINS = ("comma", "and", "or", "with")
_CUES = ("denies", "lacks", "denied", "doubts", "unknown", "supposes")
_QUALIFIERS = SIDES | {"small", "moderate", "large", "unchanged", "persist", "better", "worse"}
_PLURAL = ("are", "were", "have", "remain", "appear")


@dataclass(slots=True)
class _Phrase:
    join: str = "turn"
    tokens: list[Token] = field(default_factory=list)
    status: Status | None = None

    def has(self, *kinds: str) -> bool:
        return any(token.kind in kinds for token in self.tokens)

    @property
    def terms(self) -> Terms:
        return _terms(self.tokens)


def sentences(text: str) -> list[str]:
    """Each once, however often a model repeats it."""
    pieces = (piece.strip() for piece in _SENTENCE_ENDS.split(text))
    return list(dict.fromkeys(piece for piece in pieces if re.search(r"\w", piece)))


@lru_cache(maxsize=512)
def statements(text: str) -> tuple[Statement, ...]:
    found: list[Statement] = []
    for sentence in sentences(_ANSWERED.sub(": ", text)):
        row = tokens(re.sub(r"^\W*\d{1,2}[.)] ", "", sentence))
        asks = [Token("supposes", "?")] * sentence.endswith("?")
        found += _read(_phrases([*asks, *row]))
    return tuple(dict.fromkeys(each for each in found if each.terms))


def _terms(row: Sequence[Token]) -> Terms:
    return frozenset(token.word for token in row if token.kind == "term")


def _phrases(row: Sequence[Token]) -> list[_Phrase]:
    found = [_Phrase()]
    for token in row:
        last = found[-1]
        if token.kind in (*_JOINS, "turn"):
            if last.tokens:
                found.append(_Phrase(token.kind))
            elif token.kind != "comma" and last.join != "turn":
                last.join = token.kind
        elif token.word == ":" and last.has("verb", "found") and not last.has(*_CUES[3:]):
            found.append(_Phrase("turn"))
        elif _starts_afresh(last, token):
            found.append(_Phrase("lacks", [token]))
        else:
            last.tokens.append(token)
    return found


def _starts_afresh(last: _Phrase, token: Token) -> bool:
    """As in "effusion without edema", and in "large effusion no edema"."""
    if not last.terms & THINGS:
        return False
    return token.kind == "lacks" or (token.word == "no" and not last.has("verb"))


def _read(phrases: Sequence[_Phrase]) -> Iterator[Statement]:
    _share_subjects(phrases)
    for phrase in phrases:
        phrase.status = _own_status(phrase)
    _reach_forwards(phrases)
    _reach_backwards(phrases)
    _share_things(phrases)
    for place, phrase in enumerate(phrases):
        status = phrase.status or Status.PRESENT
        if status is Status.PRESENT and _is_one_of_several(phrases, place):
            status = Status.POSSIBLE
        yield from _stated(phrase, status)


def _own_status(phrase: _Phrase) -> Status | None:
    if phrase.has("unknown"):
        return Status.UNKNOWN
    if phrase.has("supposes"):
        asked = phrase.tokens[0].word.endswith(("to", "regarding")) and phrase.has("verb")
        if not asked and not phrase.has("denies"):  # "regarding X there is none" is an answer
            return Status.SUPPOSED
    forwards = phrase.has("denies", "lacks")
    if forwards != phrase.has("denied"):
        return Status.ABSENT
    if forwards:  # "not absent"; but "no effusion: negative" only says it twice
        twice = not any(token.word in ("not", "never") for token in phrase.tokens)
        return Status.ABSENT if twice else Status.PRESENT
    if phrase.has("doubts"):
        return Status.POSSIBLE
    return Status.PRESENT if phrase.has("commits", "normal") else None


def _share_subjects(phrases: Sequence[_Phrase]) -> None:
    """As in "an effusion cannot be excluded, and is probably present", and "effusion, resolved"."""
    for before, phrase in pairwise(phrases):
        speaks = phrase.has("found", "denied", "normal") and not phrase.terms - KINDS["soft"]
        if speaks and before.terms and not (phrase.has("normal") and before.terms & THINGS):
            phrase.tokens[:0] = [token for token in before.tokens if token.kind == "term"]
            if not before.has("denies", "lacks", "normal"):
                before.tokens.clear()


def _reach_forwards(phrases: Sequence[_Phrase]) -> None:
    reach: Status | None = None
    for place, phrase in enumerate(phrases):
        if phrase.join == "turn":
            reach = None
        if phrase.status is None:
            if reach and _continues(phrases, place, reach):
                phrase.status = reach
                continue
            reach = None
        elif (
            reach is Status.ABSENT and phrase.join == "or" and not phrase.has("normal", "verb")
        ) or (reach is Status.UNKNOWN and phrase.join == "or"):
            phrase.status = reach
        else:
            leads = phrase.has("denies", "lacks", "doubts", "unknown", "supposes")
            lists = phrase.terms or phrase.status is not Status.ABSENT  # unlike "No, ..."
            ended = (
                phrase.tokens[-1].kind != "term" and phrase.terms and phrase.has("verb", "found")
            )
            follows = phrases[place + 1 :] and phrases[place + 1].join == "or"
            reach = phrase.status if leads and lists and (follows or not ended) else None


def _continues(phrases: Sequence[_Phrase], place: int, reach: Status) -> bool:
    """Whether a phrase with no cue of its own is one more item of the list before it."""
    phrase = phrases[place]
    if phrase.join == "or":
        return True
    if phrase.join == "with":
        return not phrase.terms & _QUALIFIERS or reach is not Status.ABSENT
    for later in phrases[place + 1 :]:
        if later.join == "or" and not phrase.has("verb"):
            return True
        if later.join != "comma" or later.status:
            break
    opens = phrase.tokens[0] if phrase.tokens else Token("filler", "")
    if phrase.has("verb"):  # "no effusion and edema are seen", unlike "no effusion and it is large"
        plural = any(token.word in _PLURAL for token in phrase.tokens)
        return plural and opens.kind == "term" and phrase.tokens[-1].kind == "found"
    if reach is not Status.ABSENT:
        return True
    sized = phrase.terms & _QUALIFIERS or any(map(is_measure, phrase.terms))
    only = any(token.word in ("only", "just") for token in phrase.tokens)
    return not (opens.kind == "article" or sized or only or phrase.has("found"))


def _reach_backwards(phrases: Sequence[_Phrase]) -> None:
    for place, phrase in enumerate(phrases):
        cues = [n for n, token in enumerate(phrase.tokens) if token.kind in (*_CUES, "normal")]
        if not cues or not _terms(phrase.tokens[: cues[0]]):
            continue
        plural = any(token.word in _PLURAL for token in phrase.tokens)
        if not (
            phrase.join == "or" or (phrase.join == "and" and (plural or not phrase.has("verb")))
        ):
            continue
        for earlier in reversed(phrases[:place]):
            if earlier.status or earlier.has("verb", "found"):
                break
            if phrase.has("normal"):
                if earlier.terms & THINGS:
                    break
                earlier.tokens.append(Token("normal", "normal"))
            elif earlier.terms & _QUALIFIERS and not plural and phrase.join == "and":
                break
            earlier.status = phrase.status
            if earlier.join not in ("comma", "and", "or"):
                break


def _share_things(phrases: Sequence[_Phrase]) -> None:
    """A bare place takes its neighbour's finding: "opacity in the left lung and the right base"."""
    for before, phrase in pairwise(phrases):
        if phrase.join not in ("and", "or", "comma") or before.status is not phrase.status:
            continue
        for bare, whole in ((phrase, before), (before, phrase)):
            placed = bare.terms and bare.terms <= PLACES.union(SIDES, *CONTRASTS)
            if placed and not bare.has("verb", "normal") and not bare.terms & THINGS:
                shared = whole.terms - SIDES if bare.terms & SIDES else whole.terms
                shared -= PLACES if bare.terms & PLACES - {"lung", "lobe"} else set()
                shared = shared.difference(*(group for group in CONTRASTS if group & bare.terms))
                if whole.terms & THINGS:
                    bare.tokens += [Token("term", term) for term in sorted(shared)]


def _is_one_of_several(phrases: Sequence[_Phrase], place: int) -> bool:
    """As in "atelectasis, edema or pneumonia"."""
    if phrases[place].join == "or":
        return True
    for later in phrases[place + 1 :]:
        if later.join != "comma" or later.status or later.has("verb"):
            return later.join == "or"
    return False


def _stated(phrase: _Phrase, status: Status) -> Iterator[Statement]:
    terms, row = phrase.terms, phrase.tokens
    if phrase.has("normal") and not terms & THINGS:
        opposite = {Status.PRESENT: Status.ABSENT, Status.ABSENT: Status.PRESENT}
        without = phrase.has("lacks") or any(token.word == "no" for token in row)
        yield Statement(terms | {"abnormal"}, status if without else opposite.get(status, status))
        return
    if not terms and any(token.word in ("findings", "finding") for token in row):
        terms = frozenset({"abnormal"} if status is Status.ABSENT else ())
    elif status is Status.ABSENT and terms <= KINDS["soft"] | PLACES and "acute" in terms:
        terms |= {"abnormal"}  # "no acute findings"
    cue = next((n for n, token in enumerate(row) if token.kind in _CUES), 0)
    if phrase.has("commits") and not phrase.has(*_CUES):
        cue = next(n for n, token in enumerate(row) if token.kind == "commits")
    subject, rest = _terms(row[:cue]), row[cue + 1 :]
    qualified = rest and rest[0].kind == "term" and rest[0].word in KNOWN - PLACES - SIDES
    if status is not Status.PRESENT and subject & THINGS and (qualified or _terms(rest) & THINGS):
        # "The opacity may be pneumonia" is sure of the opacity.
        yield Statement(subject, Status.PRESENT)
        terms = _terms(rest) | (subject - THINGS if _terms(rest) & THINGS else subject)
        if not _terms(rest) & THINGS:
            terms -= THINGS
    yield Statement(terms, status)
