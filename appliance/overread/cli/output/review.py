"""Prints a review: its replies, its sample, and what its grades show."""

from collections.abc import Iterable, Mapping
from textwrap import wrap

from overread.analysis.results import Results
from overread.analysis.review.agreement import TaskAgreement
from overread.cli.output import fields, paragraph, print_line, table
from overread.cli.output.results import show_decisions
from overread.services.review.agreement_text import agreement_lines
from overread.services.review.sampling import SampleStatus
from overread.services.review.submissions import Submitted


def show_texts(shown: Iterable[tuple[str, str]]) -> None:
    """Print texts with a bar before each line, so that no reply can pass for our own output."""
    for heading, text in shown:
        print_line(heading)
        for line in text.splitlines() or [""]:
            for part in wrap(line, 76) or [""]:
                print_line(f"  | {part}")


def show_sample(sample: Iterable[SampleStatus]) -> None:
    rows = ((each.task, each.replies, each.drawn, each.left) for each in sample)
    table(("Task", "Different replies", "Drawn", "Left for you"), rows)
    print_line("\nGrade them with `overread review grade`, or `overread review export --out FILE`.")


def show_agreement(tasks: Mapping[str, TaskAgreement]) -> None:
    if not tasks:
        print_line("Nobody has graded this judge's verdicts yet, so its figures are unchecked.")
    for task, found in tasks.items():
        paragraph(f"\n{task}: {'CHECKED' if found.checked else 'UNCHECKED'}", "bold")
        paragraph(found.summary)
        fields((f"  {name}", figure) for name, figure in agreement_lines(found))


def show_judged_criteria(results: Results) -> None:
    own = [
        each
        for each in results.decisions
        if each.figure and (each.figure.judged or each.figure.checked or each.unchecked)
    ]
    if own:
        read = " or on reports" if results.labels.report else ""
        print_line(f"\nThe criteria of run {results.run.id} that rest on prose{read}:")
        show_decisions(own)
    if any(each.grades_needed for each in own):
        print_line("\n`overread review draw --needed` draws the grades that they need.")


def show_submitted(found: Submitted) -> None:
    print_line(f"{found.reviewer} graded {found.graded} replies; {found.new} grades are new.")
