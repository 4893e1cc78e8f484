"""Prints the main points of a run's ROC curves."""

from overread.analysis import roc_points
from overread.analysis.results import Results
from overread.cli.output import paragraph, print_line, table

_MOST_UNASKED = 3


def show_curves(results: Results, *, every_finding: bool) -> None:
    """Print the curves of the primary findings, or of all where they are few or are asked for."""
    curves, primary = results.run.stats.curves, results.run.spec.plan.primary_findings
    if not every_finding and len(curves) > _MOST_UNASKED:
        curves = tuple(curve for curve in curves if curve.finding in primary)
    for curve in curves:
        print_line()
        paragraph(f"{curve.finding.capitalize()}: {roc_points.counts(curve)}")
        if roc_points.is_before_grades(results, curve.finding):
            paragraph(roc_points.BEFORE_GRADES)
        table(roc_points.HEADINGS, map(roc_points.cells, roc_points.main_points(curve)))
    if curves:
        print_line()
        paragraph(roc_points.NOT_JUDGED, "italic")
