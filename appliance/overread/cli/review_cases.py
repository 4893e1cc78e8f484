"""The subcommands of `review` that lead from a case to its study, and correct its label."""

import click

from overread.analysis.cases.case_list import SHORT
from overread.analysis.label_sources import CORRECTED_LABELS
from overread.cli.options import json_option, user_option
from overread.cli.options.unlocking import unlock_vault
from overread.cli.output import emit, paragraph, print_line, table
from overread.core.review import GOLD_OF, WORD_FOR
from overread.services.folders import Folders
from overread.services.review import studies


@click.command()
@click.argument("case")
@user_option
@json_option
def accession(case: str, as_json: bool) -> None:
    """Show the accession number of a case's study, to look it up in the PACS. This is logged.

    Example: overread review accession 87b3eb09
    """
    number = studies.accession_number(unlock_vault(Folders.from_environment()), case)
    return emit({"case": case, "accession": number}) if as_json else print_line(number)


@click.command()
@click.argument("case", required=False)
@click.option(
    "--to", "answer", type=click.Choice(list(GOLD_OF), case_sensitive=False), help="The new label."
)
@click.option("--reason", help="The reason, which stays in the vault with your name.")
@click.option("--finding", help="Default: the finding that the case was asked about.")
@click.option("--run", help="With no case: list those of this run's cohort. Default: the latest.")
@user_option
@json_option
def correct(
    case: str | None,
    answer: str | None,
    reason: str | None,
    finding: str | None,
    run: str | None,
    as_json: bool,
) -> None:
    """Correct a case's label in its cohort. With no case, list the corrections.

    Example: overread review correct 87b3eb09 --to absent --reason "It is a skin fold"
    """
    if len({case is None, answer is None, reason is None}) > 1 or (finding and not case):
        raise click.UsageError("A correction takes a case, --to and --reason, all three.")
    vault = unlock_vault(Folders.from_environment())
    made = (
        studies.corrections(vault, run)
        if case is None
        else [studies.correct_label(vault, case, answer or "", reason or "", finding)]
    )
    if as_json:
        return emit({"corrections": made})
    if not made:
        return print_line("No label of this run's cohort has been corrected.")
    rows = (
        (
            *(each.case[:SHORT], each.finding, f"{WORD_FOR[each.was]} ({each.source})"),
            *(WORD_FOR[each.label], each.author, each.time, each.reason),
        )
        for each in made
    )
    table(("Case", "Finding", "Was", "Now", "By", "Time", "Reason"), rows, left=7)
    paragraph(
        "\nA finished run keeps its labels. `overread review apply` makes an amended run with the "
        f"corrections, and any new audit has them. {CORRECTED_LABELS[1]}"
    )
