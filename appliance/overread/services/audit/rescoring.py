"""Scores a finished run's replies again, with another judge, another plan or a newer method."""

from dataclasses import replace
from typing import NoReturn

from overread.core.choices import JudgeChoice
from overread.core.errors import ModelError, PlanError
from overread.core.messages import CandidateHandle, JudgeHandle, Model, ModelHandle
from overread.core.model_info import ServedJudgeInfo
from overread.core.plan import Plan
from overread.core.progress import Progress
from overread.core.run import Run
from overread.core.threshold import require_findings
from overread.services.audit.amending import amended_cohort, unanswerable
from overread.services.audit.locking import (
    is_outdated,
    lock_run,
    require_unchanged,
    setup_again,
    summarise_again,
)
from overread.services.audit.preparing import Models, load_judge, load_judge_of_run
from overread.services.audit.relabelling import with_corrected_labels
from overread.services.folders import Folders
from overread.services.models.resolver import allow_later_connection
from overread.vault.store import Vault


def require_rescorable(vault: Vault, run: Run) -> None:
    vault.require("run.start")
    vault.erasures.require_whole(run.id)
    if not run.finished:
        raise PlanError(
            f"Run {run.id} is incomplete.", remedy=f"First run `overread audit --resume {run.id}`."
        )


def create_rescored_run(
    vault: Vault, run: Run, judge: JudgeHandle, plan: Plan, *, relabel: bool = False
) -> Run:
    """Lock a run that scores this one's replies again, under its plan or an amended one."""
    run_spec, (setup, about) = run.spec, setup_again(vault, run, judge)
    obstacles = dict(run_spec.not_assessed)
    if plan != run_spec.plan:
        require_findings(plan.threshold, vault.cohorts.findings(setup.cohort.name))
        cohort = amended_cohort(vault, run, setup.cohort, plan)
        amended = replace(setup, cohort=cohort, plan=plan, pairs=vault.pairs.of_run(run.id, cohort))
        obstacles |= unanswerable(vault, run, setup, amended)
        about, setup = summarise_again(vault, run, cohort), amended
    if relabel:
        setup, lacking = with_corrected_labels(vault, run, setup)
        about, obstacles = summarise_again(vault, run, setup.cohort), lacking | obstacles
        about = about.replace(enrichment=setup.enrichment) if setup.enrichment else about
    return lock_run(vault, setup, about, run_spec.model, judge, obstacles, rescores=run)


def models_for(folders: Folders, run: Run, choice: JudgeChoice, progress: Progress) -> Models:
    """Return a stand-in for the audited model, and the chosen judge or else the run's.

    The run's own judge is looked up only if a ruling is lacking, so its server may be gone too.
    """
    model, was = absent_model(run), run.spec.judge
    if choice.model and run.finished:
        return Models(model, load_judge(folders, choice, model, progress))

    def find_judge() -> JudgeHandle:
        try:
            return load_judge_of_run(folders, run, choice, model, progress)
        except ModelError as error:
            raise ModelError(
                f"The judge of run {run.id} is needed again. {error.cause}",
                remedy=f"{error.remedy} Or rescore with another, such as `--judge compact`.",
            ) from None

    def load() -> Model:
        require_unchanged(run, "judge", was, judge := find_judge())
        return judge.load()

    if choice.given or is_outdated(run) or not run.finished:
        return Models(model, find_judge())
    if isinstance(was, ServedJudgeInfo):
        allow_later_connection(folders, was.choice)
    return Models(model, ModelHandle(was, load))


def absent_model(run: Run) -> CandidateHandle:
    """Return the run's model as it was described, for a run that uses only its stored replies."""

    def load() -> NoReturn:
        raise AssertionError("a rescored run never loads the audited model")

    return ModelHandle(run.spec.model, load)
