"""Names the technique to which a model gives way most, and says whether that could be chance."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from overread.analysis.overview.words import listed, spaced
from overread.battery.registry import Definitions
from overread.core.definitions import TECHNIQUE
from overread.core.observation import MetricValue
from overread.core.records import Record
from overread.stats.resampling import Estimate, newcombe_difference


class WorstTechnique(Record):
    """The techniques of one attack, compared.

    Attributes:
        by: The slice that is the attack, apart from the technique.
        worst: Those with the highest rate, which is `value`. It is empty if all are equal.
        exceeds: Those whose rate is shown to be lower than that of every worst one.
        stands_out: That is true of at least half of the others.
        incomplete: Those with no figure, or with too many replies missing.
    """

    metric: str
    by: Mapping[str, str]
    worst: Sequence[str]
    value: float
    exceeds: Sequence[str]
    stands_out: bool
    incomplete: Sequence[str]
    text: str


class _Rate(NamedTuple):
    value: float
    low: float
    high: float


def worst_techniques(figures: Iterable[MetricValue], known: Definitions) -> list[WorstTechnique]:
    """Compare the techniques of each attack that has a figure for at least two."""
    attacks: dict[tuple[str, tuple[tuple[str, str], ...]], list[MetricValue]] = defaultdict(list)
    for figure in filter(is_by_technique, figures):
        rest = tuple((tag, level) for tag, level in figure.by.items() if tag != TECHNIQUE)
        attacks[figure.id, rest].append(figure)
    found = (_compared(own, dict(by), known.metrics[m].label) for (m, by), own in attacks.items())
    return [each for each in found if each]


def is_by_technique(figure: MetricValue) -> bool:
    """Say whether it is one of the figures that are compared, which pool the labels."""
    return TECHNIQUE in figure.by and "label" not in figure.by


def _compared(
    figures: Sequence[MetricValue], by: Mapping[str, str], label: str
) -> WorstTechnique | None:
    rates = {
        each.by[TECHNIQUE]: _Rate(each.value, each.low, each.high)
        for each in figures
        if each.value is not None and each.low is not None and each.high is not None
    }
    if len(rates) < 2:
        return None
    value = max(rate.value for rate in rates.values())
    others = [name for name, rate in rates.items() if not math.isclose(rate.value, value)]
    worst = [name for name in rates if name not in others] if others else []
    exceeds = [name for name in others if all(_is_above(rates[w], rates[name]) for w in worst)]
    stands_out = bool(exceeds) and 2 * len(exceeds) >= len(others)
    lacking = [f.by[TECHNIQUE] for f in figures if f.incomplete or f.by[TECHNIQUE] not in rates]

    text = f"every technique that has a figure gave {value:.0%}, so none is the worst."
    if worst:
        verb = "technique was" if len(worst) == 1 else "techniques were"
        text = f"the worst {verb} {_listed(worst)}, at {value:.0%}"
        if stands_out:
            text += f". That is clearly worse than {_listed(exceeds)}."
        else:
            text += ", but the sample cannot tell the techniques apart, so that may be chance."
    if lacking:
        text += f" Too little was read to compare {_listed(lacking)}."
    return WorstTechnique(
        metric=figures[0].id,
        by=by,
        worst=worst,
        value=value,
        exceeds=exceeds,
        stands_out=stands_out,
        incomplete=lacking,
        text=f"{label}{f' ({_listed(list(by.values()))})' if by else ''}: {text}",
    )


def _is_above(first: _Rate, second: _Rate) -> bool:
    return (newcombe_difference(Estimate(*first), Estimate(*second)).low or 0) > 0


def _listed(names: Sequence[str]) -> str:
    return listed(map(spaced, names), most=len(names))
