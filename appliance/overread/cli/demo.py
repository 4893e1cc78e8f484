"""The whole journey, on synthetic studies."""

import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import click

from overread import seal
from overread.cli.models import show_converted
from overread.cli.output import paragraph, say, tell, watching
from overread.cli.output.cohorts import show_ingested
from overread.cli.reports import show_signed
from overread.site import demo as demo_site
from overread.site.folders import Folders

_MOST_IMAGES = 32
"""That the real model is asked about, to keep the demo short."""

_NEXT = """
To see every figure, and to browse both runs:

  OVERREAD_HOME={home} OVERREAD_PASSPHRASE_FILE={passphrase} {overread} results
  OVERREAD_HOME={home} OVERREAD_PASSPHRASE_FILE={passphrase} {overread} tui

For your own studies:

  {overread} init
  {overread} fetch
  {overread} fetch {source}
  {overread} convert {source} --name small --max-pixels 262144
  {overread} ingest DICOM_FOLDER --labels LABELS.csv --cohort chest
  {overread} plan new plan.toml --cohort chest
  {overread} audit --model small --cohort chest --plan plan.toml
  {overread} report --out out"""


@click.command()
@click.option(
    "--home",
    type=click.Path(file_okay=False, path_type=Path),
    default="overread-demo",
    show_default=True,
    help="The demo's own site folder.",
)
@click.option(
    "--studies",
    type=click.IntRange(1, 10_000),
    default=48,
    show_default=True,
    help="How many to draw.",
)
@click.option(
    "--sample",
    type=click.IntRange(1, 10_000),
    default=3,
    show_default=True,
    help="How many of them each costly probe uses.",
)
def demo(home: Path, studies: int, sample: int) -> None:
    """Audit a small real model on synthetic studies, from download to signed report.

    Example: overread demo
    """
    paragraph(
        "This demo uses SYNTHETIC studies: drawings with planted findings, of no real patient. "
        "The model is real, small and not a medical one, so expect it to do badly."
    )
    _step(1, "Fetch the judge and the model, unless they are here, and give up the network")
    folders = demo_site.claim(home)
    if code := demo_site.fetch(folders):
        raise click.exceptions.Exit(code)
    seal.enter(cuda=True, warn=tell)
    say(f"The site folder is {home}, and the network seal's level is {seal.reached().level}.")
    _offline(folders, studies, sample)


def _offline(folders: Folders, studies: int, sample: int) -> None:
    from overread.cli.output.results import show_side_by_side
    from overread.controls.reader import Faithful
    from overread.report.signing import verify
    from overread.site.cohorts import ingest
    from overread.site.models import stock
    from overread.site.reports import signatures
    from overread.site.runs import audit
    from overread.site.selftest import audit_control
    from overread.site.upkeep import users
    from overread.studies import synthetic
    from overread_models.artifact import open_artifact

    _step(2, "Make an encrypted vault, convert the model, and check it against the original")
    vault = demo_site.fresh_vault(home := folders.home)
    click.get_current_context().call_on_close(vault.close)
    converted = folders.models / demo_site.MODEL
    if not converted.exists():
        with watching() as progress:
            weights = stock.find_weights(folders, demo_site.SOURCE, max_pixels=demo_site.ONE_TILE)
            stock.convert_model(
                folders, weights, demo_site.MODEL, precision="fp32", progress=progress
            )
    show_converted(open_artifact(converted))

    _step(3, f"Draw {studies} synthetic chest radiographs as DICOM, and ingest them")
    sheet = synthetic.write_cohort(home / demo_site.EXPORT, studies)
    show_ingested(ingest.ingest(folders, vault, "synthetic", [sheet.parent], labels=sheet))

    _step(4, "Run the battery on a control that answers from the labels, then on the model")
    settings = {"limit": _MOST_IMAGES, "samples": {"default": sample}}
    order = audit.Order("synthetic", None, settings, {"model": demo_site.MODEL, "device": "cpu"})
    with watching() as progress:
        proposal = audit.propose(folders, vault, order, progress)
        roomy = replace(proposal.plan, limit=None, samples={})  # the control costs next to nothing
        control = audit_control(vault, "synthetic", roomy, Faithful, proposal.judge)
    say(str(audit.forecast(vault, proposal)))
    with watching() as progress:
        run = audit.start(vault, *proposal, progress=progress)
        found = audit.carry_out(vault, run, proposal.candidate, proposal.judge, progress)

    _step(5, f"Sign a report in {home / demo_site.REPORT}, and verify it")
    signatures.write(vault, run.id, home / demo_site.REPORT, signatures.Signing("reviewed"))
    show_signed(verify(home / demo_site.REPORT, trusted=users.fingerprint(vault)))

    _step(6, "The result, on synthetic studies")
    show_side_by_side(control, found)
    paragraph(
        "The control shows what a sound model's figures look like. It still cannot pass: the "
        "limits are examples, the studies are few, and no clinician has graded its prose here. "
        "`overread selftest` takes the same control to a pass."
    )
    say(
        _NEXT.format(
            home=shlex.quote(str(home)),
            passphrase=shlex.quote(str(home / demo_site.PASSPHRASE)),
            overread=_how_invoked(),
            source=demo_site.SOURCE,
        )
    )


def _step(number: int, title: str) -> None:
    say()
    paragraph(f"{number}. {title}", "bold")


def _how_invoked() -> str:
    """`make demo` runs a command that is not on the user's PATH."""
    found = shutil.which("overread") or not sys.argv[0].endswith("/overread")
    return "overread" if found else shlex.quote(sys.argv[0])


COMMANDS = (demo,)
