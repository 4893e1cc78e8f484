"""The commands that write a plan and check it against a cohort."""

from dataclasses import asdict
from pathlib import Path

import click

from overread.analysis import cohort_lines, formatting
from overread.cli.options import FILE, json_option, names, user_option
from overread.cli.options.cohorts import cohort_option
from overread.cli.options.unlocking import unlock_vault
from overread.cli.output import emit, fields, paragraph, print_line
from overread.cli.output.results import show_months
from overread.core.errors import OverreadError
from overread.core.plan import Plan
from overread.services.audit import plans
from overread.services.audit.spec import PlanOverrides
from overread.services.cohorts.choosing import ChoiceOptions, choose
from overread.services.folders import Folders
from overread.vault.store import Vault


@click.group()
def plan() -> None:
    """Write the plan that a run is locked to, and check that a cohort can decide it.

    Example: overread plan new plan.toml --cohort chest
    """


@plan.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@cohort_option
@click.option(
    "--findings",
    callback=names,
    metavar="A,B",
    help="The findings that decide the verdict. Default: all.",
)
@user_option
@json_option
def new(file: Path, cohort: str, findings: list[str] | None, as_json: bool) -> None:
    """Write a commented starter plan for a cohort, and check it.

    Example: overread plan new plan.toml --cohort chest --findings pneumothorax,effusion
    """
    vault = unlock_vault(Folders.from_environment())
    text = plans.starter(vault, cohort, findings or ())
    if file.exists():
        raise OverreadError(f"{file} exists, and is left as it is.", remedy="Give a new name.")
    file.write_text(text, "utf-8")
    if not as_json:
        print_line(f"Wrote {file}. Edit it, then: overread plan check {file} --cohort {cohort}\n")
    _check(file, vault, cohort, plans.read_plan(file), as_json)


@plan.command()
@click.argument("file", type=FILE)
@cohort_option
@click.option("--profile", metavar="FILE", help="Check it with this profile, in place of its own.")
@user_option
@json_option
def check(file: Path, cohort: str, profile: str | None, as_json: bool) -> None:
    """Count what a plan selects, and warn where that is too little for a limit, or misleads.

    Example: overread plan check plan.toml --cohort chest
    """
    found = plans.read_plan(file, PlanOverrides(profile=profile))
    _check(file, unlock_vault(Folders.from_environment()), cohort, found, as_json)


def _check(file: Path, vault: Vault, cohort: str, found: Plan, as_json: bool) -> None:
    if plans.awaits_images(vault, cohort):
        return _check_against_reports(file, vault, cohort, found, as_json)
    counts, warnings = plans.counts_and_warnings(vault, cohort, found)
    predictors = counts.predictors or []
    if as_json:
        figures = list(map(asdict, predictors))
        return emit(
            {"plan": str(file), "warnings": warnings, "predictors": figures, "cohort": counts}
        )
    fields([*formatting.plan_heading(found, counts), *cohort_lines.facts(counts)])
    show_months(counts)
    print_line()
    if predictors:
        print_line(
            "The label that each attribute alone predicts best (balanced accuracy; chance is 50%):"
        )
        for attribute in sorted({each.attribute for each in predictors}):
            own = (each for each in predictors if each.attribute == attribute)
            best = max(own, key=lambda each: (each.predicts, each.low, each.value))
            print_line(
                f"  {attribute}: {best.finding or 'the question set'}, "
                f"{best.value:.1%} ({best.low:.1%} to {best.high:.1%})"
            )
        print_line("")
    for warning in warnings:
        paragraph(f"- {warning}")
    print_line(f"The plan is valid. Warnings: {len(warnings)}.")


def _check_against_reports(
    file: Path, vault: Vault, cohort: str, found: Plan, as_json: bool
) -> None:
    choice = choose(vault, cohort, ChoiceOptions(found))
    if as_json:
        return emit(
            {"plan": str(file), "warnings": choice.warnings, "predictors": [], "cohort": None}
        )
    print_line(f"Cohort {cohort} has reports and no image yet. {choice.sizing}")
    for warning in choice.warnings:
        paragraph(f"- {warning}")
    print_line(f"The plan is valid. Warnings: {len(choice.warnings)}.")
    print_line(f"Next: overread cohort {cohort} --plan {file} --out accessions.csv")
