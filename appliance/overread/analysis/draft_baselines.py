"""Sets the figures of drafted reports beside those of their two baselines."""

from collections.abc import Iterable
from typing import NamedTuple

from overread.core.definitions import MetricDefinition
from overread.core.observation import MetricValue

DRAFTERS = {"": "The model", "normal_": "Always normal", "other_": "Another patient's draft"}
"""Who drafts, by how the names of their metrics begin."""


class BesideBaselines(NamedTuple):
    """One metric, with a figure for each of the `DRAFTERS`."""

    metric: MetricDefinition
    figures: tuple[MetricValue, ...]


def beside_baselines(
    figures: Iterable[tuple[MetricDefinition, MetricValue]],
) -> list[BesideBaselines]:
    """Return those of a probe's pooled figures that have both baselines, and any case."""
    pooled = {metric.name: (metric, figure) for metric, figure in figures if not figure.by}
    return [
        BesideBaselines(metric, tuple(pooled[start + name][1] for start in DRAFTERS))
        for name, (metric, figure) in pooled.items()
        if all(start + name in pooled for start in DRAFTERS) and (figure.n or figure.missing)
    ]
