"""The order, names and scales of the trends, and what to do next, for the UI and the report."""

import math
from collections.abc import Iterable, Iterator

from overread.analysis.monitoring.cautions import EDITED_REPORTS
from overread.analysis.monitoring.points import FAILS_ALONE
from overread.analysis.monitoring.record import LACKING, Monitoring, Reading, State, Status, Trend
from overread.analysis.overview.words import several
from overread.battery.registry import probes
from overread.core.definitions import IN_PERCENT, probe_of
from overread.stats.resampling import RANGES

_STEPS = tuple(step * 10.0**power for power in range(-2, 6) for step in (1, 2, 5))
_MOST_STEPS = 5


def worst_first(monitoring: Monitoring) -> list[Trend]:
    """Order the criteria: alarms, then values beyond the limit, then those with no figure.

    Within each, the one whose latest value lies furthest beyond its limit comes first.
    """

    def rank(trend: Trend) -> tuple[int, float]:
        latest = trend.points[-1] if trend.points else None
        state = latest.state if latest else State.UNUSABLE
        kinds = (trend.alarm is not None, state is State.BEYOND, state in LACKING, True)
        if latest is None or latest.value is None or state in LACKING:
            return kinds.index(True), 0
        margin = latest.value - trend.limit
        return kinds.index(True), -margin if trend.min is None else margin

    return sorted(monitoring.criteria, key=rank)


def title(trend: Trend) -> str:
    """Name a criterion. Several probes share labels, so all but the plainest are named too."""
    probe = probes().get(probe_of(trend.metric))
    if probe is None:
        return trend.name
    return trend.label if probe.id == "factuality" else f"{probe.title}: {trend.label}"


def ticks(trend: Trend, readings: Iterable[Reading]) -> list[float]:
    """Return round values for a chart's axis, which span the limit and every interval."""
    ends = [end for each in readings for end in (each.value, each.low, each.high)]
    values = [trend.limit, *(end for end in ends if end is not None and math.isfinite(end))]
    room = max((max(values) - min(values)) / 10, 0.04)  # so that the limit is never the frame
    least, most = min(*values, trend.limit - room), max(*values, trend.limit + room)
    least = max(least, min(RANGES[trend.unit][0], *values))
    if trend.unit in IN_PERCENT:
        most = min(most, max(1, *values))
    step = next((s for s in _STEPS if (most - least) / s <= _MOST_STEPS), _STEPS[-1])
    first, last = math.floor(round(least / step, 9)), math.ceil(round(most / step, 9))
    return [round(place * step, 9) for place in range(first, max(last, first + 1) + 1)]


def lacks_a_figure(trend: Trend) -> bool:
    """Say whether the latest period has no figure for a criterion that can be gone by."""
    return not trend.points or trend.points[-1].state in LACKING


def cautions(monitoring: Monitoring) -> list[str]:
    """Return the cautions. That on edited drafts is always there, and comes first."""
    return list(dict.fromkeys([EDITED_REPORTS, *monitoring.cautions]))


def next_steps(monitoring: Monitoring) -> list[str]:
    """Return what to do about this look, the most pressing first."""
    return list(dict.fromkeys(_steps(monitoring)))


def _steps(monitoring: Monitoring) -> Iterator[str]:
    baseline = monitoring.baseline
    if monitoring.status is Status.ALARM:
        yield (
            "Apply the site's stop rules, and have a radiologist read the cases behind each alarm. "
            f"To withdraw the model, sign the report of run {baseline.run} as rejected."
        )
        yield "An alarm stands. Once its cause is fixed, audit the model anew for a new baseline."
    if any(trend.alarm and trend.alarm.evidence.unchecked for trend in monitoring.criteria):
        yield "Have a clinician grade the periods behind each unchecked alarm."
    yield from _remedies(monitoring)
    if beyond := sum(
        not trend.alarm
        and trend.points[-1].state is State.BEYOND
        and trend.points[-1].reason != FAILS_ALONE
        for trend in monitoring.criteria
        if trend.points
    ):
        yield (
            f"Watch the {several(beyond, 'figure')} now beyond a limit without an alarm. More "
            "studies in the next period would tell sooner whether that is chance."
        )
    if wholly := sum(t.points[-1].reason == FAILS_ALONE for t in monitoring.criteria if t.points):
        yield (
            f"For {several(wholly, 'figure')} with no alarm, the whole interval is beyond the "
            "limit. Have a radiologist read those cases now, and do not wait for an alarm."
        )
    if monitoring.drift_warnings:
        yield "Find the cause of each drift warning, and ask whether the approval still covers it."
    if not any(each.decides for each in baseline.signatures):
        yield f"Record the committee's decision on run {baseline.run} by signing its report."
    yield "Add the next period when it ends, whatever this one shows. Leave none out."


def _remedies(monitoring: Monitoring) -> Iterator[str]:
    """Yield each remedy once, after the first of the figures that it is for."""
    figures: dict[str, list[str]] = {}
    for trend in monitoring.criteria:
        if trend.points and (remedy := trend.points[-1].remedy):
            figures.setdefault(remedy, []).append(title(trend))
    for remedy, (first, *others) in figures.items():
        more = f" and {several(len(others), 'other')}" if others else ""
        yield f"There is no figure to go by for “{first}”{more}. {remedy}"
