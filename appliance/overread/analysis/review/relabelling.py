"""Replays a probe's trials with other labels, as well as other rulings."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from overread.analysis.review.replay import Replay
from overread.core.cohort import Item
from overread.core.hashing import stable_random
from overread.core.observation import Observation
from overread.core.review import GOLD_OF

Variants = Mapping[int, Sequence[Mapping[str, str]]]

_LOTS = 10**6


@dataclass
class Relabelling:
    """One probe's trials, ready to be replayed under any grades.

    A trial whose label is wrong is replayed with the other one, if it would then have made the very
    same requests. If its requests were chosen by the label, as a pair or a push towards the wrong
    answer is, it did not test what it was meant to, and observes nothing. Nor does a trial whose
    report is uncertain, since such a study has no label.

    Where cases were drawn by their labels, one joins the other label only with the chance that it
    would have been drawn under that. Otherwise the misread positives would crowd the negatives.

    Attributes:
        labels: The items that share each machine-read label, by its key.
        weights: How many cases each item stands for, where a person changed its label.
    """

    replay: Replay
    labels: Mapping[str, Sequence[Item]]
    weights: Mapping[str, float]

    def replay_trials(self, variants: Variants) -> dict[int, list[list[Observation]]]:
        """Replay each of these trials once for each set of answers."""
        seen: dict[int, list[list[Observation]]] = {n: [[] for _ in v] for n, v in variants.items()}
        kept: dict[int, dict[int, Mapping[str, str]]] = defaultdict(dict)
        turned: dict[int, dict[int, Mapping[str, str]]] = defaultdict(dict)
        for number, place, answers in _each(variants):
            rulings = {key: answer for key, answer in answers.items() if key not in self.labels}
            wrong = [
                GOLD_OF.get(answers[key])
                for key, gold in self._read.get(number, ())
                if key in answers and GOLD_OF.get(answers[key]) != gold
            ]
            if not wrong and not rulings:
                seen[number][place] = list(self._stored[number])
            elif not wrong:
                kept[number][place] = rulings
            elif all(wrong) and self._has_one_subject(number) and number in self._counterparts:
                if rulings:
                    turned[number][place] = rulings
                else:
                    seen[number][place] = self._counterparts[number][1]
        for replay, wanted, numbers in (
            (self.replay, kept, {n: n for n in kept}),
            (self._opposite, turned, {n: self._counterparts[n][0] for n in turned}),
        ):
            played = replay.replay_trials({numbers[n]: list(v.values()) for n, v in wanted.items()})
            for number, own in wanted.items():
                for place, observations in zip(own, played[numbers[number]], strict=True):
                    seen[number][place] = observations
        return seen

    def weight_of(self, seen: Observation) -> float:
        """Return how many cases an observation stands for. An overlooked finding's is many."""
        name = seen.subjects[0].id if len(seen.subjects) == 1 else ""
        if (item := self._items.get(name)) is None or seen.by.get("label", item.gold) == item.gold:
            return self.weights.get(name, 1)
        return max(self.replay.weight_if_turned(item), 1)

    @cached_property
    def _items(self) -> dict[str, Item]:
        return {item.id: item for own in self.labels.values() for item in own}

    @cached_property
    def _stored(self) -> dict[int, Sequence[Observation]]:
        return {record.number: record.observations for record in self.replay.records}

    @cached_property
    def _read(self) -> dict[int, list[tuple[str, str]]]:
        """For each trial, the key and the value of each machine-read label that it used."""
        known = {item.id: (key, item.gold) for key, own in self.labels.items() for item in own}
        return {
            number: [known[name] for name in _subjects(seen) if name in known]
            for number, seen in (self._stored.items() if known else ())
        }

    def _has_one_subject(self, number: int) -> bool:
        return len(_subjects(self._stored[number])) == 1

    @cached_property
    def _opposite(self) -> Replay:
        return replace(self.replay, has_opposite_labels=True)

    @cached_property
    def _counterparts(self) -> dict[int, tuple[int, list[Observation]]]:
        """For each trial that has one, its like under the opposite labels, and what that observes.

        A probe may make other trials under other labels, so they are matched by what they ask.
        """
        theirs = list(self._opposite.replay_all())
        known = dict(zip(_identities(theirs), enumerate(seen for _, seen in theirs), strict=True))
        records = self.replay.records
        ours = _identities((record.exchanges, record.observations) for record in records)
        undrawn = {n for n, item in self._items.items() if not self._is_drawn_either_way(item)}
        return {
            record.number: known[key]
            for record, key in zip(records, ours, strict=True)
            if key in known and undrawn.isdisjoint(_subjects(record.observations))
        }

    def _is_drawn_either_way(self, item: Item) -> bool:
        weight = self.replay.weight_if_turned(item)
        return weight >= 1 or stable_random(item.image, item.finding) % _LOTS < weight * _LOTS


def _each(variants: Variants) -> Iterator[tuple[int, int, Mapping[str, str]]]:
    return ((n, place, each) for n, own in variants.items() for place, each in enumerate(own))


def _subjects(observations: Iterable[Observation]) -> frozenset[str]:
    return frozenset(each.id for seen in observations for each in seen.subjects)


def _identities(
    trials: Iterable[tuple[Sequence[int], Sequence[Observation]]],
) -> Iterator[Hashable]:
    """Yield each trial's subjects and exchanges, and its place among those that share them."""
    met = Counter[Hashable]()
    for exchanges, observations in trials:
        met[key := (_subjects(observations), tuple(exchanges))] += 1
        yield key, met[key]
