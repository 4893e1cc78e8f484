"""The commands that show what runs found."""

import click

from overread.analysis import formatting
from overread.cli.options import (
    json_option,
    user_option,
)
from overread.cli.options.unlocking import unlock_vault
from overread.cli.options.verdicts import conclude, fail_on_option
from overread.cli.output import emit, print_line, table
from overread.services.audit.viewing import list_runs, view_results
from overread.services.folders import Folders


@click.command()
@click.argument("run", required=False)
@click.option("--all", "every_slice", is_flag=True, help="Show every slice of every figure.")
@fail_on_option
@user_option
@json_option
def results(run: str | None, every_slice: bool, fail_on: str | None, as_json: bool) -> None:
    """Show a run's figures and verdict; the latest run's by default.

    Example: overread results r-0002 --all
    """
    conclude(
        view_results(unlock_vault(Folders.from_environment()), run), fail_on, as_json, every_slice
    )


@click.command()
@user_option
@json_option
def runs(as_json: bool) -> None:
    """List the runs, the latest first.

    Example: overread runs
    """
    found = list_runs(unlock_vault(Folders.from_environment()))
    if as_json:
        return emit({"runs": found})
    if not found:
        return print_line("There is no run yet. `overread audit` starts one.")
    table(
        formatting.RUN_COLUMNS, map(formatting.run_cells, found), left=len(formatting.RUN_COLUMNS)
    )
