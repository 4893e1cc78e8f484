"""One criterion over the periods, with the first look that showed it to be broken."""

from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np

from overread.analysis import formatting
from overread.analysis.decisions import TOO_MANY_MISSING, UNGRADED, Decision
from overread.analysis.monitoring.limits import limit_of
from overread.analysis.monitoring.periods import PeriodRun, described
from overread.analysis.monitoring.points import (
    FAILS_ALONE,
    NOT_SHOWN,
    Appraisal,
    appraise,
    reading_of,
)
from overread.analysis.monitoring.record import (
    LACKING,
    Alarm,
    BaselineReading,
    Evidence,
    Point,
    State,
    Status,
    Trend,
)
from overread.analysis.results import Results
from overread.stats.intervals import Values
from overread.stats.repeated_looks import Breach, breaches
from overread.stats.subgroups import SMALLEST_GROUP


def trend_of(baseline: Results, place: int, periods: Sequence[PeriodRun]) -> Trend:
    """Follow the criterion at this place in the baseline's plan."""
    decision = baseline.decisions[place]
    criterion, metric = decision.criterion, decision.metric
    limit = limit_of(criterion, baseline.definitions, len(baseline.decisions))
    appraised = [
        appraise(each.results.rules, criterion, limit, each.unusable.get(place)) for each in periods
    ]
    looks = breaches(limit, [each.observed for each in appraised], _alike(periods, place))
    points: list[Point] = []
    alarm = None
    for period, own, found in zip(periods, appraised, looks, strict=True):
        # Once there is an alarm, a period of a few patients is not blamed for those before it.
        may_alarm = own.may_alarm and not (alarm and own.point.state is State.TOO_FEW)
        shown = (_evidence(each, appraised, periods, place) for each in found if may_alarm)
        if (evidence := _strongest(shown)) is None:
            points.append(_after(alarm, own.point))
            continue
        reason = f"unchecked: {UNGRADED}" if evidence.unchecked else None
        points.append(own.point.replace(state=State.ALARM, reason=reason, remedy=None))
        label = described(period.run).label
        alarm = alarm or Alarm(run=period.run.id, period=label, evidence=evidence)
    lacks = not points or points[-1].state in LACKING
    return Trend(
        metric=criterion.metric,
        by=criterion.by,
        min=criterion.min,
        max=criterion.max,
        example=criterion.example,
        name=formatting.criterion_name(criterion),
        label=", ".join(filter(None, [metric.label, formatting.slice_name(criterion.by)])),
        unit=metric.unit,
        status=Status.ALARM if alarm else Status.INSUFFICIENT if lacks else Status.OK,
        accumulates=limit.accumulates,
        baseline=_baseline_reading(baseline, decision),
        points=tuple(points),
        alarm=alarm,
    )


def _after(alarm: Alarm | None, point: Point) -> Point:
    """Once a limit is known to have been broken, a poor value is not put down to chance."""
    return (
        point.replace(reason=None) if alarm and point.reason in (NOT_SHOWN, FAILS_ALONE) else point
    )


def _baseline_reading(baseline: Results, decision: Decision) -> BaselineReading:
    reading = reading_of(baseline.run, decision.figure, unchecked=decision.unchecked)
    return BaselineReading(**dict(reading.replace(reason=decision.reason)), result=decision.result)


def _alike(periods: Sequence[PeriodRun], place: int) -> Values:
    alike = np.eye(len(periods))
    for (i, first), (j, second) in combinations(enumerate(periods), 2):
        alike[i, j] = alike[j, i] = first.shared_with(second, place).correlation
    return alike


def _evidence(
    breach: Breach, appraised: Sequence[Appraisal], periods: Sequence[PeriodRun], place: int
) -> Evidence:
    own, patients = [periods[at] for at in breach.periods], 0
    for count, at in enumerate(breach.periods):
        # One who comes often is taken off more than once, so this is the fewest there can be.
        returned = sum(periods[at].shared_with(each, place).patients for each in own[:count])
        has = appraised[at].point.patients
        patients = max(patients + has - returned, patients, has)
    return Evidence(
        runs=tuple(each.run.id for each in own),
        value=breach.value,
        bound=breach.bound,
        n=sum(appraised[at].point.n for at in breach.periods),
        patients=patients,
        p=breach.p,
        level=breach.level,
        at_best=any(appraised[at].point.reason == TOO_MANY_MISSING for at in breach.periods),
        unchecked=any(appraised[at].alarms_unchecked for at in breach.periods),
    )


def _strongest(shown: Iterable[Evidence]) -> Evidence | None:
    """Prefer evidence that has been checked, and then that of the fewest periods."""
    enough = (each for each in shown if each.patients >= SMALLEST_GROUP)
    return min(enough, key=lambda each: (each.unchecked, len(each.runs)), default=None)
