"""Is the second of two runs no worse than the first, but for a margin?"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from overread.core.errors import OverreadError
from overread.core.plan import Criterion, Result, verdict
from overread.core.run import Run
from overread.findings.attempts import earlier_attempts
from overread.findings.comparison.differences import Difference
from overread.findings.results import MOST_MISSING, Results

_DECIDING = ("factuality.sensitivity", "factuality.specificity")


class Margin(NamedTuple):
    """`prespecified`: it was in a locked plan before both models' answers were known."""

    value: float
    prespecified: bool


class Check(NamedTuple):
    difference: Difference
    result: Result
    reason: str | None = None


def margin_for(first: Run, second: Run, given: float | None, runs: Sequence[Run]) -> Margin | None:
    """The one given, or else the second run's plan's, or else the first's."""
    if given is not None and not 0 < given < 1:
        raise OverreadError(
            "The margin is not a fraction above 0 and under 1.", remedy="Write 5 points as 0.05."
        )
    stated = (given, second.terms.plan.margin, first.terms.plan.margin)
    if (value := next((each for each in stated if each is not None), None)) is None:
        return None
    # Whoever has audited both already can pick a margin that passes, and audit one again.
    debuts = [
        next(
            each
            for each in (*earlier_attempts(run, runs), run)
            if each.terms.model["artifact"] == run.terms.model["artifact"]
            and each.terms.model["runtime"] == run.terms.model["runtime"]
        )
        for run in (first, second)
    ]
    return Margin(value, value in [run.terms.plan.margin for run in debuts])


def checks(
    first: Results, second: Results, differences: Iterable[Difference], margin: Margin
) -> list[Check]:
    """Each passes only if the whole interval of its difference is above the margin's negative."""
    known = {(each.id, *each.by.items()): each for each in differences}
    found = []
    for name, by in _deciding(second.run):
        if (difference := known.get((name, *by.items()))) is None:
            blank = Difference(name, by, None, None, None, None, None, 0, 0, 0, paired=True)
            found.append(Check(blank, Result.NOT_ASSESSED, "it is not in both runs"))
            continue
        result = Criterion(name, by, min=-margin.value).decide(difference.low, difference.high)
        if result is Result.PASS and (doubt := _doubt(first, second, difference)):
            found.append(Check(difference, Result.INCONCLUSIVE, doubt))
        else:
            found.append(Check(difference, result))
    return found


def overall(found: Iterable[Check]) -> Result:
    return verdict(check.result for check in found)


def _deciding(run: Run) -> Iterator[tuple[str, Mapping[str, str]]]:
    """Both rates of each primary finding, or of each finding. A question set has only accuracy."""
    findings = run.terms.plan.primary_findings or run.terms.cohort["findings"]
    yield from ((name, {"finding": finding}) for finding in findings for name in _DECIDING)
    if not findings:
        yield "factuality.accuracy", {}


def _doubt(first: Results, second: Results, difference: Difference) -> str | None:
    if difference.missing > MOST_MISSING * (difference.n + difference.missing):
        return f"over {MOST_MISSING:.0%} of its cases have no value in one run or the other"
    probe = difference.id.partition(".")[0]
    if first.run.terms.probes[probe] != second.run.terms.probes[probe]:
        return "the runs used different versions of the probe"
    for results in (first, second):
        for figure in results.figures:
            if (figure.id, figure.by) == (difference.id, difference.by) and (
                doubt := results.bars_a_pass(figure)
            ):
                return f"in {results.run.id}, {doubt}"
    return None
