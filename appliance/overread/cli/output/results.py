"""Prints a run's results."""

from collections.abc import Sequence
from itertools import groupby

from overread.analysis import formatting
from overread.analysis.cohorts import cohort_lines
from overread.analysis.decisions import Decision
from overread.analysis.draft_baselines import DRAFTERS, BesideBaselines, beside_baselines
from overread.analysis.label_sources import unchecked_in_words
from overread.analysis.results import Results
from overread.analysis.techniques import is_by_technique
from overread.cli.output import fields, paragraph, print_line, table
from overread.cli.output.overview import show_overview
from overread.cli.output.roc import show_curves
from overread.core.cohort_counts import RunCohort
from overread.core.definitions import MetricDefinition
from overread.core.observation import MetricValue
from overread.core.threshold import ROC


def show_results(shown: Results, *, every_slice: bool = False) -> None:
    if shown.coverage and not shown.coverage.current:
        paragraph(f"The figures below are {shown.coverage.in_words()}.", "bold")
        print_line()
    show_overview(shown)
    print_line()
    fields(formatting.heading(shown))
    cohort = shown.run.spec.cohort
    if about := [*cohort_lines.facts(cohort), *cohort_lines.prevalence_facts(shown.prevalence)]:
        print_line()
        fields(about)
    show_months(cohort)
    if shown.decisions:
        print_line()
        show_decisions(shown.decisions)
    for probe, figures in formatting.sections(shown):
        print_line()
        paragraph(probe.title, "bold")
        paragraph(f"{probe.asks} {probe.matters}")
        for remark in shown.remarks(probe.id):
            paragraph(remark, "italic")
        print_line()
        if beside := beside_baselines(figures):
            _show_baselines(shown, beside)
        above = {figure.id for each in beside for figure in each.figures[1:]}
        main = [
            (m, f)
            for m, f in figures
            if (tuple(f.by) in ((), m.leads_with) or is_by_technique(f)) and f.id not in above
        ]
        _show_figures(shown, figures if every_slice else main)
        if probe.id == ROC:
            show_curves(shown, every_finding=every_slice)
    print_line()
    if tasks := shown.unchecked_tasks:
        paragraph(
            f"* It rests on {unchecked_in_words(tasks)} that no clinician has graded in this run: "
            "see `overread review`."
        )
    for note in formatting.notes(shown):
        paragraph(note)
    if not every_slice:
        print_line(f"Every slice: overread results {shown.run.id} --all")
    print_line(f"Verdict: {dict(formatting.heading(shown))['Verdict']}")


def show_months(cohort: RunCohort) -> None:
    if grid := cohort_lines.month_grid(cohort.period):
        print_line("\n".join(["", "Cases by month", *grid]))


def show_decisions(decisions: Sequence[Decision]) -> None:
    rows = (
        (
            formatting.result(each.result),
            formatting.limit_line(each.criterion, each.metric),
            formatting.finding_line(each),
        )
        for each in decisions
    )
    table(("Result", "Limit", "Found"), rows, left=3)


def _show_baselines(shown: Results, beside: Sequence[BesideBaselines]) -> None:
    def cell(metric: MetricDefinition, figure: MetricValue) -> str:
        value, interval, *_ = formatting.cells(metric, figure)
        text = value if figure.low is None else f"{value} ({interval})"
        return f"{text} *" if shown.unchecked(figure) else text

    rows = ((metric.label, *(cell(metric, each) for each in own)) for metric, own in beside)
    table(("", *DRAFTERS.values()), rows)
    print_line("The judge alone rules on another patient's draft: no review corrects it.")
    print_line()


def _show_figures(shown: Results, figures: Sequence[tuple[MetricDefinition, MetricValue]]) -> None:
    tested = any(figure.p is not None for _, figure in figures)
    graded = any(figure.uncorrected is not None for _, figure in figures)
    rows: list[tuple[str, ...]] = []
    for metric, own in groupby(figures, key=lambda both: both[0]):
        for place, (_, figure) in enumerate(own):
            if figure.by and not place:  # no pooled figure comes first to name the metric
                rows.append((metric.label,))
            name = formatting.row_name(metric, figure)
            if shown.unchecked(figure):
                name += " *"
            row = [name, *formatting.cells(metric, figure)]
            if tested:
                row.append(formatting.p_value(figure))
            if graded:
                row.append(formatting.uncorrected(metric, figure))
            rows.append(tuple(row))
    headings = ["", *formatting.FIGURE_COLUMNS]
    if tested:
        headings.append("p")
    if graded:
        headings.append("Before grades")
    table(headings, rows)
