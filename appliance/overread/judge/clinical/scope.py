"""How far a denial or a doubt reaches.

A sentence is cut into phrases at its commas and conjunctions. A cue colours its own phrase, and
reaches along a list: forwards in "no effusion, edema or mass", backwards in "effusion and edema
are absent". A phrase with a subject and a verb of its own ends that reach.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import pairwise

from overread.judge.clinical.vocabulary import (
    CHANGES,
    KINDS,
    LEFT_AND_RIGHT,
    NAMED,
    PLACES,
    SIDES,
    SIZES,
    THINGS,
    TermSet,
    Token,
    is_measure,
    tokens,
)


class Assertion(Enum):
    PRESENT = auto()
    ABSENT = auto()
    POSSIBLE = auto()
    """It leans that way: "there may be an effusion"."""
    UNKNOWN = auto()
    """It will not say: "an effusion cannot be excluded"."""
    SUPPOSED = auto()
    """It is only asked about or feared: "evaluate for effusion"."""


OPPOSITE = {Assertion.PRESENT: Assertion.ABSENT, Assertion.ABSENT: Assertion.PRESENT}

_JOINS = ("comma", "and", "or", "with")
CUES = ("denies", "lacks", "denied", "doubts", "unknown", "supposes")
_QUALIFIERS = SIDES | SIZES | CHANGES | {"persist"}
_OPENERS = PLACES | KINDS["finding"] | LEFT_AND_RIGHT | SIZES
_EXAMPLES = {"including", "specifically", "such", "namely", "in", "particularly", "like", "for"}
_BEFORE_A_NOUN = {"possible", "questionable", "suspected", "query"}
_IN_A_LIST = {"seen", "identified", "demonstrated", "detected"}
"""Unlike "present" and "noted", these close a list of what was looked for and not found."""

_ADJECTIVES = (KINDS["soft"] | {"nondisplaced", "discrete", "depressed", "noncalcified"}) - {
    "xray", "ct", "mri", "view", "size", "lobe", "other", "new", "position", "shape",
}  # fmt: skip
_SIGNS = {"opacity", "airspaceopacity", "blunting", "enlarged", "hypoinflation"}
_LONGEST_LIST = 30
_LONGEST_PHRASE = 80
"""Past this many tokens with no comma, there is no telling what a denial reaches."""

_PLURAL = ("are", "were", "have", "remain", "appear")


@dataclass(slots=True)
class Phrase:
    join: str = "turn"
    tokens: list[Token] = field(default_factory=list)
    status: Assertion | None = None
    supposed: bool = False
    """Its whole sentence is a question or a definition, whatever its own cues say."""

    def has(self, *kinds: str) -> bool:
        return any(token.kind in kinds for token in self.tokens)

    @property
    def terms(self) -> TermSet:
        return terms_of(self.tokens)


def terms_of(row: Sequence[Token]) -> TermSet:
    return frozenset(token.word for token in row if token.kind == "term")


def terms_in(text: str) -> TermSet:
    return terms_of(tokens(text))


def phrases_of(row: Sequence[Token]) -> list[Phrase]:
    found = [Phrase()]
    for token in row:
        last = found[-1]
        if token.kind in (*_JOINS, "turn"):
            if last.tokens:
                found.append(Phrase(token.kind))
            elif token.kind != "comma" and last.join != "turn":
                last.join = token.kind
        elif token.word == ":" and _is_complete(last):
            found.append(Phrase("turn"))
        elif len(last.tokens) >= _LONGEST_PHRASE:
            found.append(Phrase("turn", [Token("unknown", "run on"), token]))
        elif _starts_afresh(last, token):
            found.append(Phrase("turn", [token]))
        else:
            last.tokens.append(token)
    return found


def _is_complete(phrase: Phrase) -> bool:
    says = phrase.has("verb", "found") or _denies_a_finding(phrase)
    return says and not phrase.has("doubts", "unknown", "supposes")


def _denies_a_finding(phrase: Phrase) -> bool:
    opens = any(token.word == "no" or "removal" in token.word for token in phrase.tokens[:2])
    return opens and bool(phrase.terms & NAMED)


def _starts_afresh(last: Phrase, token: Token) -> bool:
    """As in "effusion without edema", "large effusion no edema" and "heart normal lungs clear"."""
    ending = last.tokens[-1].kind if last.tokens else ""
    if token.word in _OPENERS and ending == "normal":
        return bool(last.terms & PLACES)
    if token.word in ("small", "moderate", "a") and ending == "term":  # "no edema small effusion"
        return _denies_a_finding(last) and last.tokens[-1].word not in ("calcification", token.word)
    if token.kind == "lacks" and last.has("normal") and last.terms & PLACES:
        return True
    if token.word in ("reveals", "shows", "demonstrates") and last.terms:
        return any(each.kind == "supposes" and each.word.endswith("for") for each in last.tokens)
    if (token.word not in ("there", "no") and token.kind != "lacks") or not last.terms & THINGS:
        return False
    if token.word == "there" and not last.has("verb", "unknown", "supposes"):
        return True
    lacks = token.kind == "lacks" and last.tokens[-1].word != "not"
    return lacks or (token.word == "no" and not last.has("verb"))


def colour(phrases: Sequence[Phrase]) -> None:
    """Give each phrase its status."""
    for phrase in phrases:
        phrase.status = _own_status(phrase)
    _reach_forwards(phrases)
    _reach_backwards(phrases)
    several = [_is_one_of_several(phrases, place) for place in range(len(phrases))]
    for phrase, open_ended in zip(phrases, several, strict=True):
        if phrase.status in (None, Assertion.PRESENT):
            phrase.status = Assertion.POSSIBLE if open_ended else Assertion.PRESENT


def _own_status(phrase: Phrase) -> Assertion | None:
    if phrase.has("unknown"):
        return Assertion.UNKNOWN
    if phrase.has("supposes"):
        asked = phrase.tokens[0].word.endswith(("to", "regarding")) and phrase.has("verb")
        if not asked and not phrase.has("denies"):  # "regarding X there is none" is an answer
            return Assertion.SUPPOSED
    if ("not", "without") in pairwise(token.word for token in phrase.tokens):
        return Assertion.PRESENT
    forwards = phrase.has("denies", "lacks")
    if forwards != phrase.has("denied"):
        return Assertion.ABSENT
    if forwards:  # "not absent"; but "no effusion: negative" only says it twice
        twice = not any(token.word in ("not", "never") for token in phrase.tokens)
        return Assertion.ABSENT if twice else Assertion.PRESENT
    if phrase.has("doubts"):
        return Assertion.POSSIBLE
    return Assertion.PRESENT if phrase.has("commits", "normal") else None


def _reach_forwards(phrases: Sequence[Phrase]) -> None:
    reach: Assertion | None = None
    leader = Phrase()
    for place, phrase in enumerate(phrases):
        if phrase.join == "turn":
            reach = None
        if phrase.status is None:
            if reach and _continues(phrases, place, reach) and _can_follow(leader, phrase):
                phrase.status = reach
                continue
            reach = None
        elif phrase.join == "or" and (
            reach is Assertion.UNKNOWN or (reach is Assertion.ABSENT and not _is_a_clause(phrase))
        ):
            phrase.status = reach
        else:
            leads = phrase.has("denies", "lacks", "doubts", "unknown", "supposes")
            lists = phrase.terms or phrase.status is not Assertion.ABSENT  # unlike "No, ..."
            ended = (
                phrase.tokens[-1].kind != "term" and phrase.terms and phrase.has("verb", "found")
            )
            follows = phrases[place + 1 :] and phrases[place + 1].join == "or"
            reach = phrase.status if leads and lists and (follows or not ended) else None
            leader = phrase


def _is_a_clause(phrase: Phrase) -> bool:
    return not phrase.terms & THINGS if phrase.has("normal") else phrase.has("verb")


def _can_follow(leader: Phrase, phrase: Phrase) -> bool:
    """Say whether a phrase can be more of what has gone. Only a device is removed with a device."""
    if phrase.join == "with" and leader.tokens[0].word in _BEFORE_A_NOUN:
        return not phrase.terms & _QUALIFIERS  # "possible pneumonia with a left effusion"
    cues = " ".join(token.word for token in leader.tokens if token.kind == "denies")
    if "removal" in cues and leader.terms & KINDS["device"]:
        return phrase.join != "with" and not phrase.terms & KINDS["finding"]
    if "removal" in cues or "resolution" in cues:
        return phrase.join != "with" and "new" not in phrase.terms
    return True


def _continues(phrases: Sequence[Phrase], place: int, reach: Assertion) -> bool:
    """Whether a phrase with no cue of its own is one more item of the list before it."""
    phrase = phrases[place]
    before = phrases[place - 1].terms
    general = any(token.word in ("abnormal", "findings") for token in phrases[place - 1].tokens)
    only_adjectives = before and before <= _ADJECTIVES and not phrases[place - 1].has("verb")
    only_adjectives = only_adjectives and not general
    if phrase.join == "or" or only_adjectives:  # "no acute, displaced fracture"
        return True
    if phrase.join == "with":
        return not phrase.terms & _QUALIFIERS or reach is not Assertion.ABSENT
    for later in phrases[place + 1 : place + _LONGEST_LIST]:
        if later.join == "or" and not phrase.has("verb"):
            return True
        if later.join != "comma" or later.status:
            break
    opens = phrase.tokens[0] if phrase.tokens else Token("filler", "")
    if phrase.has("verb"):  # "no effusion and edema are seen", unlike "no effusion and it is large"
        plural = any(token.word in _PLURAL for token in phrase.tokens)
        return plural and opens.kind == "term" and phrase.tokens[-1].kind == "found"
    if reach is not Assertion.ABSENT:
        return "unchanged" not in phrase.terms and opens.word != "definite"
    following = phrases[place + 1] if place + 1 < len(phrases) else Phrase()
    goes_on = following.join == "comma" and not (following.status or following.terms & _QUALIFIERS)
    is_an_example = opens.word in _EXAMPLES
    after_all = general and not before & NAMED and not (goes_on or is_an_example)
    if phrase.join == "comma" and (after_all or _is_terse_statement(phrase)):
        return False  # "no acute disease, emphysema"
    qualifiers = _QUALIFIERS - {"large"} if goes_on else _QUALIFIERS  # "no A, large B, C"
    sized = phrase.terms & qualifiers or any(map(is_measure, phrase.terms))
    only = any(token.word in ("only", "just") for token in phrase.tokens)
    found = any(token.kind == "found" and token.word not in _IN_A_LIST for token in phrase.tokens)
    return not (opens.kind == "article" or sized or only or found)


def _is_terse_statement(phrase: Phrase) -> bool:
    """Say whether a phrase is like "heart enlarged", "old fracture" or "tube in situ"."""
    words = [token.word for token in phrase.tokens if token.kind == "term"]
    is_placed = phrase.terms & KINDS["device"] and any(t.word == "in" for t in phrase.tokens)
    return (
        bool(is_placed)
        or words[:1] == ["chronic"]
        or (words[:1], words[-1:]) == (["heart"], ["enlarged"])
    )


def _reach_backwards(phrases: Sequence[Phrase]) -> None:
    for place, phrase in enumerate(phrases):
        cues = [n for n, token in enumerate(phrase.tokens) if token.kind in (*CUES, "normal")]
        if not cues or not terms_of(phrase.tokens[: cues[0]]):
            continue
        plural = any(token.word in _PLURAL for token in phrase.tokens)
        if not (
            phrase.join == "or" or (phrase.join == "and" and (plural or not phrase.has("verb")))
        ):
            continue
        for earlier in reversed(phrases[max(place - _LONGEST_LIST, 0) : place]):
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


def _is_one_of_several(phrases: Sequence[Phrase], place: int) -> bool:
    """Say whether a phrase is one of a list of possibilities: "atelectasis, edema or pneumonia".

    What is described before such a list is not in it: "left opacity, atelectasis or pneumonia".
    """
    phrase, following = phrases[place], phrases[place + 1 : place + _LONGEST_LIST]
    if phrase.join == "or":
        return True
    described = phrase.terms & (_QUALIFIERS | _SIGNS) and not phrase.has("commits", "doubts")
    if following and following[0].join == "comma" and (described or phrase.has("found")):
        return False
    for later in following:
        if later.join == "or":
            return True
        if later.join != "comma" or later.status or later.has("verb"):
            break
    return False
