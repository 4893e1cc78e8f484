"""Commands that run the battery and show what it found."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from overread.cli.options import (
    FILE,
    json_option,
    names,
    unlocked,
    user_option,
)
from overread.cli.options.judges import judge_options
from overread.cli.options.orders import (
    audit_options,
    order_options,
    ordered,
    server_options,
    worker_options,
)
from overread.cli.output import emit, paragraph, say, table, tell, watching
from overread.core.errors import CheckFailed, ModelError
from overread.seal import doors
from overread.site.folders import Folders

if TYPE_CHECKING:
    from overread.core.exchange import Participant
    from overread.core.run import Run
    from overread.findings.results import Results
    from overread.site.runs.audit import Order
    from overread.vault.store import Vault

_FAILS_ON = {"fail": {"fail"}, "inconclusive": {"fail", "inconclusive", "not_assessed"}}

fail_on_option = click.option(
    "--fail-on",
    type=click.Choice(list(_FAILS_ON)),
    help="Exit 1 on this verdict or a worse one; `inconclusive` means anything but a pass.",
)


@click.command()
@order_options
@click.option("--probes", callback=names, metavar="A,B", help="Default: all of them.")
@click.option("--out-of-scope", metavar="COHORT", help="Images that the model should decline.")
@click.option(
    "--pairs",
    type=click.Choice(["own", "union"]),
    help="`union` adds the pairs mined for other models, so that runs can be compared.",
)
@click.option("--amendment", metavar="WHY", help="Why the plan differs from the last attempt's.")
@click.option("--reports", type=FILE, help="In place of a model: a sheet of its drafted reports.")
@click.option("--dry-run", is_flag=True, help="Only count the requests and estimate the time.")
@click.option(
    "--resume",
    metavar="RUN",
    help="Go on with a run. A finished one's failures are retried in a new run.",
)
@click.option(
    "--rescore",
    metavar="RUN",
    help="Score a run's stored replies again, as a new run: with an amended plan or another judge.",
)
@worker_options
@server_options
@audit_options
@judge_options
@fail_on_option
@user_option
@json_option
def audit(
    rescore: str | None, dry_run: bool, fail_on: str | None, as_json: bool, **flags: Any
) -> None:
    """Run the battery on a model and a cohort. Stopping it loses only the requests in flight.

    Example: overread audit --model small --cohort chest --findings effusion --limit 60
    """
    order = ordered(flags)
    if rescore and (dry_run or order.model or order.reports or order.resume):
        raise click.UsageError(
            "--rescore asks no model, so it takes only the plan's and the judge's options."
        )
    if order.reports and order.model:
        raise click.UsageError("--reports takes the place of a model and its options.")
    if not (rescore or order.resume or (order.cohort and (flags["model"] or order.reports))):
        raise click.UsageError("Give --model and --cohort, or --resume.")
    if dry_run and order.resume:
        raise click.UsageError("--dry-run is for a new run.")
    folders = Folders.from_environment()
    vault = unlocked(folders)
    if dry_run:
        return _foresee(folders, vault, order, as_json)
    with folders.only_one("audit"):
        found = _rescore(folders, vault, rescore, order) if rescore else _run(folders, vault, order)
    for cause, count in found.run.tally.causes.items():
        tell(f"Warning: {count} requests failed. {cause}")
    if found.requests["errors"] == found.requests["total"] > 0 and not rescore:
        raise ModelError(
            "Every request failed.",
            remedy=f"Fix the cause above, then run `overread audit --resume {found.run.id}`.",
        )
    _conclude(found, fail_on, as_json)


def _run(folders: Folders, vault: "Vault", order: "Order") -> "Results":
    from overread.site.runs import audit as use_case
    from overread.site.runs import resuming
    from overread.site.runs.results import view

    if order.resume:
        with watching() as progress:
            run, model, judge = resuming.resumed(folders, vault, order, progress)
        doors.shut()
        if run.finished:
            tell(f"Run {run.id} is complete, and no request failed. Nothing has changed.")
            return view(vault, run.id)
        if run.id != order.resume:
            tell(
                f"Run {order.resume} stays as it is. A new run, {run.id}, reuses its replies and "
                "asks for the rest, and is listed as another attempt."
            )
        if not run.terms.rescores:
            tell(str(resuming.remaining(vault, run, model, judge)))
    else:
        with watching() as progress:
            proposal = use_case.propose(folders, vault, order, progress)
        doors.shut()
        tell(str(use_case.forecast(vault, proposal)))
        with watching() as progress:
            run = use_case.start(vault, *proposal, progress=progress)
        model, judge = proposal.candidate, proposal.judge
    return _carry_out(vault, run, model, judge)


def _rescore(folders: Folders, vault: "Vault", run: str, order: "Order") -> "Results":
    from overread.site.runs import rescoring
    from overread.site.runs.amending import amended_plan

    source = vault.runs.get(run)
    rescoring.require_rescorable(vault, source)
    if order.cohort not in (None, source.terms.cohort["name"]):
        raise click.UsageError(f"Run {source.id} is of another cohort. Leave out --cohort.")
    plan = amended_plan(source, order.plan_file, order.settings)
    with watching() as progress:
        judge = rescoring.judge_for(folders, source, order, progress)
    doors.shut()
    again = rescoring.start(vault, source, judge, plan)
    return _carry_out(vault, again, rescoring.absent_model(source), judge)


def _carry_out(vault: "Vault", run: "Run", model: "Participant", judge: "Participant") -> "Results":
    from overread.site.runs.audit import carry_out

    for probe, why in run.terms.not_assessed.items():
        tell(f"Not assessed: {probe}, as {why}.")
    tell(f"Run {run.id}. If it stops, go on with: overread audit --resume {run.id}")
    with watching() as progress:
        return carry_out(vault, run, model, judge, progress, lambda text: tell(f"Warning: {text}"))


def _foresee(folders: Folders, vault: "Vault", order: "Order", as_json: bool) -> None:
    from overread.site.runs import audit as use_case

    with watching() as progress:
        proposal = use_case.propose(folders, vault, order, progress)
    found = use_case.forecast(vault, proposal, rehearsing=True)
    for warning in found.warnings:
        tell(f"Warning: {warning}")
    return emit(asdict(found)) if as_json else say(str(found))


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
    from overread.site.runs.results import view

    _conclude(view(unlocked(Folders.from_environment()), run), fail_on, as_json, every_slice)


def _conclude(
    found: "Results", fail_on: str | None, as_json: bool, every_slice: bool = False
) -> None:
    from overread.cli.output.results import show_results

    if as_json:
        emit(found.as_json())
    else:
        show_results(found, every_slice=every_slice)
    if fail_on and found.verdict in _FAILS_ON[fail_on]:
        raise CheckFailed(
            f"The verdict is {found.verdict}.", remedy="The criteria in the results say why."
        )


@click.command()
@user_option
@json_option
def runs(as_json: bool) -> None:
    """List the runs, the latest first.

    Example: overread runs
    """
    from overread.findings import words
    from overread.site.runs.results import overview

    found = overview(unlocked(Folders.from_environment()))
    if as_json:
        return emit({"runs": found})
    if not found:
        return say("There is no run yet. `overread audit` starts one.")
    table(words.RUN_COLUMNS, map(words.run_cells, found), left=len(words.RUN_COLUMNS))


@click.command()
def probes() -> None:
    """Describe each probe, with the metrics that a plan can set limits on.

    Example: overread probes
    """
    from overread.battery import catalogue

    for probe in catalogue.probes().values():
        paragraph(f"{probe.title} ({probe.id}, version {probe.version})", "bold")
        paragraph(f"{probe.asks} {probe.matters}\nSource: {probe.source}\n")
        rows = (
            (name, ", ".join("+".join(by) or "pooled" for by in metric.by), metric.meaning)
            for name, metric in probe.metric_ids().items()
        )
        table(("Metric", "By", "Meaning"), rows, left=3)
        say()


COMMANDS = (audit, results, runs, probes)
