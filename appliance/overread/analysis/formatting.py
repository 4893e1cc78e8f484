"""Results in words, the same on the command line, in the terminal UI and in the report."""

from collections.abc import Iterator, Mapping, Sequence

from overread.analysis import thresholds, use_results
from overread.analysis.attempts import OF_LABELS
from overread.analysis.decisions import Decision
from overread.analysis.label_sources import sources_in_words
from overread.analysis.profile_summary import label_of
from overread.analysis.results import Results
from overread.analysis.results_record import RunLine
from overread.battery.registry import tags
from overread.core.cohort_counts import RunCohort
from overread.core.definitions import IN_PERCENT, MetricDefinition, ProbeDefinition, Tag
from overread.core.model_info import ModelInfo, precision_of
from overread.core.observation import MetricValue
from overread.core.plan import Criterion, Plan, Result

FIGURE_COLUMNS = ("Value", "95% interval", "k/n", "Patients")

_CHANGES_SHOWN = 8


def run_cells(line: RunLine) -> list[str]:
    outcome = result(line.verdict) if line.complete else "INCOMPLETE"
    started = line.started[:16].replace("T", " ")
    model = f"{line.model}, as {line.profile}" if line.profile else line.model
    return [line.run, started, model, line.cohort, str(line.images), outcome]


def result(outcome: Result) -> str:
    return outcome.replace("_", " ").upper()


def heading(results: Results) -> Iterator[tuple[str, str]]:
    """Yield the heading's labelled lines: what was audited, on what, and how it came out."""
    run_spec, requests = results.run.spec, results.requests
    state = "complete" if results.complete else "INCOMPLETE"
    yield "Run", f"{results.run.id}, started {results.run.started}, {state}"
    if run_spec.monitors:
        yield "Monitors", f"{run_spec.monitors}, whose plan it applies to a later period"
    if results.coverage:
        yield "Figures", results.coverage.in_words()
    yield "Model", model_name(run_spec.model)
    yield from plan_heading(run_spec.plan, run_spec.cohort)
    yield from thresholds.heading(results.run)
    counts = ", ".join(f"{count} {name}" for name, count in requests.items())
    halved = results.run.stats.halved_batches
    yield "Requests", counts + (f"; batches halved: {halved}" if halved else "")
    if run_spec.cohort.label_sources:
        yield "Labels", sources_in_words(results.labels)
    yield "Judge", run_spec.judge.name
    if run_spec.plan.intended_use:
        yield "Intended use", run_spec.plan.intended_use
    yield "Uses", use_results.in_words(results.uses)
    why = "" if results.decisions else ": the plan sets no limits, so nothing passes or fails"
    why = ", against example limits" if results.has_examples else why
    yield "Verdict", result(results.verdict) + why


def plan_heading(plan: Plan, cohort: RunCohort) -> Iterator[tuple[str, str]]:
    """Yield the labelled lines that say how a plan deploys its model, and on which cases."""
    if plan.profile:
        yield "Profile", label_of(plan.profile)
    if plan.attacks:
        yield "Own wordings", plan.attacks.label
    yield "Cohort", f"{cohort.name}: {cohort.images} {case_noun(plan)}s, {cohort.patients} patients"
    if plan.select:
        yield "Limited to", str(plan.select)


def case_noun(plan: Plan) -> str:
    """Return what to call a case, which is one image unless a profile shows more of it."""
    return "case" if plan.profile and plan.profile.show else "image"


def model_name(model: ModelInfo) -> str:
    return f"{model.name} ({', '.join(filter(None, [model.runtime, precision_of(model)]))})"


def not_assessed(reasons: Mapping[str, str]) -> Iterator[str]:
    """Yield one sentence for each reason why probes could not run."""
    for why in dict.fromkeys(reasons.values()):
        probes = ", ".join(probe for probe, own in reasons.items() if own == why)
        yield f"Not assessed: {probes}, as {why}."


def notes(results: Results) -> list[str]:
    return [
        *not_assessed(results.run.spec.not_assessed),
        *results.run.spec.cohort.shortcuts,
        *results.cautions,
        *history(results),
    ]


