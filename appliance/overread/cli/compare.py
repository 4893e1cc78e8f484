"""The command that compares two runs."""

import click

from overread.analysis.comparison import sentences
from overread.analysis.comparison.paired import Comparison
from overread.cli.options import json_option, user_option
from overread.cli.options.unlocking import unlock_vault
from overread.cli.output import emit, fields, paragraph, print_line, table
from overread.core.errors import CheckFailed
from overread.services.audit import comparing
from overread.services.folders import Folders

_FIRST_FEW = 10


@click.command()
@click.argument("first")
@click.argument("second")
@click.option(
    "--margin",
    type=float,
    help="How much worse the second may be, such as 0.05. Default: the plan's.",
)
@click.option("--all", "everything", is_flag=True, help="Every slice, and every changed case.")
@click.option(
    "--fail-on",
    type=click.Choice(["fail", "inconclusive"]),
    help="Exit 1 if the second is inferior (`fail`), or is not shown to be non-inferior "
    "(`inconclusive`).",
)
@user_option
@json_option
def compare(
    first: str,
    second: str,
    margin: float | None,
    everything: bool,
    fail_on: str | None,
    as_json: bool,
) -> None:
    """Compare two runs on one cohort, case by case. FIRST is the reference.

    Example: overread compare r-0001 r-0002
    """
    found = comparing.compare(unlock_vault(Folders.from_environment()), first, second, margin)
    if as_json:
        emit(found.as_json())
    else:
        _show(found, everything)
    if fail_on and found.result != "pass" and fail_on in (found.result, "inconclusive"):
        raise CheckFailed(
            f"Run {second} is not shown to be non-inferior to {first}.",
            remedy="Its differences are above." if found.margin else "Set a margin in the plan.",
        )


def _show(found: Comparison, everything: bool) -> None:
    fields(sentences.heading(found))
    for check in found.checks:
        paragraph(f"  {sentences.OUTCOMES[check.result]:12}  {sentences.check_line(check)}")
    for callout in found.callouts:
        print_line()
        paragraph(f"WARNING: {callout}", "bold")
    print_line()
    paragraph(sentences.readings_line(found))
    if cases := found.cases:
        print_line()
        shown = cases if everything else cases[:_FIRST_FEW]
        table(
            sentences.CASE_COLUMNS,
            map(sentences.case_cells, shown),
            left=len(sentences.CASE_COLUMNS),
        )
        if more := len(cases) - len(shown):
            print_line(f"... and {more} more.")
    for probe, differences in sentences.sections(found):
        rows = [
            (sentences.row_name(metric, each), *sentences.cells(metric, each))
            for metric, each in differences
            if everything or (metric.better and tuple(each.by) in ((), metric.leads_with))
            if everything or each.value is not None
        ]
        if rows:
            print_line()
            table((probe.title, *sentences.COLUMNS), rows)
    print_line()
    paragraph(
        "Change is the second minus the first, in points, over the cases that both runs answered. "
        "p is not adjusted for the other rows."
    )
    for note in sentences.notes(found):
        paragraph(note)
    if not everything:
        runs = f"{found.first.run.id} {found.second.run.id}"
        print_line(f"Every slice and case: overread compare {runs} --all")
