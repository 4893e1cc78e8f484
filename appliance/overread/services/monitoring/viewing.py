"""Loads a baseline and its periods, and monitors its limits."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from overread.analysis.monitoring.drift.comparing import compare_drift
from overread.analysis.monitoring.looks import monitor
from overread.analysis.monitoring.periods import PeriodRun
from overread.analysis.monitoring.record import Monitoring, Status
from overread.analysis.overview.words import listed
from overread.core.progress import Progress, unwatched
from overread.core.run import Run
from overread.services.audit.loading import results_of
from overread.services.monitoring.differences import Difference, differences
from overread.services.monitoring.history import (
    VIEW,
    earlier_alarm,
    history_cautions,
    signatures_of,
)
from overread.services.monitoring.periods import as_first_run, baseline_run, monitoring_runs
from overread.services.monitoring.repeats import require_separate_runs, small_overlaps
from overread.services.monitoring.summaries import RunSummary, returning_patients, summary_of
from overread.stats.subgroups import SMALLEST_GROUP
from overread.vault.store import Vault

_STAGE = "Summarising runs"


def view_monitoring(
    vault: Vault, baseline: str, runs: Sequence[str] = (), progress: Progress = unwatched
) -> Monitoring:
    """Monitor a baseline over these runs, or else over all its monitoring runs. It is logged."""
    vault.require(VIEW)
    found = _load(vault, baseline, runs, progress)
    periods = [period.run for period in found.periods]
    vault.log.record(VIEW, run=found.baseline.run, periods=periods, status=found.status)
    return found


def has_alarm(vault: Vault, baseline: str) -> bool:
    """Say whether a baseline's monitoring runs have raised an alarm. No figure is shown."""
    vault.require(VIEW)
    return _load(vault, baseline, (), unwatched).status is Status.ALARM


def _load(vault: Vault, baseline: str, runs: Sequence[str], progress: Progress) -> Monitoring:
    base = baseline_run(vault, baseline)
    later = as_first_run(vault, map(vault.runs.get, runs)) or monitoring_runs(vault, base.id)
    require_separate_runs(vault, base, later)
    summaries = _summaries(vault, [base, *later], progress)
    overlapping = small_overlaps([base, *later], summaries)
    found = {run.id: list(_differences(base, run, later, summaries)) for run in later}
    periods = [
        PeriodRun(
            results_of(vault, run),
            overlaps=returning_patients(vault, base, run, later) if run.finished else {},
            drift=compare_drift(summaries[base.id].drift, summaries[run.id].drift),
            unusable=_unusable(base, found[run.id]),
        )
        for run in later
    ]
    cautions = [
        *_copies(later, summaries),
        *_unlike(base, found),
        *overlapping,
        *history_cautions(vault, base, [each.results for each in periods]),
    ]
    look = monitor(results_of(vault, base), periods, signatures_of(vault, base), cautions)
    if look.status is Status.ALARM:
        return look
    return look.replace(cautions=(*earlier_alarm(vault, base), *look.cautions))


def _summaries(vault: Vault, runs: Sequence[Run], progress: Progress) -> dict[str, RunSummary]:
    lacking = [run for run in runs if run.finished and not vault.monitoring.summary(run.id)]
    for done, run in enumerate(lacking):
        progress(_STAGE, done, len(lacking))
        summary_of(vault, run)
        progress(_STAGE, done + 1, len(lacking))
    return {run.id: summary_of(vault, run) for run in runs}


def _differences(
    baseline: Run, run: Run, periods: Sequence[Run], summaries: Mapping[str, RunSummary]
) -> Iterator[Difference]:
    earlier = (baseline, *(each for each in periods if each.number < run.number))
    used = {each.spec.plan.out_of_scope for each in earlier} - {""}
    return differences(baseline, run, (summaries[baseline.id], summaries[run.id]), used)


def _unusable(baseline: Run, found: Sequence[Difference]) -> dict[int, str]:
    return {
        place: f"unlike in the baseline, {each.clause}"
        for place, criterion in enumerate(baseline.spec.plan.criteria)
        for each in reversed(found)
        if each.spoils(criterion)
    }


def _unlike(baseline: Run, found: Mapping[str, Sequence[Difference]]) -> Iterator[str]:
    """Yield a sentence for each way in which some periods differ from the baseline."""
    runs: dict[str, list[str]] = defaultdict(list)
    for run, own in found.items():
        for each in own:
            said = f"{each.clause}."
            if any(map(each.spoils, baseline.spec.plan.criteria)):
                usual = f"`overread audit --monitors {baseline.id}` keeps the baseline's terms."
                said += f" The figures that this changes are not used. {each.remedy or usual}"
            runs[said].append(run)
    return (f"In {listed(own)}, unlike in the baseline, {said}" for said, own in runs.items())


def _copies(runs: Sequence[Run], summaries: Mapping[str, RunSummary]) -> Iterator[str]:
    counts = (
        f"{summaries[run.id].copies:,} in {run.id}"
        for run in reversed(runs)
        if summaries[run.id].copies and run.spec.cohort.patients >= SMALLEST_GROUP
    )
    if named := listed(counts, most=6):
        yield (
            f"Drafts that are word for word the signed report: {named}. An error that a "
            "radiologist let stand there is not counted."
        )
