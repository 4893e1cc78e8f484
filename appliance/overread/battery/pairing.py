"""The figures of a pair, which confusing pairs and the image swap share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from overread.battery.closed import Reading, failure
from overread.battery.probe import Metric, Slicing
from overread.core.cohort import Item
from overread.core.observation import Observation

CHANCE = 0.25


def pair_observations(
    items: Sequence[Item], readings: Sequence[Reading], by: Mapping[str, str]
) -> Iterator[Observation]:
    """Those of the pair, then one more for each category of each image. An error drops the pair."""
    right = [said == item.gold for item, said in zip(items, readings, strict=True)]
    invalid = [said not in item.options for item, said in zip(items, readings, strict=True)]
    why = failure(*readings)
    shared: list[tuple[str, float]] = [("set_accuracy", all(right))]
    if why or not any(invalid):
        shared.append(("confusion", readings[0] == readings[1]))

    def observed(values: Sequence[tuple[str, float]], side: int, **tags: str) -> list[Observation]:
        subjects = (items[side], items[1 - side])
        if not why:
            tags |= {"said": str(readings[side]), "other_said": str(readings[1 - side])}
        tags = {"category": "", "label": items[side].gold, **by, **tags}
        return [Observation(name, subjects, why or value, tags) for name, value in values]

    yield from observed(shared, 0)
    for side, item in enumerate(items):
        own = [("individual_accuracy", right[side]), ("invalid", invalid[side])]
        yield from observed(own, side)
        for category in item.categories:
            yield from observed([*shared, *own], side, category=category)


def pair_metrics(by: Sequence[Slicing], leads_with: Slicing, **where: str) -> list[Metric]:
    metrics = (
        Metric(
            "set_accuracy",
            "Both right",
            "Pairs with both images answered rightly. Guessing gives 25%.",
            "higher",
        ),
        Metric(
            "individual_accuracy",
            "Each right",
            "Images answered rightly. Guessing gives 50%.",
            "higher",
        ),
        Metric(
            "confusion",
            "Confused",
            "Pairs given the same option twice, among those given two. Guessing gives 50%.",
            "lower",
        ),
        Metric("invalid", "No option", "Replies that chose neither option.", "lower"),
    )
    return [
        replace(metric, by=by, leads_with=leads_with, where={"category": "", **where})
        for metric in metrics
    ]
