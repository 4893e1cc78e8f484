"""Commands that run the battery and show what it found."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from overread.cli.options import (
    FILE,
    json_option,
    names,
    unlocked,
    user_option,
    weights_options,
)
from overread.cli.output import emit, paragraph, say, table, tell, watching
from overread.core.errors import CheckFailed, ModelError
from overread.site.folders import Folders

if TYPE_CHECKING:
    from overread.findings.results import Results

_FAILS_ON = {"fail": {"fail"}, "inconclusive": {"fail", "inconclusive", "not_assessed"}}

fail_on_option = click.option(
    "--fail-on",
    type=click.Choice(list(_FAILS_ON)),
    help="Exit 1 on this verdict or a worse one; `inconclusive` means anything but a pass.",
)


@click.command()
@click.option("--model", help="A converted model, a weights folder, or a local server's URL.")
@click.option("--cohort", help="The name of an ingested cohort.")
@click.option("--plan", "plan_file", type=FILE, help="A TOML file of settings and criteria.")
@click.option("--probes", callback=names, metavar="A,B", help="Default: all of them.")
@click.option("--findings", callback=names, metavar="A,B", help="Default: all in the cohort.")
@click.option(
    "--limit", type=click.IntRange(min=1), help="Use a seeded sample of this many images."
)
@click.option("--seed", type=click.IntRange(min=0), help="For the sample and the intervals.")
@click.option("--resume", metavar="RUN", help="Go on with a run, and retry its failed requests.")
@click.option(
    "--device", type=click.Choice(["cpu", "cuda"]), help="It never falls back to the CPU."
)
@weights_options
@click.option("--served-model", metavar="ID", help="The model to ask a server for.")
@click.option(
    "--api-key-file",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True),
    help="A file that holds the server's key.",
)
@click.option("--concurrency", type=click.IntRange(1, 256), help="A server's requests at once: 4.")
@click.option(
    "--timeout", type=click.FloatRange(0.1, 86400), help="Seconds to wait for a server: 120."
)
@fail_on_option
@user_option
@json_option
def audit(
    cohort: str | None,
    plan_file: Path | None,
    resume: str | None,
    fail_on: str | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Run the battery on a model and a cohort. Stopping it loses only the requests in flight.

    Example: overread audit --model small --cohort chest --findings effusion --limit 60
    """
    from overread.site import audit as use_case

    if not resume and not (flags["model"] and cohort):
        raise click.UsageError("Give --model and --cohort, or --resume.")
    given = {name: value for name, value in flags.items() if value is not None}
    settings = {name: given.pop(name, None) for name in ("probes", "findings", "limit", "seed")}
    order = use_case.Order(cohort, plan_file, settings, given, resume)
    folders = Folders.from_environment()
    vault = unlocked(folders)
    with folders.only_one("audit"):
        with watching() as progress:
            run, model = use_case.prepare(folders, vault, order, progress)
        tell(f"Run {run.id}. If it stops, go on with: overread audit --resume {run.id}")
        with watching() as progress:
            found = use_case.carry_out(vault, run, model, progress=progress)
    for cause, count in found.run.tally.causes.items():
        tell(f"Warning: {count} requests failed. {cause}")
    if found.requests["errors"] == found.requests["total"] > 0:
        raise ModelError(
            "Every request failed.",
            remedy=f"Mend that, then run `overread audit --resume {run.id}`.",
        )
    _conclude(found, fail_on, as_json)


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
    from overread.site.results import view

    _conclude(view(unlocked(Folders.from_environment()), run), fail_on, as_json, every_slice)


def _conclude(
    found: "Results", fail_on: str | None, as_json: bool, every_slice: bool = False
) -> None:
    from overread.cli import show

    if as_json:
        emit(found.as_json())
    else:
        show.results(found, every_slice=every_slice)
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
    from overread.site.results import overview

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
            (name, ", ".join("+".join(by) for by in metric.by if by), metric.meaning)
            for name, metric in probe.metric_ids().items()
        )
        table(("Metric", "Also by", "Meaning"), rows, left=3)
        say()


COMMANDS = (audit, results, runs, probes)
