"""Monitoring in words, the same on the command line, in the terminal UI and in the report.

No sentence quotes a figure of fewer patients than a report may show.
"""

from collections.abc import Mapping

from overread.analysis import formatting
from overread.analysis.monitoring.record import (
    Baseline,
    Monitoring,
    Point,
    Reading,
    State,
    Status,
    Trend,
)
from overread.analysis.overview.words import several
from overread.core.definitions import MetricDefinition
from overread.stats.subgroups import SMALLEST_GROUP

STATUS_WORDS: Mapping[Status, str] = {
    Status.ALARM: "ALARM",
    Status.INSUFFICIENT: "INSUFFICIENT",
    Status.OK: "NO ALARM",
}
STATE_WORDS: Mapping[State, str] = {
    State.ALARM: "shown broken",
    State.BEYOND: "beyond the limit",
    State.WITHIN: "no alarm",
    State.TOO_FEW: "too few patients",
    State.UNUSABLE: "no usable figure",
}
NO_PASS = "That is no pass: monitoring can show that a limit is broken, and never that it is met."


def headline(monitoring: Monitoring) -> str:
    """Return the sentences that follow the word for the status."""
    criteria = monitoring.criteria
    if monitoring.status is Status.ALARM:
        broken = len(monitoring.alarms)
        which = "The limit" if len(criteria) == 1 else f"{broken} of the {len(criteria)} limits"
        return f"{which} {'has' if broken == 1 else 'have'} been shown to be broken."
    if monitoring.status is Status.INSUFFICIENT:
        return " ".join(["There is too little evidence to go by.", *monitoring.reasons])
    said = ["No limit is shown to be broken.", NO_PASS]
    if beyond := sum(each.points[-1].state is State.BEYOND for each in criteria):
        said.append(f"The latest period's value is beyond {several(beyond, 'limit')}.")
    if any(each.points[-1].unchecked for each in criteria):
        said.append("Some figures rest on the judge alone, whose errors could hide a drop.")
    return " ".join(said)


def approval(baseline: Baseline) -> str:
    """Say how the baseline came out, and whether anyone approved it."""
    verdict = f"Its verdict is {formatting.result(baseline.verdict)}"
    decided = [each for each in baseline.signatures if each.decides]
    if not decided:
        lacks = "recorded decision" if baseline.signatures else "signed report"
        return f"{verdict}. It has no {lacks}, so it is not approved."
    last = decided[-1]
    said = [f"{verdict}. It was {last.meaning} by {last.signer} on {last.time[:10]}."]
    if not baseline.approved:
        said.append("It is not approved.")
    elif last.review_date:
        said.append(f"That is due for review on {last.review_date}.")
    return " ".join(said)


def number(value: float | None, trend: Trend) -> str:
    return formatting.number(value, MetricDefinition("", "", "", unit=trend.unit))


def limit(trend: Trend) -> str:
    return f"{trend.criterion.side} {number(trend.limit, trend)}"


def limit_line(trend: Trend) -> str:
    return f"{trend.name} {limit(trend)}"


def figure(reading: Reading, trend: Trend) -> str:
    """Return a reading's value with its interval."""
    if reading.value is None:
        return "no figure"
    if reading.patients < SMALLEST_GROUP:
        return f"under {SMALLEST_GROUP} patients"
    low, high = number(reading.low, trend).rstrip("%"), number(reading.high, trend)
    return f"{number(reading.value, trend)} ({low} to {high})"


def point_line(point: Point, trend: Trend) -> str:
    """Return a period's figure, what it says of the limit, and why."""
    said = [STATE_WORDS[point.state]]
    if point.value is not None and point.patients >= SMALLEST_GROUP:
        said.insert(0, figure(point, trend))
        if point.uncorrected is not None:
            said[0] += f", corrected by grades from {number(point.uncorrected, trend)}"
    return "; ".join(filter(None, [*said, point.reason]))


def alarm_line(trend: Trend) -> str:
    """Say when a criterion's alarm was raised and on what evidence, if it has one."""
    if (alarm := trend.alarm) is None:
        return ""
    found = alarm.evidence
    periods = "In that period" if len(found.runs) == 1 else f"Over {len(found.runs)} periods"
    side = "least" if trend.min is None else "most"
    said = (
        f"Alarm since {alarm.period}. {periods} the figure was {number(found.value, trend)} in "
        f"{found.patients:,} patients: allowing for chance, at {side} {number(found.bound, trend)}."
    )
    if found.at_best:
        said += " That counts every case with no value in the model's favour."
    return said + (" It is unchecked: it rests on the judge alone." if found.unchecked else "")


def error_bound(monitoring: Monitoring) -> str:
    found = monitoring.error_bound
    return (
        f"For a model that keeps to its limits, the chance of any false alarm is at most "
        f"{found.bound:.0%} in {found.horizon} periods, over all criteria together. For the "
        f"{several(found.looks, 'period')} so far it is at most {found.spent:.1%}. That holds only "
        "if no period is left out or run again."
    )
