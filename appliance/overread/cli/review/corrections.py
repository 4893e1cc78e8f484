"""The subcommands of `review` that correct a case's label or a judge's verdict, and rescore."""

import click

from overread.analysis.cases.case_list import SHORT
from overread.analysis.label_sources import CORRECTED_LABELS
from overread.cli.options import json_option, user_option
from overread.cli.options.reviews import reviewer_option, run_argument
from overread.cli.options.unlocking import unlock_vault
from overread.cli.output import emit, paragraph, print_line, table
from overread.cli.output.events import printing_events
from overread.cli.output.results import show_results
from overread.cli.output.review import show_texts
from overread.core.errors import OverreadError
from overread.core.review import GOLD_OF, WORD_FOR
from overread.services.folders import Folders
from overread.services.review import overrides, studies


@click.command()
@click.argument("case")
@user_option
@json_option
def accession(case: str, as_json: bool) -> None:
    """Show the accession number of a case's study, to look it up in the PACS. This is logged.

    Example: overread review accession 87b3eb09
    """
    number = studies.accession_number(unlock_vault(), case)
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
    vault = unlock_vault()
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


@click.command()
@run_argument
@reviewer_option
@user_option
@json_option
def disagreements(run: str | None, reviewer: str | None, as_json: bool) -> None:
    """Show where the judge and a reviewer differ. That reviewer's grades so far become final.

    Example: overread review disagreements --for dr-rao
    """
    found = overrides.disagreements(unlock_vault(), run, reviewer)
    if as_json:
        return emit({"disagreements": found})
    for each in found:
        print_line(f"---- Reply {each.id}: {each.task}, in {each.cases} of the run's cases ----")
        show_texts(each.shown)
        paragraph(each.ask)
        print_line(f"Judge: {each.judge}. Reviewer: {each.reviewer}.\n")
    print_line(f"The judge differs on {len(found)} of the graded replies.")


@click.command()
@click.argument("replies", nargs=-1, type=click.IntRange(1, 2**62))
@click.option("--to", "answer", help="The verdict to use in place of the judge's.")
@click.option(
    "--reason", help="The reason, which is stored with your name and the judge's own verdict."
)
@click.option("--run", help="Default: the latest.")
@user_option
@json_option
def override(
    replies: tuple[int, ...], answer: str | None, reason: str | None, run: str | None, as_json: bool
) -> None:
    """Override the judge's verdict on these replies. With none, list the overrides.

    Example: overread review override 412 --to no --reason "It reports a negative finding"
    """
    if len({bool(replies), answer is not None, reason is not None}) > 1:
        raise OverreadError(
            "An override takes replies, --to and --reason, all three.",
            remedy="`overread review disagreements` gives the replies' numbers.",
        )
    vault = unlock_vault()
    made = (
        overrides.override_all(vault, run, replies, answer or "", reason or "")
        if replies
        else overrides.history(vault, run)
    )
    if as_json:
        return emit({"overrides": made})
    keys = ("exchange", "original", "answer", "author", "time", "reason")
    headings = ("Reply", "Judge", "Override", "By", "Time", "Reason")
    table(headings, ([getattr(each, key) for key in keys] for each in made), left=6)
    print_line("\nAn override changes no figure until `overread review apply` makes a run with it.")


@click.command()
@run_argument
@user_option
@json_option
def apply(run: str | None, as_json: bool) -> None:
    """Score a run's replies again as a new run, with the overrides and the corrected labels.

    Example: overread review apply r-0003
    """
    folders = Folders.from_environment()
    vault = unlock_vault(folders)
    with printing_events() as listener:
        results = overrides.apply(folders, vault, run, listener)
    if as_json:
        emit(results.as_record())
    else:
        show_results(results)


SUBCOMMANDS = (accession, correct, disagreements, override, apply)
