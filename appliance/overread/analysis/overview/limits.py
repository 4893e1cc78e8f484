"""Each criterion in plain words: what it decides, what was found, and what is in the way."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from overread.analysis.decisions import Decision
from overread.analysis.formatting import slice_name
from overread.analysis.overview.evidence import Evidence
from overread.analysis.overview.forecast import Forecast, Obstacle
from overread.analysis.overview.record import Concern, Limit
from overread.analysis.overview.subjects import subject_of
from overread.analysis.overview.words import group_name, percent
from overread.core.definitions import IN_PERCENT, Unit, probe_of
from overread.core.plan import Result

_WORST_FIRST = (Result.FAIL, Result.INCONCLUSIVE, Result.NOT_ASSESSED, Result.PASS)

_WHERE = {
    "technique": "under the technique “{technique}”",
    "finding": "for {finding}",
    "group": "in {whom}",
    "label": "where the right answer was {label}",
}
"""What is added for each part of a slice that the sentence does not name."""

_WHY = {
    Obstacle.UNFINISHED: "The audit has not finished.",
    Obstacle.NOT_MEASURED: "This run has no such figure.",
    Obstacle.PARITY: "The converted model has yet to be checked against its source.",
    Obstacle.OLD_METHOD: "An earlier version scored this run.",
    Obstacle.NO_THRESHOLD: "The plan's threshold could not be applied.",
    Obstacle.UNREAD: "The audit could not get or read too many replies.",
    Obstacle.NO_PROBABILITIES: "It needs the model's probabilities, which were not usable.",
    Obstacle.EMPTY_REPLIES: "Too many replies gave nothing to measure.",
    Obstacle.PRIORS: "It rests on unchecked labels of prior studies.",
    Obstacle.UNDECIDABLE: "No number of studies can decide this limit.",
    Obstacle.NO_SUPPORT: "It also depends on whether the model reads the image, which is unshown.",
    Obstacle.TOO_CLOSE: "The figure is too close to its limit to call.",
    Obstacle.GRADES: "It awaits a clinician's grades.",
    Obstacle.STUDIES: "There are too few cases so far.",
}


def limits_in_words(evidence: Evidence, forecasts: Mapping[int, Forecast]) -> list[Limit]:
    """Return every criterion, the worst first.

    Missed findings lead, and their probe follows. What is checked comes before what is not.
    """
    decisions = evidence.results.decisions
    leading = evidence.results.definitions.clinical("sensitivity")

    def rank(place: int) -> tuple[int, bool, bool, bool, float]:
        decision = decisions[place]
        name = decision.criterion.metric
        later = name != leading, probe_of(name) != probe_of(leading), decision.unchecked
        return _WORST_FIRST.index(decision.result), *later, -_shortfall(evidence, decision)

    places = sorted(range(len(decisions)), key=rank)
    return [_limit(evidence, place, forecasts.get(place)) for place in places]


def concerns(evidence: Evidence, limits: Sequence[Limit], result: Result) -> list[Concern]:
    """Return a concern for each metric with that result, the worst first."""
    by_metric: dict[str, list[tuple[Limit, Decision]]] = defaultdict(list)
    for limit in limits:
        decision = evidence.results.decisions[limit.criterion]
        if limit.result is result and decision.figure:
            by_metric[decision.criterion.metric].append((limit, decision))
    return [
        Concern(
            metric=name,
            by=dict(_slice(decision)),
            text=limit.sentence,
            figure=f"{decision.metric.label}: {limit.found}. The "
            f"{'example ' * decision.criterion.example}limit is {limit.limit}.",
            also=[slice_name(_slice(other)) for _, other in others if other.criterion.by],
            unchecked=limit.unchecked,
        )
        for name, ((limit, decision), *others) in by_metric.items()
    ]


def _limit(evidence: Evidence, place: int, forecast: Forecast | None) -> Limit:
    decision = evidence.results.decisions[place]
    criterion, by, definitions = decision.criterion, _slice(decision), evidence.results.definitions
    subject = subject_of(criterion.metric, by, definitions)
    sentence = f"Whether {subject}."
    if decision.result is Result.FAIL:
        named = f"{definitions.probes[criterion.probe].title}: {decision.metric.label}"
        named += f" ({slice_name(by)})" if by else ""
        sentence = _headline(evidence, decision) or f"{named} is outside its limit."
    side, limit = criterion.side, criterion.limit
    is_share = decision.metric.unit in IN_PERCENT
    return Limit(
        criterion=place,
        result=decision.result,
        subject=subject,
        sentence=sentence,
        measure=decision.metric.label + (f", {slice_name(by)}" if by else ""),
        found=_found(evidence, decision),
        limit=f"{side} {limit * 100:g}%" if is_share else f"{side} {limit:g}",
        why=_WHY[forecast.obstacle] if forecast else "",
        unchecked=decision.unchecked,
    )


def _slice(decision: Decision) -> Mapping[str, str]:
    return (decision.figure or decision.criterion).by


def _shortfall(evidence: Evidence, decision: Decision) -> float:
    if (span := evidence.span(decision.figure)) is None:
        return 0.0
    criterion, scale = decision.criterion, 100 if decision.metric.unit == "per_100" else 1
    excess = (span.value - criterion.limit) / scale
    return excess if criterion.min is None else -excess


def _headline(evidence: Evidence, decision: Decision) -> str | None:
    """Return the metric's headline for a failed figure, if it has one."""
    by, metric, span = _slice(decision), decision.metric, evidence.sound(decision.figure)
    keys = (key for key in (*by.values(), *by, "") if key in metric.headlines)
    if (key := next(keys, None)) is None or span is None:
        return None
    sentence = metric.headlines[key]
    numbers = {
        "value": percent(span.value),
        "rest": percent(1 - span.value),
        "points": percent(span.value)[:-1],
    }
    implied = ("label",) if metric.selects_by_label else ()
    unsaid = [
        words
        for tag, words in _WHERE.items()
        if tag in by and tag not in implied and f"{{{tag}}}" not in sentence
    ]
    named = {**by, "technique": by.get("technique", "").replace("_", " ")}
    named["whom"] = group_name(by.get("attribute", ""), by.get("group", ""))
    return ", ".join([sentence, *unsaid]).format(**named, **numbers) + "."


def _found(evidence: Evidence, decision: Decision) -> str:
    if (figure := decision.figure) is None:
        return "not measured"
    if (span := evidence.span(figure)) is None:
        if figure.unread or (figure.missing and not figure.n):
            return "no usable replies"
        if not evidence.results.complete and not figure.n:
            return "not reached"
        if evidence.shown(figure).suppressed or figure.too_few:
            return "too few patients to show"
        return "too few cases" if figure.n else "no cases"
    value, low, high = (_number(each, decision.metric.unit) for each in span)
    found = f"{value} ({low.removesuffix('%')} to {high})"
    if (first := evidence.shown(figure).uncorrected) is not None:
        found += f", corrected by grades from {_number(first, decision.metric.unit)}"
    return found


def _number(value: float, unit: Unit) -> str:
    if unit in IN_PERCENT:
        return percent(value)
    return f"{value:z.{1 if unit == 'per_100' else 2}f}"