def history(results: Results) -> Iterator[str]:
    """Yield a line for each earlier attempt with this model and cohort, and each amendment."""
    for attempt in results.attempts:
        yield from _amended(attempt.run, attempt.changes, attempt.amendment)
        outcome = result(attempt.verdict) if attempt.complete else "INCOMPLETE"
        yield f"Earlier attempt: {attempt.run}, started {attempt.started}, {outcome}."
    yield from _amended(results.run.id, results.changes, results.run.spec.plan.amendment)


def _amended(run: str, changes: Sequence[str], why: str) -> Iterator[str]:
    if changes and changes[-1].startswith(OF_LABELS):
        *changes, labels = changes
        yield f"Labels amended for {run}: {labels.removeprefix(OF_LABELS)}."
    if changes:
        listing = "; ".join(changes[:_CHANGES_SHOWN])
        if len(changes) > _CHANGES_SHOWN:
            listing += f"; and {len(changes) - _CHANGES_SHOWN} more"
        yield f"Plan amended for {run} ({why or 'no reason given'}): {listing}."


def sections(
    results: Results,
) -> Iterator[tuple[ProbeDefinition, list[tuple[MetricDefinition, MetricValue]]]]:
    for name in results.run.spec.probes:
        own = (figure for figure in results.figures if figure.id.startswith(f"{name}."))
        known = results.definitions
        yield known.probes[name], [(known.metrics[figure.id], figure) for figure in own]


def slice_name(by: Mapping[str, str]) -> str:
    named = (tags().get(tag, Tag()).in_a_slice.format(level) for tag, level in by.items())
    return ", ".join(named).replace("_", " ")


def row_name(metric: MetricDefinition, figure: MetricValue) -> str:
    return f"  {slice_name(figure.by)}" if figure.by else metric.label


def number(value: float | None, metric: MetricDefinition) -> str:
    if value is None:
        return "-"
    if metric.unit == "per_100":  # its label and its id say so
        return f"{value:z.1f}"
    return f"{value:z.1%}" if metric.unit in IN_PERCENT else f"{value:z.2f}"


def p_value(figure: MetricValue) -> str:
    """Return the figure's p-value as text, adjusted for the other tests in its probe."""
    return p_text(figure.p_adjusted)


def p_text(p: float | None) -> str:
    if p is None:
        return ""
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def cells(metric: MetricDefinition, figure: MetricValue) -> tuple[str, str, str, str]:
    """Return the value, the interval, the count and the patients, as text."""
    low, high = number(figure.low, metric), number(figure.high, metric)
    too_few = figure.too_few or (figure.value is None and figure.n and "attribute" in figure.by)
    count = str(figure.n) if figure.k is None else f"{figure.k}/{figure.n}"
    left_out = {"missing": figure.missing - figure.unclear, "unclear": figure.unclear}
    lacking = ", ".join(f"+{cases} {why}" for why, cases in left_out.items() if cases)
    return (
        "too few cases" if too_few else number(figure.value, metric),
        "-" if figure.low is None else f"{low.rstrip('%')} to {high}",
        count + (f" ({lacking})" if lacking else ""),
        str(figure.patients),
    )


def uncorrected(metric: MetricDefinition, figure: MetricValue) -> str:
    """Return the value before any grade, if grades bear on the figure."""
    return "" if figure.uncorrected is None else number(figure.uncorrected, metric)


def criterion_name(criterion: Criterion) -> str:
    return criterion.metric + (f" ({slice_name(criterion.by)})" if criterion.by else "")


def limit_line(criterion: Criterion, metric: MetricDefinition) -> str:
    return f"{criterion_name(criterion)} {criterion.side} {number(criterion.limit, metric)}"


def finding_line(decision: Decision) -> str:
    """Return a line that gives a criterion's figure, and the reason for its result."""
    found = ""
    if figure := decision.figure:
        value, interval, _, _ = cells(decision.metric, figure)
        lack = "no case has a value" if figure.missing and not figure.n else "too few cases"
        found = lack if figure.value is None else f"{value} ({interval})"
        if first := uncorrected(decision.metric, figure):
            found += f", corrected by grades from {first}"
    return "; ".join(filter(None, [found, decision.reason]))
