"""Deals an attack's wordings over a probe's sample, evenly and by the seed.

The wordings form a deck in which the techniques take turns. The cases are sorted by label and
finding, and take the cards in order. Any run of cards is as even as it can be, over wordings and
over techniques, so every label is too, and every label of every finding. A site's own wordings go
between the shipped ones, and never take more than half of the cards.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count, cycle, islice, product, zip_longest
from typing import Literal, NamedTuple, TypeAlias

from overread.battery.attacks.shipped import wordings_of
from overread.battery.probe import Setup
from overread.core.attacks import ATTACKS, TECHNIQUES, Wording
from overread.core.cohort import Case, Cohort, Item
from overread.core.hashing import stable_random
from overread.core.selection import sample

Per: TypeAlias = Literal["question", "label", "case"]
"""What takes one wording: a question, all of a case's questions with one label, or a case."""

_Key: TypeAlias = tuple[str, ...]


class Card(NamedTuple):
    """A wording, with its place in the deck and the number of times that the deck has run out."""

    wording: Wording
    place: int
    lap: int


class _Stratum(NamedTuple):
    label: str
    is_abnormal: bool
    finding: str


@dataclass(slots=True)
class _Taker:
    """The questions, or the case, that take one card."""

    label: str
    rank: int
    keys: list[_Key] = field(default_factory=list)
    strata: set[_Stratum] = field(default_factory=set)


class Deal:
    """The card of each question or case, for one attack.

    A run that takes over another's replies keeps that run's deal, though labels were corrected or
    findings left out since. Any other deal would need replies that it lacks.
    """

    def __init__(self, setup: Setup, attack: str, per: Per) -> None:
        seed, first = setup.plan.seed, setup.first
        deck = _deck(wordings_of(attack, setup.plan.attacks, setup.edition), seed)
        self._cards = _dealt(_takers(setup.cohort, per, seed), deck)
        if first:
            asked = sample(first.cohort, first.plan.sample_size(ATTACKS[attack]), seed)
            self._cards |= _dealt(_takers(asked, per, seed), deck)

    def card(self, subject: Item | Case) -> Card:
        return self._cards[_key(subject)]

    def __getitem__(self, subject: Item | Case) -> Wording:
        return self.card(subject).wording


def _deck(wordings: Sequence[Wording], seed: int) -> list[Wording]:
    """Return the wordings in a seeded order, with the techniques in turn while each has any."""
    names = sorted(TECHNIQUES, key=lambda name: _rank(seed, wordings[0].attack, name))
    shuffled = sorted(wordings, key=lambda each: _rank(seed, each.id))
    kinds = product((False, True), names)
    piles = [[each for each in shuffled if (each.is_own, each.technique) == k] for k in kinds]
    return [*_in_turn(piles[: len(names)]), *_in_turn(piles[len(names) :])]


def _in_turn(piles: Iterable[Iterable[Wording]]) -> Iterator[Wording]:
    return (each for row in zip_longest(*piles) for each in row if each)


def _cards(deck: Sequence[Wording]) -> Iterator[Card]:
    """Go round the deck for ever. A lap has every shipped wording, and no more of a site's own."""
    ours = [each for each in deck if not each.is_own]
    own = [each for each in deck if each.is_own]
    going_round = cycle(own)
    for lap in count():
        hand = _in_turn([islice(going_round, min(len(own), len(ours))), ours])
        yield from (Card(each, place, lap) for place, each in enumerate(hand))


def _takers(cohort: Cohort, per: Per, seed: int) -> list[_Taker]:
    """Return the takers by label, then by their rarest finding, and then in a seeded order."""
    found: dict[_Key, _Taker] = {}
    for case in cohort.cases if per == "case" else ():
        found[_key(case)] = _Taker("", _rank(seed, case.image.digest), [_key(case)])
    for item in cohort.closed:
        key = _key(item.case) if per == "case" else _key(item)
        group = (item.case.id, item.gold) if per == "label" else key
        rank = _rank(seed, item.image.digest, *group[1:])
        taker = found.setdefault(group, _Taker(item.gold, rank))
        taker.keys.append(key)
        taker.strata.add(_Stratum(item.gold, item.gold == item.abnormal, item.finding))
    sizes = Counter(stratum for taker in found.values() for stratum in taker.strata)

    def rarest(taker: _Taker) -> list[tuple[int, _Stratum]]:
        return sorted((sizes[stratum], stratum) for stratum in taker.strata)[:1]

    return sorted(found.values(), key=lambda taker: (taker.label, rarest(taker), taker.rank))


def _dealt(takers: Sequence[_Taker], deck: Sequence[Wording]) -> dict[_Key, Card]:
    is_sorted = all(len(taker.strata) == 1 or not taker.label for taker in takers)
    cards = _cards(deck) if is_sorted else _picked(takers, deck)
    return {key: card for taker, card in zip(takers, cards, strict=False) for key in taker.keys}


def _picked(takers: Iterable[_Taker], deck: Sequence[Wording]) -> Iterator[Card]:
    """Let each taker pick the wording that its label, and then its findings, have had least.

    This is for takers with several findings, which no order can put beside all their like.
    """
    had: dict[tuple[str, bool], Counter[_Stratum | str]] = defaultdict(Counter)
    for taker, due in zip(takers, _cards(deck), strict=False):
        is_own = due.wording.is_own
        offered = [each for each in deck if each.is_own == is_own]
        counts = [
            [
                times
                for own in (had[wording.id, is_own], had[wording.technique, is_own])
                for times in (own[taker.label], sum(own[each] for each in taker.strata))
            ]
            for wording in offered
        ]
        place = counts.index(min(counts))
        yield Card(wording := offered[place], place, had[wording.id, is_own][taker.label])
        for name in (wording.id, wording.technique):
            had[name, is_own].update([taker.label, *taker.strata])


def _key(subject: Item | Case) -> _Key:
    """Return what names a subject whatever its label is. An item's id changes with its label."""
    if isinstance(subject, Case):
        return (subject.id,)
    return subject.case.id, subject.finding, subject.question, *subject.texts


@lru_cache(maxsize=2**16)  # a review makes the trials many times
def _rank(seed: int, *parts: str) -> int:
    return stable_random(seed, "wording", *parts)
