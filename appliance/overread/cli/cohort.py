"""This command counts the findings in a cohort's reports, and lists the studies to pull."""

import shlex
from pathlib import Path

import click

from overread.cli.options import FILE, NEW_FILE, json_option, names, user_option
from overread.cli.options.unlocking import unlock_vault
from overread.cli.output import emit, fields, paragraph, print_line, print_warnings, table
from overread.services.audit.plans import read_plan
from overread.services.cohorts import choosing
from overread.services.cohorts.choice_summary import COUNT_HEADINGS, SIZE_HEADINGS, Choice


@click.command()
@click.argument("name", required=False)
@click.option("--cohort", "named", metavar="NAME", help="The cohort's name, as in other commands.")
@click.option("--plan", type=FILE, help="Size the list for its limits. Default: example limits.")
@click.option("--out", type=NEW_FILE, help="Write the list to this new CSV file, and record it.")
@click.option("--keep", is_flag=True, help="Record the list for `pull`, and write no file.")
@click.option(
    "--findings", callback=names, metavar="A,B", help="Enrich for these. Default: the plan's."
)
@click.option("--modality", callback=names, metavar="A,B", help="Only these, such as CR,DX.")
@click.option(
    "--procedure", callback=names, metavar="A,B", help="Only procedures with one of these texts."
)
@click.option("--seed", type=click.IntRange(min=0), help="Default: the plan's, or 0.")
@click.option(
    "--patients",
    type=click.IntRange(1, 10**6),
    help="List so many of each label, whatever the plan takes.",
)
@click.option(
    "--spare",
    type=click.IntRange(0, 1000),
    default=choosing.SPARE,
    show_default=True,
    help="The percentage to add for lost studies and wrong labels.",
)
@click.option("--forget", is_flag=True, help="Drop the list, so that audits take every study.")
@user_option
@json_option
def cohort(
    name: str | None,
    named: str | None,
    plan: Path | None,
    out: Path | None,
    keep: bool,
    findings: list[str] | None,
    modality: list[str] | None,
    procedure: list[str] | None,
    seed: int | None,
    patients: int | None,
    spare: int,
    forget: bool,
    as_json: bool,
) -> None:
    """Count each finding in a cohort's reports, and list enough studies to decide a plan.

    Example: overread cohort chest --plan plan.toml --out accessions.csv
    """
    if not (chosen := name or named) or (named or chosen) != chosen:
        raise click.UsageError("Name one cohort.")
    if forget and (out or keep):
        raise click.UsageError(f"Give either --forget or {'--out' if out else '--keep'}.")
    options = choosing.ChoiceOptions(
        read_plan(plan), findings or (), modality or (), procedure or (), seed, patients, spare
    )
    vault = unlock_vault()
    if forget:
        choosing.forget(vault, chosen)
        if as_json:
            return emit({"cohort": chosen, "recorded": None})
        return print_line(f"Audits of cohort {chosen} now take all its studies and labels.")
    choice = choosing.choose(vault, chosen, options, out, keep=keep)
    if as_json:
        emit(choice)
    else:
        _show(choice)
    print_warnings(*choice.warnings)


def _show(choice: Choice) -> None:
    fields([("Cohort", choice.cohort), *choice.facts()])
    print_line()
    table(COUNT_HEADINGS, choice.count_rows())
    paragraph(choice.reading)
    print_line()
    table(SIZE_HEADINGS, choice.size_rows(), left=3)
    paragraph(choice.sizing)
    if choice.is_kept and not choice.out:
        print_line("\nThe list is kept in the vault.")
        return print_line(f"Next: overread pull SOURCE --cohort {choice.cohort}")
    if not choice.out:
        return print_line("\nNothing was written. To write the list, add --out accessions.csv")
    print_line(f"\nWrote {choice.out}. It is not encrypted: delete it after the pull.")
    listed = shlex.quote(choice.out)
    print_line(f"Next: overread pull SOURCE --accessions {listed} --cohort {choice.cohort}")
