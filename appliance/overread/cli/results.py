"""The commands that show what runs found."""

import shutil
import sys
from collections.abc import Sequence

import click

from overread.analysis import formatting, main_figures
from overread.analysis.main_figures import ListedRun
from overread.cli.options import (
    json_option,
    user_option,
)
from overread.cli.options.unlocking import unlock_vault
from overread.cli.options.verdicts import conclude, fail_on_option
from overread.cli.output import emit, narrow_table, paragraph, print_line
from overread.services.audit.viewing import list_runs, view_results
from overread.services.folders import Folders


@click.command()
@click.argument("run", required=False)
@click.option("--all", "every_slice", is_flag=True, help="Show every slice of every figure.")
@click.option(
    "--current",
    is_flag=True,
    help="For a large unfinished run, compute the figures from every trial. It takes longer.",
)
@fail_on_option
@user_option
@json_option
def results(
    run: str | None, every_slice: bool, current: bool, fail_on: str | None, as_json: bool
) -> None:
    """Show a run's figures and verdict; the latest run's by default.

    Example: overread results r-0002 --all
    """
    found = view_results(unlock_vault(Folders.from_environment()), run, quick=not current)
    conclude(found, fail_on, as_json, every_slice)


@click.command()
@user_option
@json_option
def runs(as_json: bool) -> None:
    """List the runs with their main figures, the latest first.

    Example: overread runs
    """
    found = list_runs(unlock_vault(Folders.from_environment()))
    if as_json:
        return emit({"runs": found})
    if not found:
        return print_line("There is no run yet. `overread audit` starts one.")
    columns = _columns(found)
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 80
    for spare in ("Images", "Started"):
        if sum(max(map(len, (name, *cells))) + 2 for name, cells in columns.items()) - 2 > width:
            del columns[spare]
    numbers, names = ("Images", *main_figures.HEADINGS.values()), list(columns)
    narrow_table(
        names,
        zip(*columns.values(), strict=True),
        left=[place for place, name in enumerate(names) if name not in numbers],
        folding=[names.index("Model"), names.index("Cohort")],
    )
    if legend := " ".join(main_figures.legend(found)):
        print_line()
        paragraph(legend)


def _columns(found: Sequence[ListedRun]) -> dict[str, Sequence[str]]:
    run, started, model, cohort, images, verdict = zip(
        *map(formatting.run_cells, found), strict=True
    )
    return {
        "Run": run,
        "Started": [each.partition(" ")[0] for each in started],
        "Model": model,
        "Cohort": cohort,
        "Images": images,
        **{
            main_figures.HEADINGS[key]: [main_figures.cell(each, key) for each in found]
            for key in main_figures.keys_of(found)
        },
        "Verdict": verdict,
    }
