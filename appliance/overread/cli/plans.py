"""The commands that write a plan and check it against a cohort."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from overread.analysis import formatting
from overread.analysis.cohorts import cohort_lines
from overread.analysis.plan_check import in_words
from overread.analysis.plan_check.record import PlanCheck
from overread.battery.uses.limits import limits_of
from overread.cli.options import FILE, NEW_FILE, json_option, names, user_option
from overread.cli.options.audits import audit_spec, refuse_drafts_with_a_model, route_options
from overread.cli.options.cohorts import cohort_option
from overread.cli.options.judges import judge_options
from overread.cli.options.unlocking import unlock_vault
from overread.cli.output import emit, fields, paragraph, print_line, table
from overread.cli.output.results import show_months
from overread.core.plan import Plan, Use
from overread.services.audit import plans, use_plans
from overread.services.audit.routes import route_of, with_drafts
from overread.services.audit.settings_files import write_new
from overread.services.audit.spec import AuditSpec
from overread.services.cohorts.choosing import ChoiceOptions, choose
from overread.services.folders import Folders
from overread.vault.store import Vault


@click.group()
def plan() -> None:
    """Write the plan that a run is locked to, and check that a cohort can decide it.

    Example: overread plan new plan.toml --cohort chest --use flagging --findings effusion
    """


@plan.command()
@click.argument("file", type=NEW_FILE)
@cohort_option
@click.option(
    "--use",
    "--uses",
    "uses",
    multiple=True,
    metavar="A,B",
    help=f"What the model would be used for: any of {', '.join(Use)}.",
)
@click.option(
    "--findings",
    callback=names,
    metavar="A,B",
    help="The findings that decide the verdict. Default: all.",
)
@click.option(
    "--limits",
    multiple=True,
    metavar="NAME=SHARE,...",
    help=f"Your own limits, such as sensitivity=85%. From: {', '.join(limits_of(Use))}.",
)
@click.option(
    "--prevalence",
    multiple=True,
    metavar="FINDING=SHARE,...",
    help="Each finding's share among all your patients, such as pneumothorax=2%.",
)
@click.option(
    "--threshold",
    default="",
    metavar="P",
    help="The probability from which it flags, or sensitivity=90% to pick one.",
)
@click.option("--intended-use", default="", metavar="TEXT", help="On whom, and by whom.")
@click.option("--adopt", is_flag=True, help="Adopt the limits. Until then, nothing can pass.")
@user_option
@json_option
def new(
    file: Path,
    cohort: str,
    uses: Sequence[str],
    findings: list[str] | None,
    limits: Sequence[str],
    prevalence: Sequence[str],
    threshold: str,
    intended_use: str,
    adopt: bool,
    as_json: bool,
) -> None:
    """Write a short plan for a use, and check it. With no --use, write every example limit.

    Example: overread plan new plan.toml --cohort chest --use flagging --findings effusion --adopt
    """
    if not uses and (limits or prevalence or threshold or intended_use or adopt):
        raise click.UsageError(f"That option needs --use, with any of {', '.join(Use)}.")
    folders = Folders.from_environment()
    vault = unlock_vault(folders)
    if uses:
        choices = use_plans.Choices(
            uses=_entries(uses),
            findings=findings or (),
            limits=use_plans.named_shares(_entries(limits), "limit"),
            prevalence=_entries(prevalence),
            threshold=threshold,
            intended_use=intended_use,
            adopted=adopt,
        )
        text = use_plans.as_text(use_plans.build_plan(vault, cohort, choices))
    else:
        text = plans.starter(vault, cohort, findings or ())
    write_new(file, text)
    if not as_json:
        step = f"Edit it, then: overread plan check {file} --cohort {cohort}"
        if adopt:
            step = f"Next: overread audit --plan {file} --cohort {cohort} --model MODEL"
        if adopt and vault.cohorts.has_only_reports(cohort):
            step = "Its studies must be chosen and pulled before an audit."
        print_line(f"Wrote {file}. {step}\n")
    _check(folders, vault, AuditSpec(cohort=cohort), file, plans.read_plan(file), as_json)


@plan.command()
@click.argument("file", type=FILE)
@cohort_option
@click.option("--profile", metavar="FILE", help="Check it with this profile, in place of its own.")
@route_options
@judge_options
@user_option
@json_option
def check(file: Path, as_json: bool, **flags: Any) -> None:
    """Say whether this cohort, model and judge can decide each criterion, and what would help.

    Example: overread plan check plan.toml --cohort chest --model small
    """
    spec = audit_spec(flags)
    refuse_drafts_with_a_model(spec)
    if spec.model.given and not spec.model.model:
        raise click.UsageError("A server's options need --model.")
    found, folders = plans.read_plan(file, spec.overrides), Folders.from_environment()
    _check(folders, unlock_vault(folders), spec, file, found, as_json)


def _entries(given: Sequence[str]) -> list[str]:
    """Return the entries of an option that may be repeated, or hold several with commas between."""
    return [entry.strip() for text in given for entry in text.split(",")]


def _check(
    folders: Folders, vault: Vault, spec: AuditSpec, file: Path, found: Plan, as_json: bool
) -> None:
    cohort = spec.cohort or ""
    if plans.awaits_images(vault, cohort):
        return _check_against_reports(file, vault, cohort, found, as_json)
    route = route_of(folders, spec)
    if spec.reports:
        route = with_drafts(vault, route, cohort, spec.reports)
    checked = plans.check_plan(vault, cohort, found, route)
    counts, predictors = checked.counts, checked.counts.predictors or []
    if as_json:
        return emit(
            {
                "plan": str(file),
                "warnings": checked.warnings,
                "predictors": predictors,
                "cohort": counts,
                "route": {"kind": route.kind, "probabilities": route.probabilities},
                "judge": route.judge,
                "criteria": checked.criteria,
                "uses": checked.uses,
                "pairs": checked.pairs,
                "can_pass": in_words.can_pass(checked),
            }
        )
    about = [*in_words.heading(checked), *formatting.plan_heading(found, counts)]
    fields([*about, *cohort_lines.facts(counts)])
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
        print_line()
    _show_prospects(checked)


def _show_prospects(checked: PlanCheck) -> None:
    if checked.criteria:
        table(in_words.COLUMNS, map(in_words.cells, checked.criteria), left=2)
        paragraph(in_words.legend(checked))
        print_line()
    warnings = [*in_words.hindrances(checked), *in_words.other_warnings(checked)]
    for warning in warnings:
        paragraph(f"- {warning}")
    print_line(f"The plan is valid. Warnings: {len(warnings)}.")
    paragraph(in_words.summary(checked))


def _check_against_reports(
    file: Path, vault: Vault, cohort: str, found: Plan, as_json: bool
) -> None:
    choice = choose(vault, cohort, ChoiceOptions(found))
    if as_json:
        unknown = dict.fromkeys(("cohort", "route", "judge", "pairs", "can_pass"))
        empty: dict[str, list[object]] = {"predictors": [], "criteria": [], "uses": []}
        return emit({"plan": str(file), "warnings": choice.warnings} | empty | unknown)
    print_line(f"Cohort {cohort} has reports and no image yet. {choice.sizing}")
    for warning in choice.warnings:
        paragraph(f"- {warning}")
    print_line(f"The plan is valid. Warnings: {len(choice.warnings)}.")
    print_line(f"Next: overread cohort {cohort} --plan {file} --out accessions.csv")
