"""Each criterion's trend as it may leave the vault, with small groups suppressed."""

import math
import re
from collections.abc import Mapping
from typing import Any

from overread.analysis.monitoring import display, sentences
from overread.analysis.monitoring.record import Alarm, Point, Reading, Trend
from overread.analysis.results import Results
from overread.report.public_results import suppression_of
from overread.report.suppression import SuppressionLevel, is_small, public


class PublicTrends:
    """Shows a figure no more exactly than the report of its own run would, if `runs` has that.

    A figure of under 11 patients is never shown.
    """

    def __init__(self, runs: Mapping[str, Results]) -> None:
        self._runs = runs
        self._suppressions = {run: suppression_of(results) for run, results in runs.items()}

    def of(self, trend: Trend) -> dict[str, Any]:
        readings = (trend.baseline, *trend.points)
        levels = {each.run: self._level(each, trend) for each in readings}
        baseline, *points = shown = [_reading(each, levels[each.run], trend) for each in readings]
        drawn = (Reading(run="", **{k: e[k] for k in ("value", "low", "high")}) for e in shown)
        return {
            **trend.as_json(),
            "title": display.title(trend),
            "ticks": display.ticks(trend, drawn),
            "baseline": baseline,
            "points": points,
            "alarm": trend.alarm and _alarm(trend.alarm, levels, trend),
        }

    def _level(self, reading: Reading, trend: Trend) -> SuppressionLevel:
        if is_small(reading.patients):
            return SuppressionLevel.SUPPRESS
        if (results := self._runs.get(reading.run)) is None:
            return SuppressionLevel.ROUND if reading.patients else SuppressionLevel.NONE
        figure = results.rules.named(trend.criterion)
        return self._suppressions[reading.run].level_of(figure) if figure else SuppressionLevel.NONE


def _reading(reading: Reading, level: SuppressionLevel, trend: Trend) -> dict[str, Any]:
    shown = public(reading.as_json(), level, trend.unit)
    if isinstance(reading, Point):
        shown["state_in_words"] = sentences.STATE_WORDS[reading.state]
    if not reading.patients:
        shown["missing"] = None  # they could be the cases of a few patients
    for key in shown.keys() & {"reason", "remedy"}:
        if shown[key] and level:  # the grades that are needed could equal the number of cases
            shown[key] = re.sub(r"about \d+ more grades?", "more grades", shown[key])
    return shown


def _alarm(alarm: Alarm, levels: Mapping[str, SuppressionLevel], trend: Trend) -> dict[str, Any]:
    """Return an alarm. Its pooled figure, minus the periods that are shown, is that of the rest."""
    found = alarm.evidence
    pooled = [levels[run] for run in found.runs]
    level = max(pooled) if len(pooled) == 1 else min(max(pooled), SuppressionLevel.ROUND)
    evidence, text = public(found.as_json(), level, trend.unit), sentences.alarm_line(trend)
    if level:
        evidence |= {"p": None, "bound": None}
        text = f"Alarm since {alarm.period}. Its figures are withheld, to protect a small group."
    if level is SuppressionLevel.ROUND:
        parts = 1 if trend.unit == "per_100" else 100
        outwards = math.floor if trend.min is None else math.ceil
        evidence["bound"] = outwards(round(found.bound * parts, 9)) / parts
        value, bound = (_rounded(evidence[key], trend) for key in ("value", "bound"))
        periods = "In that period" if len(pooled) == 1 else f"Over {len(pooled)} periods"
        text = (
            f"Alarm since {alarm.period}. {periods} the figure was about {value}: allowing for "
            f"chance, at {'least' if trend.min is None else 'most'} {bound}."
        )
    if level and found.unchecked:
        text += " It is unchecked: it rests on the judge alone."
    return {**alarm.as_json(), "evidence": evidence, "text": text}


def _rounded(value: float, trend: Trend) -> str:
    return sentences.number(value, trend).replace(".0%", "%")
