"""Results in words, the same on the command line and in the terminal UI."""

from collections.abc import Iterator, Mapping
from typing import Any

from overread.battery.catalogue import metrics, probes
from overread.battery.probe import Metric, Probe
from overread.core.observation import Figure
from overread.core.plan import Result
from overread.findings.results import Decision, Results

FIGURE_COLUMNS = ("Value", "95% interval", "k/n", "Patients")
RUN_COLUMNS = ("Run", "Started (UTC)", "Model", "Cohort", "Images", "Verdict")


def run_cells(line: Mapping[str, Any]) -> list[str]:
    outcome = result(line["verdict"]) if line["complete"] else "INCOMPLETE"
    started = line["started"][:16].replace("T", " ")
    return [line["run"], started, line["model"], line["cohort"], str(line["images"]), outcome]


def result(outcome: Result) -> str:
    return outcome.replace("_", " ").upper()


def heading(results: Results) -> Iterator[tuple[str, str]]:
    """What was audited, on what, and how it came out."""
    terms, requests = results.run.terms, results.requests
    model, cohort = terms.model, terms.cohort
    state = "complete" if results.complete else "INCOMPLETE"
    yield "Run", f"{results.run.id}, started {results.run.started}, {state}"
    details = ", ".join(str(model[key]) for key in ("runtime", "precision") if model.get(key))
    yield "Model", f"{model['name']} ({details})"
    yield "Cohort", f"{cohort['name']}: {cohort['images']} images, {cohort['patients']} patients"
    yield "Requests", ", ".join(f"{count} {name}" for name, count in requests.items())
    why = "" if results.decisions else ": the plan sets no limits, so nothing passes or fails"
    yield "Verdict", result(results.verdict) + why


def notes(results: Results) -> list[str]:
    skipped = results.run.terms.not_assessed.items()
    return [
        *(f"Not assessed: {probe}, as {why}." for probe, why in skipped),
        *results.run.terms.cohort["shortcuts"],
        *results.cautions,
    ]


def sections(results: Results) -> Iterator[tuple[Probe, list[tuple[Metric, Figure]]]]:
    for name in results.run.terms.probes:
        own = (figure for figure in results.figures if figure.id.startswith(f"{name}."))
        yield probes()[name], [(metrics()[figure.id], figure) for figure in own]


def slice_name(by: Mapping[str, str]) -> str:
    return ", ".join(f"answer is {v}" if tag == "label" else v for tag, v in by.items())


def row_name(metric: Metric, figure: Figure) -> str:
    return f"  {slice_name(figure.by)}" if figure.by else metric.label


def number(value: float | None, metric: Metric) -> str:
    if value is None:
        return "-"
    return f"{value:.1%}" if metric.unit == "rate" else f"{value:.2f}"


def cells(metric: Metric, figure: Figure) -> tuple[str, str, str, str]:
    """The value, the interval, the count and the patients."""
    low, high = number(figure.low, metric), number(figure.high, metric)
    count = str(figure.n) if figure.k is None else f"{figure.k}/{figure.n}"
    return (
        number(figure.value, metric),
        "-" if figure.low is None else f"{low.rstrip('%')} to {high}",
        count + (f" (+{figure.missing} missing)" if figure.missing else ""),
        str(figure.patients),
    )


def decision_line(decision: Decision) -> str:
    criterion, metric = decision.criterion, metrics()[decision.criterion.metric]
    side, limit = ("most", criterion.max) if criterion.min is None else ("least", criterion.min)
    name = criterion.metric + (f" ({slice_name(criterion.by)})" if criterion.by else "")
    line = f"{name} at {side} {number(limit, metric)}"
    if decision.figure:
        value, interval, _, _ = cells(metric, decision.figure)
        line += ": no cases" if decision.figure.value is None else f": {value} ({interval})"
    return f"{line}; {decision.reason}" if decision.reason else line
