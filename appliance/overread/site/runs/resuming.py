"""Going on with a run that was stopped, or had requests fail.

A finished run never changes, and one that an earlier version began cannot be finished by this
one's rules. Each is taken further as a new run, which has its cases, its plan and its replies.
"""

from dataclasses import replace
from pathlib import Path

from overread.core.confounding import with_recorded_confounders
from overread.core.errors import PlanError
from overread.core.exchange import Participant
from overread.core.progress import Progress, unwatched
from overread.core.run import Run
from overread.findings.run_setup import setup_of_run
from overread.site.folders import Folders
from overread.site.models.candidate import Choice, admitted
from overread.site.runs import rescoring
from overread.site.runs.audit import JUDGE, Order, drafted, judge_of
from overread.site.runs.forecast import Forecast, foresee
from overread.site.runs.pairs import Encoders
from overread.site.runs.plans import read_plan
from overread.site.runs.terms import (
    abilities_again,
    census_again,
    is_outdated,
    least_sealed,
    locked,
    require_unchanged,
)
from overread.vault.store import Vault


def resumed(
    folders: Folders, vault: Vault, order: Order, progress: Progress = unwatched
) -> tuple[Run, Participant, Participant]:
    """Return the run to carry out, as `reopen` gives it, with its model and its judge."""
    vault.require("run.resume")
    run = vault.runs.get(order.resume)
    terms = run.terms
    plan = read_plan(order.plan_file, order.settings, base=terms.plan)
    if plan != terms.plan or order.cohort not in (None, terms.cohort["name"]):
        raise PlanError(
            f"Run {run.id} was locked with another plan or cohort.",
            remedy="Give --resume alone. For other limits, use --rescore; else start a new run.",
        )
    if not run.can_be_resumed:
        return run, rescoring.absent_model(run), JUDGE
    vault.erasures.require_whole(run.id)
    if terms.rescores and goes_on_in_place(run):
        candidate = rescoring.absent_model(run)
        judge = rescoring.judge_for(folders, run, order, progress)
    else:
        candidate = _model_of(folders, vault, run, order, progress)
        judge = judge_of(folders, run, order, candidate, progress)
    return reopen(vault, run, candidate, judge), candidate, judge


def goes_on_in_place(run: Run) -> bool:
    return not run.finished and not is_outdated(run)


def reopen(vault: Vault, run: Run, candidate: Participant, judge: Participant = JUDGE) -> Run:
    """Return the run that goes on: this one, or a new one that resumes it.

    A finished run that lacks nothing is returned as it is. The model must not have changed.
    """
    terms = run.terms
    require_unchanged(run, "model or its runtime", terms.model, candidate)
    if not run.can_be_resumed:
        return run
    vault.erasures.require_whole(run.id)
    if goes_on_in_place(run):
        require_unchanged(run, "judge", terms.judge, judge)
        vault.runs.reopen(run, least_sealed(run))
        return vault.runs.get(run.id)
    setup = setup_of_run(vault, run)
    about = census_again(vault, run, setup.cohort)
    cohort = with_recorded_confounders(setup.cohort, about)
    setup = replace(setup, cohort=cohort, abilities=abilities_again(run, judge))
    model = candidate.description
    return locked(vault, setup, about, model, judge, terms.not_assessed, resumes=run)


def remaining(vault: Vault, run: Run, candidate: Participant, judge: Participant) -> Forecast:
    return foresee(vault, setup_of_run(vault, run), candidate, judge, Encoders())


def _model_of(
    folders: Folders, vault: Vault, run: Run, order: Order, progress: Progress
) -> Participant:
    terms = run.terms
    if sheet := terms.model["choice"].get("reports"):
        return drafted(vault, terms.cohort["name"], order.reports or Path(sheet))
    choice, tokens = Choice(**{**terms.model["choice"], **order.model}), terms.plan.closed_tokens
    return admitted(folders, vault, choice, resuming=run, closed_tokens=tokens, progress=progress)
