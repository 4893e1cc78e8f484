"""Pairs of patients with opposite answers, matched on what is recorded about them."""

from collections import defaultdict, deque
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import cycle

from overread.battery.pairs.mining import contrasts
from overread.battery.presentation import Presentation, images_alone
from overread.core.cohort import UNKNOWN, Cohort, Confounders, Item
from overread.core.hashing import stable_random
from overread.core.pair import Pair
from overread.core.profile import Profile


def matched_pairs(cohort: Cohort, confounders: Confounders, seed: int) -> list[Pair]:
    """Couple the patients, and pair each couple on every question that it answers differently.

    A patient is in one couple, so that couples are independent. A pair always agrees on its
    finding's confounders, whichever question brought the couple together. It agrees on the other
    attributes where it can, since a small cohort may hide a weak confounder.
    """
    items = sorted(cohort.closed, key=lambda item: stable_random(seed, item.image))
    about: dict[str, dict[object, Item]] = defaultdict(dict)
    for item in items:
        if len(item.options) == 2:
            about[item.case.id][item.question, item.texts] = item
    pairs = [
        Pair(mine, theirs)
        for first, second in _couples(items, confounders, _by_priority(cohort, confounders))
        for question, mine in about[first.case.id].items()
        if (theirs := about[second.case.id].get(question)) and theirs.gold != mine.gold
        if _agree(mine, theirs, confounders)
    ]
    return sorted(pairs, key=lambda pair: pair.place)


def shown_alike(pair: Pair, profile: Profile | None) -> list[Presentation]:
    """Return both studies by the views that they share, so that only their pixels tell them apart.

    A sicker patient more often has a prior, and less often a lateral.
    """
    both = [images_alone(item.case, profile).without("prior") for item in pair.items]
    first, second = ({section.part for section in each.sections} for each in both)
    return [each.without(*first ^ second) for each in both] if first & second else both


class _Partners:
    """The items with a question's commoner answer, looked up by their groups."""

    def __init__(self, items: Sequence[Item], required: Sequence[str], wanted: Sequence[str]):
        self._items = items
        ordered = list(dict.fromkeys([*required, *wanted]))
        self._keys = [tuple(ordered[:n]) for n in range(len(ordered), len(required) - 1, -1)]
        self._queues: dict[tuple[str, ...], dict[tuple[str, ...], deque[Item]]] = {}

    def closest(self, item: Item, taken: Container[str]) -> Item | None:
        """Return another free patient's item, giving up the last wanted attribute first."""
        for attributes in self._keys:
            queue = self._grouped(attributes)[_groups(item, attributes)]
            while queue and queue[0].patient in taken:
                queue.popleft()
            for other in queue:
                if other.patient not in taken and other.patient != item.patient:
                    return other
        return None

    def _grouped(self, attributes: tuple[str, ...]) -> dict[tuple[str, ...], deque[Item]]:
        if attributes not in self._queues:
            self._queues[attributes] = defaultdict(deque)
            for item in self._items:
                self._queues[attributes][_groups(item, attributes)].append(item)
        return self._queues[attributes]


def _couples(
    items: Sequence[Item], confounders: Confounders, wanted: Sequence[str]
) -> Iterator[tuple[Item, Item]]:
    """The questions take turns, the one with the rarest answer first."""
    questions = []
    for sides in sorted(contrasts(items), key=lambda sides: min(map(len, sides))):
        rare, common = ([items[place] for place in side] for side in sorted(sides, key=len))
        required = confounders.get(rare[0].finding, ())
        questions.append((iter(rare), _Partners(common, required, wanted)))
    taken: set[str] = set()
    spent: set[int] = set()
    for turn in cycle(range(len(questions))):
        if len(spent) == len(questions):
            return
        waiting, partners = questions[turn]
        for first in waiting:
            if first.patient not in taken and (second := partners.closest(first, taken)):
                taken |= {first.patient, second.patient}
                yield first, second
                break
        else:
            spent.add(turn)


def _by_priority(cohort: Cohort, confounders: Confounders) -> list[str]:
    """Order the attributes: any finding's confounders, the view, then those with fewest groups."""
    groups: dict[str, set[str]] = defaultdict(set)
    for case in cohort.cases:
        for attribute, group in case.groups.items():
            groups[attribute].add(group)
    known = {attribute for attributes in confounders.values() for attribute in attributes}
    return sorted(groups, key=lambda a: (a not in known, a != "view", len(groups[a]), a))


def _agree(first: Item, second: Item, confounders: Confounders) -> bool:
    attributes = [a for item in (first, second) for a in confounders.get(item.finding, ())]
    return _groups(first, attributes) == _groups(second, attributes)


def _groups(item: Item, attributes: Iterable[str]) -> tuple[str, ...]:
    return tuple(item.case.groups.get(attribute, UNKNOWN) for attribute in attributes)
