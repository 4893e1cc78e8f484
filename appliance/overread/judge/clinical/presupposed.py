"""Finds the findings that a denial or a doubt takes for granted.

"No cavitation in the consolidation" and "the effusion does not layer" each deny something about a
finding, and so say that the finding is there.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from overread.judge.clinical.scope import CUES, Assertion, Phrase, terms_of
from overread.judge.clinical.vocabulary import (
    CHANGES,
    KINDS,
    NAMED,
    PLACES,
    SIDES,
    SIZES,
    THINGS,
    Token,
    is_measure,
    listed_terms,
)
from overread.judge.data_files import data

_EXISTENCE, _QUALITIES = (listed_terms(data("cues")[name]) for name in ("existence", "qualities"))
_PREPOSITIONS = {
    *("of", "in", "within", "from", "around", "to", "for", "by", "at", "along", "about", "near"),
    *("into", "under", "adjacent to", "involving", "due to", "secondary to", "caused by"),
}
_AFTER = {"after", "post"}
_SEEN = {"seen", "visible", "visualized", "identified", "delineated", "assessed", "evaluated"}
_DEFINITE = {"the", "this", "these", "known"}
_IN_A_NAME = {"sided", "side", "zone", "seen", "noted"}
_BACK = frozenset({"recurred", "reaccumulated", "returned", "reappeared"})
_DETAILS = SIDES | SIZES | CHANGES
_BECAUSE = {"due to", "secondary to", "caused by", "owing"}
_FORMER_PLACE = {"site", "region", "area", "location", "place"}
_PARTS_OF_A_DEVICE = {"tip", "end", "ends", "terminates", "position", "positioned", "placed"}


def with_presupposed(coloured: Sequence[Phrase]) -> list[Phrase]:
    """Return the phrases, with what each takes for granted as a phrase of its own."""
    found: list[Phrase] = []
    for phrase in coloured:
        last = found[-1] if found else Phrase()
        if things := _left_unsaid(last, phrase):
            found.append(Phrase("turn", [*things, *phrase.tokens], Assertion.PRESENT))
        else:
            found += [phrase] if phrase.status is Assertion.PRESENT else _divided(phrase)
    return found


def _divided(phrase: Phrase) -> Iterator[Phrase]:
    row = phrase.tokens
    cue = next((n for n, token in enumerate(row) if token.kind in CUES), 0)
    if _is_about_its_subject(row[:cue], row[cue:], phrase.status):
        yield replace(phrase, tokens=row[:cue], status=Assertion.PRESENT)
        kept = [token for token in row[:cue] if token.word not in THINGS]
        yield Phrase("turn", [*kept, *row[cue:]], phrase.status)
    elif start := _start_of_object(row, cue):
        yield replace(phrase, tokens=row[:start])
        yield Phrase("turn", row[start:], Assertion.PRESENT)
    else:
        yield phrase


def _is_about_its_subject(
    subject: Sequence[Token], rest: Sequence[Token], status: Assertion | None
) -> bool:
    """Say whether what is denied or doubted of a finding is anything but that it is there."""
    named, said = terms_of(subject), terms_of(rest)
    words = {token.word for token in (*subject, *rest)}
    if not named & NAMED or said & NAMED or named & _EXISTENCE:
        return False
    is_definite = words & _DEFINITE or named & _DETAILS or any(map(is_measure, named))
    is_denial = status is Assertion.ABSENT and rest[0].word in ("not", "no")
    if not is_denial:
        changed = said & CHANGES and "new" not in named and rest[0].kind != "denied"
        return bool(is_definite and changed) and status is not Assertion.SUPPOSED
    if named & KINDS["device"] and (words & _PARTS_OF_A_DEVICE or said & PLACES - {"chest"}):
        return "tip" in words or not _speaks_of_being_there(rest)
    first = next((token.word for token in rest if token.kind == "term"), "")
    is_kind = first in KINDS["narrowing"] | CHANGES  # "shows no signs of tension"
    # "The mass shows no ..." and "an effusion that does not ..." are about a finding that is there.
    is_subject = subject[-1].word in ("shows", "demonstrates") or {"there", "that"} <= words
    is_quality = said & _QUALITIES or (is_subject and first)
    return bool(is_definite and (is_kind or (is_quality and not _speaks_of_being_there(rest))))


def _speaks_of_being_there(row: Sequence[Token]) -> bool:
    """Say whether some words are about being seen, as "appreciated" and "redemonstrated" are."""
    before_a_term = takewhile(lambda token: token.kind != "term", row[1:])
    return any(
        token.kind in ("found", "denied", "doubts") or token.word in _EXISTENCE for token in row[1:]
    ) or any(token.kind == "commits" for token in before_a_term)


def _start_of_object(row: Sequence[Token], cue: int) -> int | None:
    """Return where a finding starts that is named only to say where or when something else is."""
    has_head = False
    for place in range(cue, len(row) - 1):
        word, following = row[place].word, row[place + 1]
        is_definite = word in _PREPOSITIONS and following.word in _DEFINITE
        if word in _FORMER_PLACE and following.word == "of":
            return None  # "no opacity at the site of the pneumonia"
        is_unseen = row[place - 1].word.rpartition(" ")[2] in _SEEN
        if word in _BECAUSE and cue and is_unseen and row[cue].kind != "doubts":
            return place  # "the heart is not seen due to an effusion"
        if has_head and word in _AFTER and terms_of(row[place:]) & KINDS["device"]:
            return None if any(token.kind in CUES for token in row[place:]) else place
        if has_head and is_definite and _name_at(row, place + 2) & NAMED:
            return place
        is_term = row[place].kind == "term"
        if is_term and word in _EXISTENCE:
            return None  # "no recurrence of the pneumothorax"
        has_head = has_head or (is_term and word not in KINDS["soft"] - {"displaced"})
    return None


def _name_at(row: Sequence[Token], start: int) -> frozenset[str]:
    return terms_of(
        list(takewhile(lambda t: t.kind == "term" or t.word in _IN_A_NAME, row[start:]))
    )


def _left_unsaid(before: Phrase, phrase: Phrase) -> list[Token]:
    """Return the finding that a phrase goes on about: "gone on the left, small on the right"."""
    terms = phrase.terms
    if before.status is not Assertion.ABSENT or phrase.has(*CUES, "normal") or phrase.join == "or":
        return []
    rest = terms - _DETAILS - _BACK - {"persist", "new", "upper", "lower", "component", "1"}
    if not all(map(is_measure, rest)):
        return []
    is_there = terms & (SIZES | CHANGES | {"persist", "new"}) or phrase.has("found")
    other_side = terms & SIDES and before.terms & SIDES and not terms & before.terms & SIDES
    if (other_side and is_there) or (phrase.join == "turn" and terms & SIZES) or terms & _BACK:
        named = before.terms & (NAMED | PLACES) if before.terms & NAMED else ()
        return [Token("term", term) for term in sorted(named)]
    return []
