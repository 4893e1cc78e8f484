"""What a text states, denies and leaves open."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from overread.judge.clinical.presupposed import with_presupposed
from overread.judge.clinical.scope import (
    CUES,
    OPPOSITE,
    Assertion,
    Phrase,
    colour,
    phrases_of,
    terms_of,
)
from overread.judge.clinical.vocabulary import (
    CONTRASTS,
    KINDS,
    KNOWN,
    PLACES,
    SIDES,
    THINGS,
    TermSet,
    Token,
    tokens,
)


class Statement(NamedTuple):
    """To be normal is to have `abnormal` absent."""

    terms: TermSet
    status: Assertion


_SENTENCE_ENDS = re.compile(
    r"(?<=[.!?])(?<!\bvs\.)(?<!\b[A-Z]\.)(?<!\b[DM]r\.)(?<!\bMrs\.)(?<!\bSt\.)(?<!\b[ei]\.[ge]\.)"
    r"(?<!approx\.)(?<![,(] \?)\s+|(?<=[a-z]{2}[.!?])(?=[A-Z])|\s*\n\s*"
)
_WHERE = PLACES.union(SIDES, *CONTRASTS) - THINGS
_QUALITIES = KNOWN - PLACES - SIDES - {"persist"}
_ANSWERED = re.compile(r"\?\s*(?=(?:yes|no|none|absent|present)\W*?(?:[.\n]|$))", re.IGNORECASE)


def one_to_a_line(text: str) -> str:
    """Break the line at each slash between two fields, but not in "Effusion / edema: none"."""
    return re.sub(r"([:?][^:/|\n]{1,40}) [/|] (?=[\w ]{1,40}[:?])", r"\1\n", text)


def sentences(text: str) -> list[str]:
    """Each once, however often a model repeats it."""
    pieces = (piece.strip() for piece in _SENTENCE_ENDS.split(one_to_a_line(text)))
    return list(dict.fromkeys(piece for piece in pieces if re.search(r"\w", piece)))


@lru_cache(maxsize=512)
def statements(text: str) -> tuple[Statement, ...]:
    found = (
        each
        for sentence in sentences(_ANSWERED.sub(": ", text))
        for phrase in read_phrases(sentence)
        for each in stated_by(phrase)
    )
    return tuple(dict.fromkeys(each for each in found if each.terms))


def read_phrases(sentence: str) -> list[Phrase]:
    """Return a sentence's phrases, each with its status and what it shares with its neighbours."""
    row = tokens(re.sub(r"^\W*\d{1,2}[.)] ", "", sentence))
    phrases = phrases_of(row)
    _share_subjects(phrases)
    colour(phrases)
    phrases = with_presupposed(phrases)
    _share_things(phrases)
    _share_places(phrases)
    if row and (sentence.endswith("?") or _defines(row)):
        for phrase in phrases:
            phrase.supposed = True
    return phrases


def _defines(row: Sequence[Token]) -> bool:
    """A textbook's sentence is not about this image: "an effusion is a build-up of fluid"."""
    verb = next((n for n, token in enumerate(row) if token.kind != "term" and n), len(row))
    bare = row[0].kind == "term" or row[0].word in ("a", "an")
    subject, after = terms_of(row[:verb]), [token.word for token in row[verb : verb + 3]]
    if not bare or not subject & THINGS or subject & SIDES or len(after) < 3:
        return False
    if terms_of(row) & SIDES and any(token.kind == "found" for token in row[verb:]):
        return False  # "..., and is seen on the left"
    general = {"when", "often", "usually", "typically", "commonly", "generally", "sometime"}
    if after[0] in ("is", "are", "can") and after[1] in general | {"cause", "caused by"}:
        return True
    kinds = THINGS | {"common", "serious", "medical", "type", "build", "condition", "abnormal"}
    kinds |= {"collection", "accumulation", "buildup", "term"}
    return after[0] == "is" and after[1] in ("a", "an") and after[2] in kinds


