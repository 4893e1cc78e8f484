"""The figures of a pair, which confusing pairs and the image swap share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from overread.battery.answers.closed import Reading, failure
from overread.battery.metric import Metric
from overread.battery.probe import left_out
from overread.core.cohort import Item
from overread.core.definitions import Slicing
from overread.core.messages import ABSTAINED, UNREADABLE
from overread.core.observation import Missing, Observation

CHANCE = 0.25


def pair_observations(
    items: Sequence[Item],
    readings: Sequence[Reading],
    by: Mapping[str, str],
    labels: Sequence[str] = (),
) -> Iterator[Observation]:
    """Yield the pair's observations, and more for each category of each image.

    A missing reading drops the pair. `labels` are the images' own, where the options were lettered
    for the asking.
    """
    labels = labels or [item.gold for item in items]
    right = [said == item.gold for item, said in zip(items, readings, strict=True)]
    invalid = [said not in item.options for item, said in zip(items, readings, strict=True)]
    why = failure(*readings)
    confused = Missing.UNCLASSIFIED if UNREADABLE in readings else readings[0] == readings[1]
    shared: list[tuple[str, float | Missing]] = [
        ("set_accuracy", all(right)),
        ("confusion", confused),
    ]
    abstained = ABSTAINED in readings and UNREADABLE not in readings and not why

    def observed(
        values: Sequence[tuple[str, float | Missing]], side: int, **tags: str
    ) -> list[Observation]:
        subjects = (items[side], items[1 - side])
        if not why:
            tags |= {"said": str(readings[side]), "other_said": str(readings[1 - side])}
        tags = {"category": "", "label": labels[side], **by, **tags}
        seen = (Observation(name, subjects, why or value, tags) for name, value in values)
        return [left_out(o) if abstained and o.measure == "confusion" else o for o in seen]

    yield from observed(shared, 0)
    for side, item in enumerate(items):
        own = [("individual_accuracy", right[side]), ("invalid", invalid[side])]
        yield from observed(own, side)
        for category in item.categories:
            yield from observed([*shared, *own], side, category=category)


def pair_metrics(
    by: Sequence[Slicing], leads_with: Slicing, headline: str, **where: str
) -> list[Metric]:
    metrics = (
        Metric(
            "set_accuracy",
            "Both right",
            "Pairs with both images answered rightly. Guessing gives 25%.",
            "higher",
            headlines={"": headline},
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
    # A pair has one image of each label, so only figures about single images are sliced by it.
    of_images = [*by, *((*slicing, "label") for slicing in by if "category" not in slicing)]
    return [
        replace(
            metric,
            by=of_images if metric.name in ("individual_accuracy", "invalid") else by,
            leads_with=leads_with,
            where={"category": "", **where},
            selects_by_label=True,
        )
        for metric in metrics
    ]
