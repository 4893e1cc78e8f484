"""Looks at each later period in turn, against the limits of a baseline's plan."""

from collections.abc import Iterable, Iterator, Sequence

from overread.analysis.monitoring.cautions import cautions_of
from overread.analysis.monitoring.periods import PeriodRun, described, in_order
from overread.analysis.monitoring.record import (
    Approval,
    Baseline,
    ErrorBound,
    Monitoring,
    Period,
    State,
    Status,
    Trend,
)
from overread.analysis.monitoring.trends import trend_of
from overread.analysis.overview.words import listed
from overread.analysis.results import Results
from overread.stats.repeated_looks import FALSE_ALARMS, HORIZON, spent
from overread.stats.subgroups import SMALLEST_GROUP

NO_LIMITS = "The baseline's plan sets no limits, so there is nothing to monitor."
NO_PERIOD = "There is no later period yet."


def monitor(
    baseline: Results,
    periods: Iterable[PeriodRun],
    signatures: Sequence[Approval] = (),
    cautions: Sequence[str] = (),
) -> Monitoring:
    """Monitor a baseline's limits over its periods, given in the order in which they were run.

    `signatures` are those on the baseline's reports, and `cautions` are added to its own.
    """
    periods = in_order(periods)
    trends = [trend_of(baseline, place, periods) for place in range(len(baseline.decisions))]
    looks = [_look(period, at, trends) for at, period in enumerate(periods)]
    signed = _signed(baseline, signatures)
    return Monitoring(
        status=looks[-1].status if looks else Status.INSUFFICIENT,
        reasons=looks[-1].reasons if looks else (NO_PERIOD if trends else NO_LIMITS,),
        baseline=signed,
        periods=tuple(looks),
        criteria=tuple(trends),
        error_bound=ErrorBound(
            bound=FALSE_ALARMS, horizon=HORIZON, looks=len(looks), spent=spent(len(looks))
        ),
        cautions=tuple(dict.fromkeys([*cautions_of(signed, periods, trends), *cautions])),
    )


def _signed(baseline: Results, signatures: Sequence[Approval]) -> Baseline:
    in_time = tuple(sorted(signatures, key=lambda each: each.time))
    decided = [each.meaning for each in in_time if each.decides]
    return Baseline(
        **dict(described(baseline.run)),
        verdict=baseline.verdict,
        approved=bool(decided) and decided[-1].startswith("approved"),
        signatures=in_time,
    )


def _look(period: PeriodRun, at: int, trends: Sequence[Trend]) -> Period:
    reasons = tuple(_why_insufficient(period, at, trends))
    status = Status.INSUFFICIENT if reasons else Status.OK
    if any(point.state is State.ALARM for trend in trends for point in trend.points[: at + 1]):
        status = Status.ALARM
    return Period(**dict(described(period.run)), status=status, reasons=reasons, drift=period.drift)


def _why_insufficient(period: PeriodRun, at: int, trends: Sequence[Trend]) -> Iterator[str]:
    run, requests = period.run, period.results.requests
    if not trends:
        yield NO_LIMITS
    if run.finished is None:
        yield f"Run {run.id} is incomplete."
        return
    if 2 * requests["errors"] > requests["total"]:
        yield f"Most requests failed in run {run.id}."
    if run.spec.cohort.patients < SMALLEST_GROUP:
        yield f"Run {run.id} has under {SMALLEST_GROUP} patients."
    elif names := _named(trends, at, State.TOO_FEW):
        yield f"Run {run.id} has under {SMALLEST_GROUP} patients for {names}."
    if names := _named(trends, at, State.UNUSABLE):
        yield f"Run {run.id} has no usable figure for {names}."


def _named(trends: Sequence[Trend], at: int, state: State) -> str:
    return listed((each.name for each in trends if each.points[at].state is state), most=3)