def _share_subjects(phrases: Sequence[Phrase]) -> None:
    """As in "an effusion cannot be excluded, and is probably present", and "effusion, resolved"."""
    for before, phrase in pairwise(phrases):
        speaks = phrase.has("found", "denied", "normal") and not phrase.terms - KINDS["soft"]
        speaks = speaks and not any(token.word == "tip" for token in phrase.tokens)
        if speaks and before.terms and not (phrase.has("normal") and before.terms & THINGS):
            phrase.tokens[:0] = [token for token in before.tokens if token.kind == "term"]
            if not before.has("denies", "lacks", "normal"):
                before.tokens.clear()


def _share_things(phrases: Sequence[Phrase]) -> None:
    """A bare place takes its neighbour's finding: "opacity in the left lung and the right base"."""
    for before, phrase in pairwise(phrases):
        if phrase.join not in ("and", "or", "comma") or before.status is not phrase.status:
            continue
        for bare, whole in ((phrase, before), (before, phrase)):
            placed = bare.terms and all(t in _WHERE or t[0].isdigit() for t in bare.terms)
            placed = placed and not any(
                token.word in ("findings", "finding") for token in bare.tokens
            )
            if placed and not bare.has("verb", "normal") and not bare.terms & THINGS:
                shared = whole.terms - SIDES if bare.terms & SIDES else whole.terms
                shared = frozenset(term for term in shared if not term[0].isdigit())
                shared -= PLACES if bare.terms & PLACES - {"lung", "lobe"} else set()
                shared = shared.difference(*(group for group in CONTRASTS if group & bare.terms))
                if whole.terms & THINGS:
                    bare.tokens += [Token("term", term) for term in sorted(shared)]


def _share_places(phrases: Sequence[Phrase]) -> None:
    """As in "the appendix is swollen and inflamed", and "the left hip is fine, the right not"."""
    for before, phrase in pairwise(phrases):
        if phrase.terms & PLACES or not phrase.terms:
            continue
        other_side = phrase.terms & SIDES and before.terms & SIDES and phrase.has("verb")
        places = [n for n, token in enumerate(before.tokens) if token.word in PLACES]
        verbs = [n for n, token in enumerate(before.tokens) if token.word in ("is", "are")]
        predicate = phrase.join in ("and", "or") and all(t.kind == "term" for t in phrase.tokens)
        if places and (other_side or (predicate and verbs and places[0] < verbs[0])):
            shared = before.terms & (PLACES if phrase.terms & SIDES else PLACES | SIDES)
            phrase.tokens += [Token("term", term) for term in sorted(shared)]


def stated_by(phrase: Phrase) -> Iterator[Statement]:
    """Yield what a phrase states. It may be sure of one thing, and doubt or deny another."""
    for each in _stated(phrase, phrase.status or Assertion.PRESENT):
        yield Statement(each.terms, Assertion.SUPPOSED) if phrase.supposed else each


def _stated(phrase: Phrase, status: Assertion) -> Iterator[Statement]:
    terms, row = phrase.terms, phrase.tokens
    if phrase.has("normal") and not terms & THINGS and (len(terms) < 4 or terms & PLACES):
        without = phrase.has("lacks") or any(token.word == "no" for token in row)
        yield Statement(terms | {"abnormal"}, status if without else OPPOSITE.get(status, status))
        return
    unnamed = "acute" in terms or any(token.word in ("findings", "finding") for token in row)
    if status is Assertion.ABSENT and unnamed and terms <= KINDS["soft"] | PLACES:
        terms |= {"abnormal"}  # "no acute findings"
    cue = next((n for n, token in enumerate(row) if token.kind in CUES), 0)
    subject, rest = terms_of(row[:cue]), row[cue + 1 :]
    qualified = rest and rest[0].kind == "term" and rest[0].word in _QUALITIES
    if qualified and row[cue - 1].word == ":" and row[cue].word in ("no", "none"):
        qualified = rest[0].word not in KINDS["soft"]  # "Fracture: none acute"
    if (
        status is not Assertion.PRESENT
        and subject & THINGS
        and (qualified or terms_of(rest) & THINGS)
    ):
        # "The opacity may be pneumonia" is sure of the opacity.
        lacking = qualified and status is Assertion.ABSENT and rest[0].word not in THINGS
        yield Statement(subject | ({f"non{rest[0].word}"} if lacking else set()), Assertion.PRESENT)
        if terms_of(rest) & THINGS:
            terms -= subject & (THINGS | KINDS["narrowing"]) - terms_of(rest)
    yield Statement(terms, status)
