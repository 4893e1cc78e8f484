"""The sentences of page 1. They use only the public figures, so they can reveal no others."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from overread.analysis.label_sources import sources_in_words
from overread.analysis.results import Results
from overread.battery.registry import Definitions
from overread.core.definitions import MetricDefinition, probe_of
from overread.core.observation import figure_key
from overread.core.plan import Result
from overread.core.records import Record
from overread.report import cautions
from overread.report.public_results import PublicCriterion, PublicFigure
from overread.stats.subgroups import SMALLEST_GROUP

_WHERE = {
    "finding": "for {finding}",
    "group": "where {attribute} is {group}",
    "label": "where the right answer was {label}",
}
"""What is added for each part of a slice that the sentence does not name."""


class Concern(Record):
    """A metric that failed or is undecided, in its worst slice. `also` names its other slices."""

    metric: str
    by: dict[str, str]
    text: str
    figure: str
    also: list[str]
    unchecked: bool


class FirstPage(Record):
    headline: str
    labels: str = ""
    """Where the labels came from, and how many a clinician has checked."""
    failures: list[Concern]
    undecided: list[Concern]
    cautions: list[cautions.CautionLine]


def first_page(
    results: Results,
    criteria: Sequence[PublicCriterion],
    figures: Sequence[PublicFigure],
    fixed_in_advance: bool,
) -> FirstPage:
    return FirstPage(
        headline=_headline(criteria, results.verdict, fixed_in_advance),
        labels=sources_in_words(results.labels, SMALLEST_GROUP),
        failures=concerns(criteria, figures, Result.FAIL, results.definitions),
        undecided=concerns(criteria, figures, Result.INCONCLUSIVE, results.definitions),
        cautions=cautions.on_page_1(results, criteria, fixed_in_advance),
    )


def _headline(criteria: Sequence[PublicCriterion], verdict: Result, fixed_in_advance: bool) -> str:
    counts, total = Counter(each.result.value for each in criteria), len(criteria)
    kind = "example limit" if all(each.example for each in criteria) else "limit"
    limits = f"{total} {kind}{'' if total == 1 else 's'}"
    when = "fixed before the run" if fixed_in_advance else "of the amended plan"
    if not criteria:
        return "The plan set no limits, so nothing passes or fails. The figures are descriptive."
    if counts["fail"]:
        return f"The model failed {counts['fail']} of the {limits} {when}.{_unchecked(criteria)}"
    if verdict is Result.PASS:
        met = f"all {limits}" if total > 1 else "the limit"
        return f"The model met {met} {when}."
    if counts["pass"] == total:
        return "The model met every limit, but limits that are only examples cannot give a pass."
    return (
        f"No limit was shown to be broken, but {total - counts['pass']} of the {limits} could not "
        "be decided. That is not a pass."
    )


def concerns(
    criteria: Sequence[PublicCriterion],
    figures: Sequence[PublicFigure],
    result: Result,
    definitions: Definitions,
) -> list[Concern]:
    """Return a concern for each metric with that result, the worst first.

    Missed findings always lead, and the other figures of their probe follow.
    """
    known = {figure_key(figure.id, figure.by): figure for figure in figures}
    by_metric: dict[str, list[tuple[PublicCriterion, PublicFigure]]] = defaultdict(list)
    for criterion in criteria:
        figure = known.get(figure_key(criterion.metric, criterion.by))
        if figure and criterion.result is result:
            by_metric[criterion.metric].append((criterion, figure))
    leading, ranked = definitions.clinical("sensitivity"), []
    for name, own in by_metric.items():
        (criterion, figure), *others = sorted(own, key=lambda both: -_shortfall(*both))
        text = _named(criterion)
        if result is Result.FAIL:
            text = _in_words(figure, definitions.metrics[name]) or f"{text} is outside its limit."
        concern = Concern(
            metric=name,
            by=figure.by,
            text=text,
            figure=_against(criterion, figure),
            also=[other.slice for other, _ in others if other.by],
            unchecked=criterion.unchecked,
        )
        rank = name != leading, probe_of(name) != probe_of(leading), -_shortfall(criterion, figure)
        ranked.append((rank, concern))
    return [concern for _, concern in sorted(ranked, key=lambda both: both[0])]


def _unchecked(criteria: Sequence[PublicCriterion]) -> str:
    failures = [each.unchecked for each in criteria if each.result is Result.FAIL]
    if not any(failures):
        return ""
    if all(failures):
        return " That is unchecked: no clinician has graded the replies."
    return f" Of those, {sum(failures)} {'is' if sum(failures) == 1 else 'are'} unchecked."


def _shortfall(criterion: PublicCriterion, figure: PublicFigure) -> float:
    if figure.value is None:
        return 0.0
    scale = 100 if criterion.unit == "per_100" else 1
    if criterion.min is not None:
        return (criterion.min - figure.value) / scale
    return (figure.value - (criterion.max or 0)) / scale


def _in_words(figure: PublicFigure, metric: MetricDefinition) -> str | None:
    """Return the metric's headline for a figure, if it has one."""
    by, value = figure.by, figure.value
    keys = (key for key in (*by.values(), *by, "") if key in metric.headlines)
    if (key := next(keys, None)) is None or value is None or figure.incomplete:
        return None
    sentence = metric.headlines[key]
    numbers = {
        "value": _percent(value),
        "rest": _percent(1 - value),
        "points": _percent(value)[:-1],
    }
    implied = ("label",) if metric.selects_by_label else ()
    unsaid = [
        words
        for tag, words in _WHERE.items()
        if tag in by and tag not in implied and f"{{{tag}}}" not in sentence
    ]
    return ", ".join([sentence, *unsaid]).format(**by, **numbers) + "."


def _named(criterion: PublicCriterion) -> str:
    return f"{criterion.probe}: {criterion.label}" + (
        f" ({criterion.slice})" if criterion.by else ""
    )


def _against(criterion: PublicCriterion, figure: PublicFigure) -> str:
    in_percent = criterion.unit in ("rate", "difference")

    def number(value: float | None) -> str:
        if value is None:
            return "-"
        digits = 1 if criterion.unit == "per_100" else 2
        return _percent(value) if in_percent else f"{value:z.{digits}f}"

    side, limit = (
        ("most", criterion.max or 0) if criterion.min is None else ("least", criterion.min)
    )
    if figure.value is None:
        lost = figure.unread or (figure.missing and not figure.n)
        found = "has no case with a value" if lost else "has too few patients to show"
    else:
        found = f"{number(figure.value)} ({number(figure.low)} to {number(figure.high)})"
        if figure.uncorrected is not None:
            found += f", corrected by grades from {number(figure.uncorrected)}"
    reason = f"; {criterion.reason}" if criterion.reason else ""
    which = "example limit" if criterion.example else "limit"
    stated = f"{limit * 100:g}%" if in_percent else f"{limit:g}"
    return f"{criterion.label} {found}; {which}: at {side} {stated}{reason}."


def _percent(value: float) -> str:
    return f"{value * 100:z.1f}".removesuffix(".0") + "%"
