"""A run's results as text."""

from collections.abc import Sequence
from itertools import groupby

from overread.battery.probe import Metric
from overread.cli.output import fields, paragraph, say, table
from overread.core.observation import Figure
from overread.findings import words
from overread.findings.results import Decision, Results


def show_results(shown: Results, *, every_slice: bool = False) -> None:
    fields(words.heading(shown))
    if shown.decisions:
        say()
        show_decisions(shown.decisions)
    for probe, figures in words.sections(shown):
        say()
        paragraph(probe.title, "bold")
        paragraph(f"{probe.asks} {probe.matters}")
        for remark in shown.run.terms.remarks.get(probe.id, ()):
            paragraph(remark, "italic")
        say()
        _figures(
            shown,
            [(m, f) for m, f in figures if every_slice or tuple(f.by) in ((), m.leads_with)],
        )
    say()
    if any(map(shown.unchecked, shown.figures)):
        say("* It rests on prose that no clinician has graded in this run: see `overread review`.")
    for note in words.notes(shown):
        paragraph(note)
    if not every_slice:
        say(f"Every slice: overread results {shown.run.id} --all")
    say(f"Verdict: {dict(words.heading(shown))['Verdict']}")


def show_decisions(decisions: Sequence[Decision]) -> None:
    rows = (
        (words.result(each.result), words.limit_line(each.criterion), words.finding_line(each))
        for each in decisions
    )
    table(("Result", "Limit", "Found"), rows, left=3)


def show_side_by_side(*runs: Results) -> None:
    """The criteria of runs that have the same ones."""
    rows = [
        [words.limit_line(same[0].criterion), *map(words.outcome_cell, same)]
        for same in zip(*(shown.decisions for shown in runs), strict=True)
    ]
    rows.append(["Verdict", *(words.result(shown.verdict) for shown in runs)])
    table(("Limit", *(shown.run.terms.model["name"] for shown in runs)), rows)
    say()


def _figures(shown: Results, figures: Sequence[tuple[Metric, Figure]]) -> None:
    tested = any(figure.p is not None for _, figure in figures)
    graded = any(figure.uncorrected is not None for _, figure in figures)
    rows: list[tuple[str, ...]] = []
    for metric, own in groupby(figures, key=lambda both: both[0]):
        for place, (_, figure) in enumerate(own):
            if figure.by and not place:  # it has no pooled figure to head it
                rows.append((metric.label,))
            name = words.row_name(metric, figure) + " *" * bool(shown.unchecked(figure))
            more = [words.p_value(figure)] * tested + [words.uncorrected(metric, figure)] * graded
            rows.append((name, *words.cells(metric, figure), *more))
    table(("", *words.FIGURE_COLUMNS, *["p"] * tested, *["Before grades"] * graded), rows)
