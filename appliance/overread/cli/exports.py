"""The commands that export a run's figures and example failures."""

from pathlib import Path

import click

from overread.cli.options import NEW_FILE, json_option, user_option
from overread.cli.options.unlocking import unlock_vault
from overread.cli.output import emit, fields, print_line
from overread.services.folders import Folders
from overread.services.reports.annex import write_annex
from overread.services.reports.exports import write_csv


@click.command()
@click.argument("run", required=False)
@click.option("--out", required=True, type=NEW_FILE, help="A new file, such as figures.csv.")
@user_option
@json_option
def export(run: str | None, out: Path, as_json: bool) -> None:
    """Write a run's figures as CSV, with small groups suppressed as in a report.

    Example: overread export r-0003 --out figures.csv
    """
    written = write_csv(unlock_vault(Folders.from_environment()), run, out)
    if as_json:
        return emit(written)
    print_line(f"Wrote {written.figures} figures of run {written.run} to {out}. It is not signed.")


@click.command()
@click.argument("run", required=False)
@click.option("--out", required=True, type=NEW_FILE, help="A new file, such as annex.pdf.")
@click.option(
    "--examples",
    type=click.IntRange(min=1),
    default=3,
    help="The most examples to show for each figure. Default: 3.",
)
@user_option
@json_option
def annex(run: str | None, out: Path, examples: int, as_json: bool) -> None:
    """Write example failures, with their images, as an encrypted PDF.

    Example: overread annex r-0003 --out annex.pdf
    """
    written = write_annex(unlock_vault(Folders.from_environment()), run, out, examples)
    if as_json:
        return emit(written)
    fields([("Annex", out), ("Examples", written.examples), ("Passphrase", written.passphrase)])
    print_line(
        "\nThe passphrase is shown only now. Hand it over apart from the annex, which holds images."
    )
