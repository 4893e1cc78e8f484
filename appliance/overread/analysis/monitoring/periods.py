"""A later run as one period, and the order of periods."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from overread.analysis.monitoring.drift.records import Drift
from overread.analysis.monitoring.record import MonitoredRun
from overread.analysis.monitoring.returning import Overlap, Shared
from overread.analysis.results import Results
from overread.core.model_info import DraftsInfo
from overread.core.run import Run


@dataclass(frozen=True)
class PeriodRun:
    """A later run, with its figures as its grades have corrected them.

    Attributes:
        overlaps: Its overlap with other periods, by their runs. Either of two may hold theirs.
        unusable: By a criterion's place in the plan, why its figure is not the baseline's quantity.
    """

    results: Results
    overlaps: Mapping[str, Overlap] = field(default_factory=dict)
    drift: Drift | None = None
    unusable: Mapping[int, str] = field(default_factory=dict)
    cautions: Sequence[str] = ()

    @property
    def run(self) -> Run:
        return self.results.run

    def shared_with(self, other: "PeriodRun", place: int) -> Shared:
        """Return the patients that two periods' figures share. If that is not known, it is all."""
        if found := self.overlaps.get(other.run.id) or other.overlaps.get(self.run.id):
            return found.criteria[place]
        patients = min(each.run.spec.cohort.patients for each in (self, other))
        return Shared(patients=patients, correlation=1)


def in_order(periods: Iterable[PeriodRun]) -> list[PeriodRun]:
    """Put periods in the order of their studies. Where dates cannot tell, they stay as given."""
    ordered: list[PeriodRun] = []
    for period in periods:
        later = (at for at, other in enumerate(ordered) if precedes(period.run, other.run))
        ordered.insert(next(later, len(ordered)), period)
    return ordered


def precedes(first: Run, second: Run) -> bool:
    """Say whether dates show one run's studies to be the earlier. A few stray ones do not count."""
    ours, theirs = _quartiles(first), _quartiles(second)
    return bool(ours and theirs and ours != theirs and ours[1] <= theirs[0])


def _quartiles(run: Run) -> tuple[str, str] | None:
    """Return the months that bound the middle half of a run's dated studies."""
    dated = run.spec.cohort.period
    months = sorted(Counter(dated.months).elements()) if dated else []
    quarter = len(months) // 4
    return (months[quarter], months[-1 - quarter]) if months else None


def months_of(run: Run) -> list[str]:
    dated = run.spec.cohort.period
    return sorted(dated.months) if dated else []


def described(run: Run) -> MonitoredRun:
    cohort, months = run.spec.cohort, months_of(run)
    return MonitoredRun(
        run=run.id,
        label=" to ".join(dict.fromkeys(months[:1] + months[-1:])) or cohort.name,
        first=min(months, default=None),
        last=max(months, default=None),
        started=run.started,
        complete=run.finished is not None,
        source="drafts" if isinstance(run.spec.model, DraftsInfo) else "model",
        model=run.spec.model.name,
        cohort=cohort.name,
        cases=cohort.images,
        patients=cohort.patients,
    )
