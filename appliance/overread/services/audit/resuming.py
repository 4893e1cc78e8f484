"""Resumes a run that was stopped, or in which requests failed.

A finished run never changes, and one that an earlier version began cannot be finished by this
version's rules. Each of these is continued as a new run, with the same cases, plan and replies.
"""

from dataclasses import replace
from pathlib import Path

from overread.core.choices import ModelChoice
from overread.core.errors import PlanError
from overread.core.messages import CandidateHandle
from overread.core.model_info import SAW_PRIORS, DraftsInfo, LocalModelInfo, ScriptedInfo
from overread.core.progress import Progress
from overread.core.run import Forecast, Run
from overread.services.audit import rescoring
from overread.services.audit.cost_estimate import estimate_cost
from overread.services.audit.locking import (
    is_outdated,
    least_sealed,
    lock_run,
    require_unchanged,
    setup_again,
)
from overread.services.audit.pair_mining import Encoders
from overread.services.audit.plans import read_plan, with_uses_as_in
from overread.services.audit.preparing import Models, closed_reply_tokens, load_judge_of_run
from overread.services.audit.request_limits import Checked, check_requests
from overread.services.audit.run_setup import setup_of_run
from overread.services.audit.spec import AuditSpec
from overread.services.folders import Folders
from overread.services.models.candidate import load_candidate
from overread.services.models.drafts.loading import load_drafts
from overread.vault.store import Vault


def resumable_run(vault: Vault, spec: AuditSpec) -> Run:
    """Return the run that a spec resumes, or refuse a spec that would change it."""
    vault.require("run.resume")
    run = vault.runs.get(spec.resume)
    run_spec = run.spec
    plan = read_plan(spec.plan or run_spec.plan, spec.overrides)
    if spec.plan:
        plan = with_uses_as_in(run, plan)
    if plan.profile not in (None, run_spec.plan.profile):
        raise PlanError(
            f"Run {run.id} was locked with {'another' if run_spec.plan.profile else 'no'} profile.",
            remedy="Give --resume alone, or start a new run.",
        )
    plan = replace(plan, profile=run_spec.plan.profile)
    plan = replace(plan, attacks=plan.attacks or run_spec.plan.attacks)
    if plan != run_spec.plan or spec.cohort not in (None, run_spec.cohort.name):
        raise PlanError(
            f"Run {run.id} was locked with another plan or cohort.",
            remedy="Give --resume alone. For other limits, use --rescore; else start a new run.",
        )
    if run.can_be_resumed:
        vault.erasures.require_whole(run.id)
    return run


def models_for(
    folders: Folders, vault: Vault, run: Run, spec: AuditSpec, progress: Progress
) -> Models:
    """Return the models that a run needs in order to resume, from the choices that it stored."""
    if not run.can_be_resumed:
        return Models(rescoring.absent_model(run))
    if run.spec.rescores and goes_on_in_place(run):
        return rescoring.models_for(folders, run, spec.judge, progress)
    candidate = _candidate_of(folders, vault, run, spec, progress)
    return Models(candidate, load_judge_of_run(folders, run, spec.judge, candidate, progress))


def goes_on_in_place(run: Run) -> bool:
    return not run.finished and not is_outdated(run)


def reopen(vault: Vault, run: Run, models: Models) -> Run:
    """Return the run to continue: this one, or a new one that resumes it.

    A finished run that lacks nothing is returned as it is. The model must not have changed.
    """
    run_spec, candidate, judge = run.spec, models.candidate, models.judge
    require_unchanged(run, "model or its runtime", run_spec.model, candidate)
    if not run.can_be_resumed:
        return run
    if goes_on_in_place(run):
        require_unchanged(run, "judge", run_spec.judge, judge)
        vault.runs.reopen(run, least_sealed(run))
        return vault.runs.get(run.id)
    setup, about = setup_again(vault, run, judge)
    # A rescored run's plan may make requests that the model was never checked on.
    was = run_spec.model
    before = Checked(was.cautions, was.largest_shape if isinstance(was, LocalModelInfo) else None)
    found = check_requests(vault, setup, candidate) if run_spec.rescores else before
    model = models.as_checked(before).as_checked(found).candidate.info
    return lock_run(vault, setup, about, model, judge, run_spec.not_assessed, resumes=run)


def remaining(vault: Vault, run: Run, models: Models) -> Forecast:
    """Forecast the run's own probes. A plan that names none would also mean any newer one."""
    setup = setup_of_run(vault, run)
    setup = replace(setup, plan=replace(setup.plan, probes=tuple(run.spec.probes)))
    return estimate_cost(vault, setup, models.candidate, models.judge, Encoders())


def _candidate_of(
    folders: Folders, vault: Vault, run: Run, spec: AuditSpec, progress: Progress
) -> CandidateHandle:
    run_spec = run.spec
    model = run_spec.model
    if isinstance(model, DraftsInfo):
        if not (path := spec.reports or model.choice.reports):
            raise PlanError(f"Run {run.id} did not keep its file's name.", remedy="Give --drafts.")
        saw_priors = SAW_PRIORS in model.abilities
        return load_drafts(
            vault,
            run_spec.cohort.name,
            Path(path),
            progress,
            saw_priors=saw_priors,
            resuming=model.identity,
        )
    stored = ModelChoice() if isinstance(model, ScriptedInfo) else model.choice
    choice = stored.overlaid_with(spec.model)
    return load_candidate(
        folders,
        vault,
        choice,
        resuming=run,
        closed_tokens=closed_reply_tokens(run_spec.plan),
        progress=progress,
    )
