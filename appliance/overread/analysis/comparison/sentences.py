"""A comparison in words, the same on the command line and in the terminal UI."""

from collections import Counter
from collections.abc import Iterator

from overread.analysis import formatting
from overread.analysis.cases.case_list import SHORT
from overread.analysis.comparison.changes import ChangedCase
from overread.analysis.comparison.drafts import BETTER, SAME, UNKNOWN, WORSE, DraftCount, DraftPair
from overread.analysis.comparison.noninferiority import MarginCheck
from overread.analysis.comparison.paired import Comparison
from overread.analysis.comparison.regression_text import caveat
from overread.analysis.comparison.regressions import Regression
from overread.analysis.flip_floor import is_flip_rate
from overread.analysis.profile_summary import label_of
from overread.battery.registry import metrics, probes
from overread.core.definitions import IN_PERCENT, MetricDefinition, ProbeDefinition
from overread.core.difference import Difference
from overread.core.plan import Result

COLUMNS = ("First", "Second", "Change", "95% interval", "p", "Patients")
CASE_COLUMNS = ("Case", "Patient", "Finding", "Label", "First", "Second", "Change")
DRAFT_COLUMNS = ("Case", "Patient", "Errors, first", "Errors, second", "Change")
DRAFT_CHANGE = "Saying nothing is worst, then a significant error; then the count decides."
OUTCOMES = {
    Result.PASS: "NON-INFERIOR",
    Result.FAIL: "INFERIOR",
    Result.INCONCLUSIVE: "INCONCLUSIVE",
    Result.NOT_ASSESSED: "NOT ASSESSED",
}


def heading(comparison: Comparison) -> Iterator[tuple[str, str]]:
    for name, results in (("First", comparison.first), ("Second", comparison.second)):
        state = "" if results.complete else ", INCOMPLETE"
        yield name, f"{results.run.id}: {formatting.model_name(results.run.spec.model)}{state}"
    was, now = (results.run.spec.plan.profile for results in (comparison.first, comparison.second))
    if was != now:
        yield "Profiles", f"DIFFER: {label_of(was)}, then {label_of(now)}"
    elif now:
        yield "Profile", f"{label_of(now)} in both"
    cohort = comparison.second.run.spec.cohort.name
    yield (
        "Cohort",
        f"{cohort}: {comparison.images} images of {comparison.patients} patients in both",
    )
    if any(is_flip_rate(each.id) for each in comparison.differences):
        floors = (each.flip_floor.in_brief() for each in (comparison.first, comparison.second))
        yield "Flip floor", "; then ".join(floors)
    if margin := comparison.margin:
        when = "set beforehand" if margin.prespecified else "NOT PRESPECIFIED"
        why = f"at a margin of {margin.value * 100:g} points, {when}"
    else:
        why = "as neither plan sets a margin"
    yield "Result", f"{OUTCOMES[comparison.result]}, {why}"


def check_line(check: MarginCheck) -> str:
    difference, metric = check.difference, check.metric
    line = metric.label + (f" ({formatting.slice_name(difference.by)})" if difference.by else "")
    if difference.value is not None:
        _, _, change, interval, *_ = cells(metric, difference)
        line += f": {change} points ({interval})"
    elif not check.reason:
        line += ": no cases"
    return f"{line}; {check.reason}" if check.reason else line


def regression_basis(regression: Regression) -> str:
    """Give a regression's size, its patients and its p-value, and any doubt about it."""
    found, metric = regression.difference, metrics()[regression.difference.id]
    _, _, change, interval, _, patients = cells(metric, found)
    points = " points" if metric.unit in IN_PERCENT else ""
    p = formatting.p_text(found.p_adjusted)
    said = f"{change}{points} ({interval}), {patients} patients, adjusted p {p}."
    return f"{said} {caveat(regression)}".strip()


def readings_line(comparison: Comparison) -> str:
    if not (read := comparison.readings) or read.value is None:
        return "Changed readings were not counted: that takes factuality or reliance in both runs."
    if read.has_misread:
        return (
            "Changed readings cannot be counted until every reply is graded, since grades show "
            f"that the judge misread some. As read so far, {read.k} changed."
        )
    p = formatting.p_text(read.p)
    return (
        f"{read.k} of {read.n} readings changed: {read.value:.1%} ({read.low:.1%} to "
        f"{read.high:.1%}). Right to wrong: {read.worse}. Wrong to right: {read.better}. "
        f"Paired test of these two: p {p if p.startswith('<') else f'= {p}'}."
    )


def drafts_line(comparison: Comparison) -> str:
    """Count the pairs of drafts by how they changed. It is empty if there are none."""
    if not (counts := Counter(comparison.draft_changes)):
        return ""
    uncounted = f" {counts[UNKNOWN]} could not be counted in both." if counts[UNKNOWN] else ""
    return (
        f"Of {counts.total()} studies, the second run's draft is worse in {counts[WORSE]}, better "
        f"in {counts[BETTER]}, and has as many errors in {counts[SAME]}.{uncounted}"
    )


def draft_cells(pair: DraftPair) -> tuple[str, ...]:
    ids = pair.second.case[:SHORT], pair.patient[:SHORT]
    return *ids, _errors(pair.first), _errors(pair.second), pair.change


def _errors(draft: DraftCount) -> str:
    if draft.errors is None:
        return "-"
    return f"{draft.errors}{' (significant)' if draft.significant else ''}"


def sections(
    comparison: Comparison,
) -> Iterator[tuple[ProbeDefinition, list[tuple[MetricDefinition, Difference]]]]:
    for name, probe in probes().items():
        own = [each for each in comparison.differences if each.id.startswith(f"{name}.")]
        rows: list[tuple[MetricDefinition, Difference]] = [(metrics()[d.id], d) for d in own if d.n]
        if rows:
            yield probe, rows


def row_name(metric: MetricDefinition, difference: Difference) -> str:
    return metric.label + (f", {formatting.slice_name(difference.by)}" if difference.by else "")


def cells(metric: MetricDefinition, difference: Difference) -> tuple[str, ...]:
    """Return a row's cells, to go under `COLUMNS`. A change in a rate is in percentage points."""
    low, high = _change(difference.low, metric), _change(difference.high, metric)
    return (
        formatting.number(difference.first, metric),
        formatting.number(difference.second, metric),
        _change(difference.value, metric),
        "-" if difference.low is None else f"{low} to {high}",
        formatting.p_text(difference.p),
        str(difference.patients),
    )


def case_cells(case: ChangedCase) -> tuple[str, ...]:
    ids = case.item[:SHORT], case.patient[:SHORT]
    return *ids, case.finding or "-", case.label, case.first, case.second, case.change


def notes(comparison: Comparison) -> list[str]:
    reasons = comparison.not_compared
    skipped = (
        f"Not compared: {', '.join(name for name in reasons if reasons[name] == why)} ({why})."
        for why in dict.fromkeys(reasons.values())
    )
    return [*comparison.warnings, *skipped]


def _change(value: float | None, metric: MetricDefinition) -> str:
    if value is None:
        return "-"
    if metric.unit == "per_100":
        return f"{value:+z.1f}"
    return f"{value * 100:+z.1f}" if metric.unit in IN_PERCENT else f"{value:+z.2f}"
