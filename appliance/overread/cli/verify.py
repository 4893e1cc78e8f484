"""This command checks a report. It imports neither the vault nor a model runtime."""

from pathlib import Path

import click

from overread.cli.options import FILE, FOLDER, json_option
from overread.cli.output import print_line
from overread.cli.output.reports import emit_signed, show_signed
from overread.report import certificates, signing


@click.command()
@click.argument("folder", type=FOLDER)
@click.option(
    "--fingerprint",
    "trusted",
    multiple=True,
    help="A signer's fingerprint, obtained separately from the report. Give one for each signer.",
)
@click.option(
    "--authority",
    "authorities",
    multiple=True,
    type=FILE,
    help="The root certificate of an authority that you trust to name signers.",
)
@json_option
def verify(
    folder: Path, trusted: tuple[str, ...], authorities: tuple[Path, ...], as_json: bool
) -> None:
    """Check a report's signatures and files. Needs no vault.

    Example: overread verify committee --fingerprint 3f9a...
    """
    checked = signing.verify(folder, trusted=trusted, authorities=certificates.read(authorities))
    if as_json:
        return emit_signed(checked, verified=True)
    print_line("The report is exactly what was signed.")
    show_signed(checked)
