"""What a reader must know before trusting the outcome of monitoring."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, pairwise

from overread.analysis.monitoring.periods import PeriodRun, months_of, precedes
from overread.analysis.monitoring.record import Baseline, State, Trend
from overread.analysis.overview.words import listed
from overread.battery.probes.ood import PROBE as OUT_OF_SCOPE
from overread.core.model_info import DraftsInfo
from overread.core.months import month_after
from overread.stats.repeated_looks import FALSE_ALARMS, HORIZON, spent

EDITED_REPORTS = (
    "Once radiologists see the model's output or edit its drafts, their reports are no independent "
    "reference. Agreement with them, and with labels taken from them, then flatters the model."
)


def cautions_of(
    baseline: Baseline, periods: Sequence[PeriodRun], trends: Sequence[Trend]
) -> Iterator[str]:
    if not baseline.approved:
        yield "The baseline is not approved, so its limits are not those of a signed decision."
    if any(trend.example for trend in trends):
        yield "Example limits are in use. This site has not adopted them."
    if periods:
        yield EDITED_REPORTS
    if len({isinstance(each.run.spec.model, DraftsInfo) for each in periods}) > 1:
        yield "Some periods ask the model and others read its product's drafts. They are pooled."
    yield from _about_figures(trends)
    yield from _about_patients(periods, trends)
    yield from _about_dates(periods)
    yield from (caution for period in periods for caution in period.cautions)


def _about_figures(trends: Sequence[Trend]) -> Iterator[str]:
    points = [point for trend in trends for point in trend.points]
    used = [point for point in points if point.state is not State.UNUSABLE]
    if runs := listed(point.run for point in used if point.unchecked):
        yield (
            f"Some figures rest on prose that no clinician has graded, in {runs}. The judge's "
            "errors could hide a drop or raise an alarm, and the bound on false alarms does not "
            "allow for them. `overread review` corrects each run."
        )
    if any(point.uncorrected is not None for point in points):
        yield "A clinician's grades of a random sample have corrected some figures."
    earlier = (point for trend in trends for point in trend.points[:-1])
    if runs := listed(point.run for point in earlier if point.state is State.UNUSABLE):
        yield f"Some earlier figures are not usable, in {runs}. A drop there may have been missed."
    if names := listed(each.name for each in trends if each.points and not each.accumulates):
        yield (
            f"Each period is tested alone for {names}, since chance in a gap, a calibration error "
            "or an attack's wordings does not average out. Only a large change raises its alarm."
        )


def _about_patients(periods: Sequence[PeriodRun], trends: Sequence[Trend]) -> Iterator[str]:
    shared = [
        first.shared_with(second, place)
        for place, trend in enumerate(trends)
        for (first, ours), (second, theirs) in combinations(
            zip(periods, trend.points, strict=True), 2
        )
        if trend.accumulates and ours.n and theirs.n
        if trend.criterion.probe != OUT_OF_SCOPE.id  # its drawings recur, and are no patients
    ]
    if any(each.patients and not each.erased for each in shared):
        yield "Some patients are in several periods. Their later studies count for less."
    if any(each.erased for each in shared):
        yield (
            "Some patients were erased before they could be matched with another period's. They "
            "are taken to have returned, so a small drop takes longer to show."
        )


def _about_dates(periods: Sequence[PeriodRun]) -> Iterator[str]:
    if len(periods) > HORIZON:
        yield (
            f"There are over {HORIZON} periods. The bound of {FALSE_ALARMS:.0%} on false alarms "
            f"holds for any {HORIZON} in a row, and for all {len(periods)} it is "
            f"{spent(len(periods)):.1%}."
        )
    months = [months_of(each.run) for each in periods]
    if runs := listed(each.run.id for each, own in zip(periods, months, strict=True) if not own):
        yield f"The studies of {runs} have no dates, so the order of the runs gives their place."
    dated = (each.run for each in periods if months_of(each.run))
    if not all(precedes(first, second) for first, second in pairwise(dated)):
        yield (
            "Some periods cover the same months, so the order of the runs gives their place. The "
            f"bound on false alarms is for {HORIZON} periods, which may pass in under two years."
        )
    if gaps := listed(_gaps(month for own in months for month in own)):
        yield (
            f"No period has studies of {gaps}. If a period was left out for its result, neither an "
            "alarm nor the lack of one can be trusted."
        )


def _gaps(months: Iterable[str]) -> Iterator[str]:
    for before, after in pairwise(sorted(set(months))):
        if (first := month_after(before, 1)) != after:
            yield " to ".join(dict.fromkeys((first, month_after(after, -1))))
