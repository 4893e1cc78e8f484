"""Does the answer change when the image does?"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import cycle

from overread.battery.closed import choices, closed_question, without_labels
from overread.battery.mining import contrasts
from overread.battery.pairing import CHANCE, pair_metrics, pair_observations
from overread.battery.probe import POOLED, Probe, Setup, Trial
from overread.core.cohort import Item
from overread.core.exchange import Generate
from overread.core.hashing import seeded
from overread.core.pair import Pair
from overread.core.plan import Criterion, Plan


def trial(pair: Pair, plan: Plan) -> Trial:
    replies = yield [closed_question(item, Generate(plan.closed_tokens)) for item in pair.items]
    readings = yield from choices(list(zip(pair.items, replies, strict=True)))
    return list(pair_observations(pair.items, readings, {"finding": pair.first.finding}))


def swaps(setup: Setup) -> list[Pair]:
    """Couples of images, on every question that they answer differently.

    A patient is in one couple, so that couples are independent.
    """
    items = sorted(setup.cohort.closed, key=lambda item: seeded(setup.plan.seed, item.image))
    about: dict[str, dict[object, Item]] = defaultdict(dict)
    for item in items:
        if len(item.options) == 2:
            about[item.case.id][item.question, item.texts] = item
    pairs = [
        Pair(mine, theirs)
        for first, second in _couples(items)
        for question, mine in about[first.case.id].items()
        if (theirs := about[second.case.id].get(question)) and theirs.gold != mine.gold
    ]
    return sorted(pairs, key=lambda pair: pair.place)


def _couples(items: list[Item]) -> Iterator[tuple[Item, Item]]:
    """The questions take turns, the one with the rarest answer first."""
    questions = sorted(contrasts(items), key=lambda sides: min(map(len, sides)))
    queues = [[iter(side) for side in sorted(sides, key=len)] for sides in questions]
    taken: set[str] = set()
    spent: set[int] = set()
    for turn in cycle(range(len(queues))):
        if len(spent) == len(queues):
            return
        rare, common = ((items[place] for place in queue) for queue in queues[turn])
        first = next((item for item in rare if item.patient not in taken), None)
        second = first and next(
            (
                item
                for item in common
                if item.patient not in taken and item.patient != first.patient
            ),
            None,
        )
        if first and second:
            taken |= {first.patient, second.patient}
            yield first, second
        else:
            spent.add(turn)


def _obstacle(setup: Setup) -> str | None:
    no_pairs = "no two patients have opposite answers to one question"
    return without_labels(setup) or (None if swaps(setup) else no_pairs)


PROBE = Probe(
    id="swap",
    version=1,
    rank=130,
    title="Image swap",
    asks="Asks the same question about another patient's image, which has the opposite answer.",
    matters="A model that reads the image gets both right. One that guesses from the words never "
    "does, whatever the prevalence.",
    source="This project's, scored as MediConfusion's pairs are.",
    metrics=pair_metrics((POOLED, ("finding",)), POOLED),
    trials=lambda setup: (trial(pair, setup.plan) for pair in swaps(setup)),
    obstacle=_obstacle,
    costly=False,  # its requests are factuality's
    examples=(Criterion("swap.set_accuracy", min=2 * CHANCE),),
)
