"""Tests whether the second of two runs is non-inferior to the first, within a margin."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from overread.analysis.attempts import may_share_cases, same_thresholds
from overread.analysis.comparison.drafts import DRAFTING, GAIN, weighed_differently
from overread.analysis.decisions import INCOMPLETE, UNGRADED, UNREAD
from overread.analysis.results import Results
from overread.battery.registry import metrics
from overread.core.definitions import MetricDefinition, probe_of
from overread.core.difference import Difference
from overread.core.errors import OverreadError
from overread.core.observation import MOST_MISSING, MetricValue
from overread.core.plan import Criterion, Result
from overread.core.run import METHOD, Run

_OF_DRAFTS = (f"{DRAFTING}.error_free", GAIN)
"""On the same studies, a change in `gain` is minus that in the share with a significant error."""


class Margin(NamedTuple):
    """A non-inferiority margin.

    It is `prespecified` if it, its findings and its cases were locked before answers were known.
    """

    value: float
    prespecified: bool


class MarginCheck(NamedTuple):
    difference: Difference
    result: Result
    reason: str | None = None

    @property
    def metric(self) -> MetricDefinition:
        return metrics()[self.difference.id]


def margin_for(
    first: Run, second: Run, given: float | None, first_attempts: tuple[Run, Run]
) -> Margin | None:
    """Return the given margin, or else that of the second run's plan, or else the first's."""
    if given is not None and not 0 < given < 1:
        raise OverreadError(
            "The margin is not a fraction above 0 and under 1.", remedy="Write 5 points as 0.05."
        )
    stated = (given, second.spec.plan.margin, first.spec.plan.margin)
    if (value := next((each for each in stated if each is not None), None)) is None:
        return None
    # Whoever has audited both already can pick a margin, findings, cases or thresholds that pass.
    kept_findings = set(deciding_findings(first_attempts[1])) <= set(deciding_findings(second))
    kept_cases = all(
        (was.spec.plan.select == now.spec.plan.select and same_thresholds(was, now))
        or not may_share_cases(was, now)
        for was, now in zip(first_attempts, (first, second), strict=True)
    )
    was_stated = value in [run.spec.plan.margin for run in first_attempts]
    return Margin(value, kept_findings and kept_cases and was_stated)


def checks(
    first: Results, second: Results, differences: Iterable[Difference], margin: Margin
) -> list[MarginCheck]:
    """Check each deciding figure. It passes only if its whole interval is above -margin."""
    known = {(each.id, *each.by.items()): each for each in differences}
    found = []
    for name, by in _deciding(first, second):
        if (difference := known.get((name, *by.items()))) is None:
            blank = Difference.of_no_cases(name, by)
            found.append(MarginCheck(blank, Result.NOT_ASSESSED, "it is not in both runs"))
            continue
        result = Criterion(name, by, min=-margin.value).decide(difference.low, difference.high)
        if doubt := why_undecided(first, second, difference, result):
            found.append(MarginCheck(difference, Result.INCONCLUSIVE, doubt))
        elif result is Result.FAIL and any(is_unchecked(r, difference) for r in (first, second)):
            found.append(MarginCheck(difference, result, f"unchecked: {UNGRADED}"))
        else:
            found.append(MarginCheck(difference, result))
    return found


def deciding_findings(run: Run) -> Collection[str]:
    return run.spec.plan.primary_findings or run.spec.cohort.findings


def _deciding(first: Results, results: Results) -> Iterator[tuple[str, Mapping[str, str]]]:
    """Yield sensitivity and specificity for each deciding finding, or a question set's accuracy.

    A run that drafted and asked no plain question is decided by its drafts. In any other, the
    errors in its drafts decide too if both runs counted them.
    """
    findings, clinical = deciding_findings(results.run), results.definitions.clinical
    ran = results.run.spec.probes
    only_drafted = DRAFTING in ran and probe_of(clinical("sensitivity")) not in ran
    for finding in findings:
        for name in ("sensitivity", "specificity"):
            yield f"{DRAFTING}.{name}" if only_drafted else clinical(name), {"finding": finding}
    if not findings and not only_drafted:
        yield clinical("accuracy"), {}
    if only_drafted or DRAFTING in first.run.spec.probes:
        for figure in results.figures:
            if figure.id in _OF_DRAFTS and not figure.by and (figure.n or figure.missing):
                yield figure.id, {}


def why_undecided(
    first: Results, second: Results, difference: Difference, result: Result
) -> str | None:
    """Return why the interval's result must count as inconclusive, if it must."""
    if difference.unread:
        return UNREAD
    for results in (first, second):
        figure = _own_figure(results, difference)
        if figure and (why := results.rules.awaits_labels(figure)):
            return f"in {results.run.id}, {why}"
    if difference.id == GAIN and weighed_differently(first.run, second.run):
        return "the runs gave errors different weights"
    if result is Result.INCONCLUSIVE:
        return None
    probe = probe_of(difference.id)
    if first.run.spec.probes[probe] != second.run.spec.probes[probe]:
        return "the runs used different versions of the probe"
    for results in (first, second):
        if not results.complete:
            return f"in {results.run.id}, {INCOMPLETE}"
        if results.run.spec.method < METHOD:
            return f"run {results.run.id} read its replies by an earlier method, so rescore it"
    if result is Result.FAIL:
        return None
    if difference.incomplete:
        return f"over {MOST_MISSING:.0%} of its cases have no value in one run or the other"
    for results in (first, second):
        figure = _own_figure(results, difference)
        if figure and (doubt := results.rules.bars_a_pass(figure)):
            return f"in {results.run.id}, {doubt}"
    return None


def is_unchecked(results: Results, difference: Difference) -> bool:
    figure = _own_figure(results, difference)
    return bool(figure and results.unchecked(figure))


def _own_figure(results: Results, difference: Difference) -> MetricValue | None:
    return results.rules.named(Criterion(difference.id, difference.by))
