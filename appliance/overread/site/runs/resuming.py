"""Going on with a run that was cut off, or had requests fail."""

from dataclasses import replace
from pathlib import Path

from overread.core.errors import PlanError
from overread.core.exchange import Participant
from overread.core.progress import Progress, unwatched
from overread.core.run import Run
from overread.site.folders import Folders
from overread.site.models.candidate import Choice, admitted
from overread.site.runs.audit import JUDGE, Order, drafted, judge_beside
from overread.site.runs.forecast import Forecast, foresee
from overread.site.runs.pairs import Encoders
from overread.site.runs.plans import read_plan
from overread.site.runs.terms import least_sealed, require_unchanged, setup_of_run
from overread.vault.store import Vault


def resumed(
    folders: Folders, vault: Vault, order: Order, progress: Progress = unwatched
) -> tuple[Run, Participant, Participant]:
    """Reopen a run, with its model and its judge."""
    vault.require("run.resume")
    run = vault.runs.get(order.resume)
    terms = run.terms
    plan = read_plan(order.plan_file, order.settings, base=terms.plan)
    if plan != terms.plan or order.cohort not in (None, terms.cohort["name"]):
        raise PlanError(
            f"Run {run.id} was locked with another plan or cohort.",
            remedy="Give --resume alone, or start a new run.",
        )
    if sheet := terms.model["choice"].get("reports"):
        candidate = drafted(vault, terms.cohort["name"], order.reports or Path(sheet))
    else:
        choice = Choice(**{**terms.model["choice"], **order.model})
        candidate = admitted(folders, vault, choice, resuming=run, progress=progress)
    judge = JUDGE
    if terms.judge["identity"] != judge.description["identity"]:
        chosen = replace(order, judge={**terms.judge.get("choice", {}), **order.judge})
        judge = judge_beside(folders, chosen, candidate, progress)
    reopen(vault, run, candidate, judge)
    return run, candidate, judge


def reopen(vault: Vault, run: Run, candidate: Participant, judge: Participant = JUDGE) -> None:
    """Let a run go on, unless something that its terms name has changed."""
    terms = run.terms
    require_unchanged(
        run,
        {
            "model or its runtime": candidate.description["identity"] == terms.model["identity"],
            "judge": judge.description["identity"] == terms.judge["identity"],
        },
    )
    vault.runs.reopen(run, least_sealed(run))


def remaining(vault: Vault, run: Run, candidate: Participant, judge: Participant) -> Forecast:
    return foresee(vault, setup_of_run(vault, run), candidate, judge, Encoders())
