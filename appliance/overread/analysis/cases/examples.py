"""Example failures of a run. They are drawn by the plan's seed, so nobody picks them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from overread.analysis.cases.case_list import CaseEntry
from overread.analysis.results import Results
from overread.core.definitions import BORROWED_FROM, MetricDefinition
from overread.core.hashing import stable_random
from overread.core.observation import MetricValue, Missing
from overread.core.plan import Result

_OF_DRAFTS = ("drafting.urgent_missed", "drafting.significant_error")


class Examples(NamedTuple):
    """Some of a figure's `failures`, each from a different patient. `result` is its criterion's."""

    figure: MetricValue
    result: Result | None
    failures: int
    entries: Sequence[CaseEntry]


def examples(
    results: Results,
    each: int,
    cases_behind: Callable[[MetricValue, MetricDefinition], Iterable[CaseEntry]],
) -> list[Examples]:
    found, seed = [], results.run.spec.plan.seed
    for figure, result in _figures(results):
        metric = results.definitions.metrics[figure.id]
        entries = (e for e in cases_behind(figure, metric) if BORROWED_FROM not in e.seen.by)
        failed = [entry for entry in entries if _is_a_failure(entry, metric)]
        failed.sort(key=lambda entry: stable_random(seed, figure.id, entry.seen.subjects[0].id))
        drawn = list({entry.patient: entry for entry in failed}.values())[:each]
        if drawn:
            found.append(Examples(figure, result, len(failed), drawn))
    return found


def _figures(results: Results) -> Iterator[tuple[MetricValue, Result | None]]:
    """Yield the figures with a criterion, failed ones first, then the primary findings' rates.

    Drafts with a grave error come last.
    A gap or a ranking has no single case to blame, nor has a figure that fails only with another.
    """
    decided = sorted(results.decisions, key=lambda decision: decision.result is not Result.FAIL)
    wanted: list[tuple[MetricValue, Result | None]] = [
        (d.figure, d.result) for d in decided if d.figure
    ]
    cohort, primary = results.run.spec.cohort, results.run.spec.plan.primary_findings
    slices = [{"finding": finding} for finding in primary or cohort.findings]
    rates = ("sensitivity", "specificity") if slices else ("accuracy",)
    for figure in results.figures:
        if results.definitions.metrics[figure.id].clinical in rates and figure.by in (
            slices or [{}]
        ):
            wanted.append((figure, None))
    wanted += [(each, None) for each in results.figures if each.id in _OF_DRAFTS and not each.by]
    taken: list[MetricValue] = []
    for figure, result in wanted:
        metric = results.definitions.metrics[figure.id]
        blameless = metric.fails_only_with and result is not Result.FAIL
        if figure not in taken and metric.better and metric.is_mean and not blameless:
            taken.append(figure)
            yield figure, result


def _is_a_failure(entry: CaseEntry, metric: MetricDefinition) -> bool:
    if isinstance(value := entry.seen.value, Missing):
        return False
    half = 5.5 if metric.unit == "grade" else 0.5
    return value < half if metric.better == "higher" else value >= half
