"""The command that runs the battery."""

from typing import Any

import click

from overread.cli.options import json_option, names, user_option
from overread.cli.options.audits import (
    audit_options,
    audit_spec,
    drafts_option,
    order_options,
    refuse_drafts_with_a_model,
    server_options,
    worker_options,
)
from overread.cli.options.judges import judge_options
from overread.cli.options.unlocking import unlock_vault
from overread.cli.options.verdicts import conclude, fail_on_option
from overread.cli.output import emit, print_line, print_warnings
from overread.cli.output.events import printing_events
from overread.services.audit.running import estimate_audit, run_audit
from overread.services.audit.spec import AuditSpec
from overread.services.audit.use_plans import parse_threshold
from overread.services.folders import Folders


@click.command()
@order_options
@click.option("--probes", callback=names, metavar="A,B", help="Default: all of them.")
@click.option("--out-of-scope", metavar="COHORT", help="Images that the model should decline.")
@click.option(
    "--pairs",
    type=click.Choice(["own", "union"]),
    help="`union` adds the pairs mined for other models, so that runs can be compared.",
)
@click.option(
    "--threshold",
    metavar="P",
    callback=lambda _context, _option, text: parse_threshold(text or ""),
    help="The probability from which it flags, or sensitivity=90% to pick one.",
)
@click.option("--amendment", metavar="WHY", help="Why the plan has changed since the last attempt.")
@drafts_option
@click.option("--saw-priors", is_flag=True, help="The drafts' product was given prior studies.")
@click.option("--dry-run", is_flag=True, help="Only count the requests and estimate the time.")
@click.option(
    "--resume",
    metavar="RUN",
    help="Continue a run. If it has finished, its failed requests are retried in a new run.",
)
@click.option(
    "--rescore",
    metavar="RUN",
    help="Score a run's stored replies again, as a new run: with an amended plan or another judge.",
)
@click.option(
    "--monitors",
    metavar="RUN",
    help="Audit a later period under this baseline's plan, for `overread monitor`.",
)
@click.option("--month", metavar="YYYY-MM", help="With --monitors, take only this month's studies.")
@click.option("--replaces", metavar="RUN", help="With --monitors, audit this run's period again.")
@worker_options
@server_options
@audit_options
@judge_options
@fail_on_option
@user_option
@json_option
def audit(dry_run: bool, fail_on: str | None, as_json: bool, **flags: Any) -> None:
    """Run the battery on a model and a cohort. Stopping it loses only the requests in flight.

    Example: overread audit --model small --cohort chest --findings effusion --limit 60
    """
    spec = audit_spec(flags)
    _check_usage(spec, dry_run)
    folders = Folders.from_environment()
    vault = unlock_vault(folders)
    if dry_run:
        with printing_events() as listener:
            forecast = estimate_audit(folders, vault, spec, listener)
        print_warnings(*forecast.warnings)
        return emit(forecast) if as_json else print_line(str(forecast))
    with printing_events() as listener:
        results = run_audit(folders, vault, spec, listener)
    conclude(results, fail_on, as_json)


def _check_usage(spec: AuditSpec, dry_run: bool) -> None:
    if spec.rescore and (dry_run or spec.model.given or spec.reports or spec.resume):
        raise click.UsageError(
            "--rescore asks no model, so it takes only the options for the plan and the judge."
        )
    refuse_drafts_with_a_model(spec)
    if spec.saw_priors and (spec.resume or not spec.reports):
        raise click.UsageError("--saw-priors is for a new run with --drafts.")
    if not (spec.rescore or spec.resume or (spec.cohort and (spec.model.model or spec.reports))):
        raise click.UsageError("Give --model and --cohort, or --drafts and --cohort, or --resume.")
    if (spec.month or spec.replaces) and not spec.monitors:
        raise click.UsageError("--month and --replaces need --monitors.")
    if dry_run and spec.resume:
        raise click.UsageError("--dry-run is for a new run.")
