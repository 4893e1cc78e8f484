"""Results and cohorts as text."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from overread.cli.output import fields, paragraph, say, table
from overread.findings import words
from overread.findings.results import Results

_FIRST_FEW = 10


def results(shown: Results, *, every_slice: bool = False) -> None:
    fields(words.heading(shown))
    for decision in shown.decisions:
        paragraph(f"  {words.result(decision.result):12}  {words.decision_line(decision)}")
    for probe, figures in words.sections(shown):
        say()
        paragraph(probe.title, "bold")
        paragraph(f"{probe.asks} {probe.matters}")
        say()
        table(
            ("", *words.FIGURE_COLUMNS),
            (
                (words.row_name(metric, figure), *words.cells(metric, figure))
                for metric, figure in figures
                if every_slice or not figure.by or tuple(figure.by) == metric.leads_with
            ),
        )
    say()
    for note in words.notes(shown):
        paragraph(note)
    if not every_slice:
        say(f"Every slice: overread results {shown.run.id} --all")


def ingested(summary: Mapping[str, Any]) -> None:
    counts = f"{summary['images']} images of {summary['patients']} patients"
    groups = (
        (attribute.capitalize(), ", ".join(f"{group} {n}" for group, n in found.items()))
        for attribute, found in summary["groups"].items()
    )
    fields([("Cohort", f"{summary['cohort']}: {counts}, {summary['added']} new"), *groups])
    if summary["findings"]:
        say()
        rows = ((finding, *labels.values()) for finding, labels in summary["findings"].items())
        table(("Finding", "Positive", "Negative", "Unlabelled"), rows)
    say()
    for reason, count in Counter(entry["reason"] for entry in summary["excluded"]).items():
        say(f"Files left out as {reason.meaning} ({reason}): {count}")
        files = [entry["file"] for entry in summary["excluded"] if entry["reason"] is reason]
        say("\n".join(f"  {file}" for file in files[:_FIRST_FEW]))
    if rows_left := summary.get("unmatched_row_numbers"):
        first = ", ".join(map(str, rows_left[:_FIRST_FEW]))
        say(f"Rows that match no image: {len(rows_left)}, beginning with {first}")
    for label, key in (
        ("Images with no row in the sheet", "unmatched_images"),
        ("Images whose window was unusable, shown over their full range", "windows_ignored"),
    ):
        if summary.get(key):
            say(f"{label}: {summary[key]}")
    if summary.get("ignored_columns"):
        say(f"Columns that are not findings: {', '.join(summary['ignored_columns'])}")
