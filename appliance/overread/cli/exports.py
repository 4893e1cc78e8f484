"""The commands that export a run's figures, cases, model card and example failures."""

from pathlib import Path

import click

from overread.cli.options import FILE, NEW_FILE, json_option, user_option
from overread.cli.options.unlocking import unlock_vault
from overread.cli.output import emit, fields, paragraph, print_line, print_notice
from overread.core.errors import OverreadError
from overread.services.reports.annex import write_annex
from overread.services.reports.case_export import write_cases
from overread.services.reports.exports import write_card, write_csv


@click.command()
@click.argument("run", required=False)
@click.option("--out", required=True, type=NEW_FILE, help="A new file, such as figures.csv.")
@click.option(
    "--cases",
    is_flag=True,
    help="Write a row for each case and question. It is patient data, unencrypted, and is logged.",
)
@click.option(
    "--format",
    "kind",
    type=click.Choice(["csv", "chai"], case_sensitive=False),
    default="csv",
    help="`chai` writes a CHAI Applied Model Card, as XML. Default: csv.",
)
@click.option(
    "--vendor-card",
    "--from",
    "vendor_card",
    type=FILE,
    help="The vendor's CHAI card, to start from. Its claims are kept, and marked as the vendor's.",
)
@user_option
@json_option
def export(
    run: str | None, out: Path, cases: bool, kind: str, vendor_card: Path | None, as_json: bool
) -> None:
    """Write a run's figures or its cases as CSV, or a model card.

    The figures and the card have small groups suppressed, as in a report.

    Example: overread export r-0003 --out figures.csv
    """
    if cases and kind == "chai":
        raise OverreadError(
            "A model card holds no cases.", remedy="Give either --cases or --format chai."
        )
    if vendor_card and kind != "chai":
        raise OverreadError(
            "A vendor's card only starts a model card.", remedy="Add --format chai."
        )
    vault = unlock_vault()
    if cases:
        rows = write_cases(vault, run, out)
        if as_json:
            for text in (rows.notice, *rows.warnings):
                print_notice(text)
            return emit(rows)
        print_line(f"Wrote {rows.rows:,} rows of run {rows.run} to {out}.")
        for text in (rows.notice, *rows.warnings):
            paragraph(text)
    elif kind == "chai":
        card = write_card(vault, run, out, vendor_card)
        if as_json:
            return emit(card)
        print_line(f"Wrote a model card with {card.figures} figures of run {card.run} to {out}.")
        paragraph(card.notice)
    else:
        written = write_csv(vault, run, out)
        if as_json:
            return emit(written)
        print_line(
            f"Wrote {written.figures} figures of run {written.run} to {out}. It is not signed."
        )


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
    written = write_annex(unlock_vault(), run, out, examples)
    if as_json:
        return emit(written)
    fields([("Annex", out), ("Examples", written.examples), ("Passphrase", written.passphrase)])
    print_line(
        "\nThe passphrase is shown only now. Hand it over apart from the annex, which holds images."
    )
