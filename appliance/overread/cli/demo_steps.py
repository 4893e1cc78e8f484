"""The steps of the demo that follow the downloads, and run inside the sandbox."""

import shlex
import shutil
import sys
from dataclasses import replace

import click

from overread.analysis.case_list import Query
from overread.cli.output import paragraph, print_line, show_progress, show_step
from overread.cli.output.cohorts import show_ingested
from overread.cli.output.drafts import show_draft
from overread.cli.output.events import printing_events
from overread.cli.output.models import show_converted
from overread.cli.output.reports import show_signed
from overread.cli.output.results import show_side_by_side
from overread.controls.drafters import SwapsSides
from overread.controls.reader import Faithful
from overread.core.choices import ModelChoice
from overread.core.plan import Plan
from overread.ingest import synthetic
from overread.report.signing import verify
from overread.services import demo as demo_site
from overread.services.admin import users
from overread.services.audit import case_lookup
from overread.services.audit.preparing import prepare_audit
from overread.services.audit.running import run_audit
from overread.services.audit.spec import AuditSpec, PlanOverrides
from overread.services.cohorts import ingest
from overread.services.folders import Folders
from overread.services.models import model_store
from overread.services.reports import signatures
from overread.services.selftest import audit_control
from overread.vault.store import Vault
from overread_models.artifact import open_artifact

_MOST_IMAGES = 32
"""The real model is asked about no more images than this, to keep the demo short."""


_NEXT = """
To see every figure, and to browse the runs:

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


def run_steps(folders: Folders, studies: int, sample: int) -> None:
    show_step(2, "Make an encrypted vault, convert the model, and check it against the original")
    vault = demo_site.fresh_vault(home := folders.home)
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

    show_step(3, f"Draw {studies} synthetic chest radiographs with reports, and ingest them")
    sheet = synthetic.write_cohort(home / demo_site.EXPORT, studies, reports=True)
    show_ingested(ingest.ingest(folders, vault, "synthetic", [sheet.parent], labels=sheet))

    show_step(4, "Run the battery on a control that answers from the labels, then on the model")
    spec = AuditSpec(
        cohort="synthetic",
        overrides=PlanOverrides(limit=_MOST_IMAGES, sample=sample),
        model=ModelChoice(model=demo_site.MODEL, device="cpu"),
    )
    with show_progress() as progress:
        prepared = prepare_audit(folders, vault, spec, progress)
        # The control costs next to nothing, so it is given every image.
        unlimited = replace(prepared.plan, limit=None, samples={})
        control = audit_control(vault, "synthetic", unlimited, Faithful, prepared.models.judge)
        drafts_only = Plan(probes=("drafting",))
        swapper = audit_control(vault, "synthetic", drafts_only, SwapsSides, prepared.models.judge)
    with printing_events() as listener:
        found = run_audit(folders, vault, spec, listener, models=prepared.models)

    show_step(5, f"Sign a report in {home / demo_site.REPORT}, and verify it")
    signatures.write(vault, found.run.id, home / demo_site.REPORT, signatures.Signing("reviewed"))
    show_signed(verify(home / demo_site.REPORT, trusted=users.fingerprint(vault)))

    show_step(6, "Compare drafted reports with the signed ones, error by error")
    _show_worst_draft(vault, swapper.run.id, "A control that swaps left and right")
    _show_worst_draft(vault, found.run.id, "The model")

    show_step(7, "The result, on synthetic studies")
    show_side_by_side(control, found)
    paragraph(
        "The control shows what a sound model's figures look like. It still cannot pass: the "
        "limits are examples, the studies are few, and no clinician has graded its prose here. "
        "`overread selftest` takes the same control to a pass."
    )
    print_line(
        _NEXT.format(
            home=shlex.quote(str(home)),
            passphrase=shlex.quote(str(home / demo_site.PASSPHRASE)),
            overread=_how_invoked(),
            source=demo_site.SOURCE,
        )
    )


def _show_worst_draft(vault: Vault, run: str, drafter: str) -> None:
    """Print the run's draft with the most errors, as `overread cases drafting.errors` would."""
    figure = case_lookup.find_metric(vault, run, "drafting.errors", {})
    entries = case_lookup.filter_cases(vault, figure, case_lookup.entries(vault, figure), Query())
    drafts = (draft for e in entries for draft in case_lookup.open_case(vault, figure, e).drafts)
    if worst := next(drafts, None):
        print_line(f"{drafter} drafted this:")
        show_draft(worst)
    else:
        paragraph(f"{drafter} finished no draft, so its errors are unknown and it cannot pass.")
    print_line()


def _how_invoked() -> str:
    """Return the command to suggest: its path if it is not on the PATH, as under `make demo`."""
    if shutil.which("overread") or not sys.argv[0].endswith("/overread"):
        return "overread"
    return shlex.quote(sys.argv[0])
