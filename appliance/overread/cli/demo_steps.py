"""The steps of the demo that follow the downloads, and run inside the sandbox."""

import shlex
import shutil
import sys
from dataclasses import replace

import click

from overread.analysis.cases.case_list import Query
from overread.battery.registry import probes
from overread.cli.output import paragraph, print_line, show_progress, show_step
from overread.cli.output.drafts import show_draft
from overread.cli.output.events import printing_events
from overread.cli.output.models import show_converted
from overread.cli.output.side_by_side import show_side_by_side
from overread.controls.drafters import SwapsSides
from overread.controls.reader import Faithful
from overread.core.choices import ModelChoice
from overread.core.plan import Plan, Result, Use
from overread.ingest import synthetic
from overread.report.signing import verify
from overread.services import demo as demo_site
from overread.services.admin import users
from overread.services.audit import case_lookup
from overread.services.audit.preparing import Models, prepare_audit
from overread.services.audit.running import run_audit
from overread.services.audit.spec import AuditSpec
from overread.services.cohorts import ingest
from overread.services.folders import Folders
from overread.services.models import model_store
from overread.services.reports import signatures
from overread.services.selftest import audit_control
from overread.vault.store import Vault
from overread_models.artifact import open_artifact

FINDING = "pneumothorax"

_MOST_IMAGES = 48
"""The real model is asked about no more images than this, to keep the demo short."""

_REWORDED = 16
"""The images whose question is asked again in other words, which takes a dozen requests each."""

_NEXT = """\
To see every figure, and to browse the runs:

  OVERREAD_PASSPHRASE_FILE={passphrase} \\
      OVERREAD_HOME={home} {overread} results
  OVERREAD_PASSPHRASE_FILE={passphrase} \\
      OVERREAD_HOME={home} {overread} tui

For your own studies:

  {overread} init
  {overread} fetch
  {overread} fetch {source}
  {overread} convert {source} \\
      --name small --max-pixels {one_tile}
  {overread} tui"""


def plan_of(sample: int) -> Plan:
    """Return the demo's plan. It adopts the limits that flagging brings, and changes none.

    Most of its time goes to encoding images. So it leaves out `pairs`, whose mining would encode
    each a second time, and gives fewer to `acquisition`, which makes eight of each.
    """
    samples = {"reliance": max(sample, _REWORDED), "acquisition": max(sample // 3, 1)}
    return Plan(
        probes=tuple(name for name in probes() if name != "pairs"),
        uses=(Use.FLAGGING,),
        adopted=True,
        intended_use="A demonstration on synthetic studies.",
        findings=(FINDING,),
        prevalence={FINDING: 0.02},
        limit=_MOST_IMAGES,
        samples={"default": sample, **samples},
    )


def run_steps(folders: Folders, studies: int, sample: int) -> None:
    show_step(2, "Make an encrypted vault, convert the model, and check it against the original")
    vault = demo_site.fresh_vault(folders.home)
    click.get_current_context().call_on_close(vault.close)
    converted = folders.models / demo_site.MODEL
    if not converted.exists():
        with show_progress() as progress:
            weights = model_store.find_weights(
                folders, demo_site.SOURCE, max_pixels=demo_site.ONE_TILE
            )
            model_store.convert_model(
                folders, weights, demo_site.MODEL, precision="fp32", progress=progress
            )
    show_converted(open_artifact(converted))
    audit_and_report(folders, vault, studies, sample)


def audit_and_report(
    folders: Folders, vault: Vault, studies: int, sample: int, models: Models | None = None
) -> None:
    """Take the steps that follow the conversion. `models` take the place of the demo's own."""
    home = folders.home
    show_step(3, f"Draw {studies} synthetic chest radiographs with reports, and ingest them")
    sheet = synthetic.write_cohort(home / demo_site.EXPORT, studies, reports=True, balanced=True)
    summary = ingest.ingest(folders, vault, "synthetic", [sheet.parent], labels=sheet)
    paragraph(
        f"Cohort synthetic has {summary.images} images, and "
        f"{summary.findings[FINDING].positive} of them show a {FINDING}."
    )

    show_step(4, "Audit a scripted control, and then the real model")
    paragraph(
        f"The plan asks whether each may be used for flagging {FINDING}, at an invented prevalence "
        "of 2%. The control is no model: it is a script that answers from the labels, to show what "
        "a pass looks like. The same limits and rules decide both, and nobody grades either."
    )
    plan = plan_of(sample)
    spec = AuditSpec(
        cohort="synthetic", plan=plan, model=ModelChoice(model=demo_site.MODEL, device="cpu")
    )
    with show_progress() as progress:
        models = prepare_audit(folders, vault, spec, progress, models).models
    # A control costs next to nothing, so it is given every image.
    control = audit_control(vault, "synthetic", replace(plan, limit=None), Faithful, models.judge)
    drafts_only = Plan(probes=("drafting",))
    swapper = audit_control(vault, "synthetic", drafts_only, SwapsSides, models.judge)
    with printing_events() as listener:
        found = run_audit(folders, vault, spec, listener, models=models)

    show_step(5, "Compare drafted reports with the signed ones, error by error")
    _show_worst_draft(vault, swapper.run.id, "A scripted control that swaps left and right")
    _show_worst_draft(vault, found.run.id, "The model")

    show_step(6, f"Sign the model's report in {home / demo_site.REPORT}, and verify it")
    signatures.write(vault, found.run.id, home / demo_site.REPORT, signatures.Signing("reviewed"))
    verify(home / demo_site.REPORT, trusted=(fingerprint := users.fingerprint(vault)))
    print_line(f"It is exactly what was signed, by the key with the fingerprint\n  {fingerprint}")
    print_line()
    print_line(
        _NEXT.format(
            home=shlex.quote(str(home)),
            passphrase=shlex.quote(str(home / demo_site.PASSPHRASE)),
            overread=_how_invoked(),
            source=demo_site.SOURCE,
            one_tile=demo_site.ONE_TILE,
        )
    )

    show_step(7, f"The result for flagging {FINDING}, as page 1 of a report gives it")
    paragraph("The studies are synthetic. A range in brackets is a 95% interval.")
    print_line()
    show_side_by_side({"Scripted control (not a model)": control, "SmolVLM (a real model)": found})
    if control.verdict is not Result.PASS and studies < _MOST_IMAGES:
        print_line()
        paragraph(f"The control needs more studies to pass: try --studies {_MOST_IMAGES}.")


def _show_worst_draft(vault: Vault, run: str, drafter: str) -> None:
    """Print the run's draft with the most errors, as `overread cases drafting.errors` would."""
    figure = case_lookup.find_metric(vault, run, "drafting.errors", {})
    entries = case_lookup.filter_cases(vault, figure, case_lookup.entries(vault, figure), Query())
    drafts = (draft for e in entries for draft in case_lookup.open_case(vault, figure, e).drafts)
    if worst := next(drafts, None):
        print_line(f"{drafter} drafted this:")
        show_draft(worst, piped=80)
    else:
        paragraph(f"{drafter} finished no draft, so its errors are unknown.")
    print_line()


def _how_invoked() -> str:
    """Return the command to suggest: its path if it is not on the PATH, as under `make demo`."""
    if shutil.which("overread") or not sys.argv[0].endswith("/overread"):
        return "overread"
    return shlex.quote(sys.argv[0])
