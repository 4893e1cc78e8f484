"""The one way to run an audit: a new one, or one that resumes or rescores another."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from overread.analysis import formatting
from overread.analysis.cautions.run_cautions import halving_caution
from overread.analysis.cautions.study_cautions import of_the_cases
from overread.analysis.cohorts.run_cohort import summarise_run
from overread.analysis.results import Results
from overread.battery.uses.coverage import why_uncovered
from overread.core.cohort_counts import RunCohort
from overread.core.errors import ModelError, PlanError
from overread.core.events import Estimated, Listener, Notice, RunStarted, ignore_events, progress_to
from overread.core.plan import Plan
from overread.core.run import Forecast, Run
from overread.sandbox import egress
from overread.services.audit import rescoring, resuming
from overread.services.audit.amending import amended_plan
from overread.services.audit.execution import execute_run
from overread.services.audit.preparing import Models, checked, create_run, forecast, prepare_audit
from overread.services.audit.spec import AuditSpec
from overread.services.audit.viewing import view_results
from overread.services.folders import Folders
from overread.services.monitoring.new_period import finish_period, prepare_period
from overread.vault.store import Vault


def run_audit(
    folders: Folders,
    vault: Vault,
    spec: AuditSpec,
    listener: Listener = ignore_events,
    *,
    models: Models | None = None,
    estimate: bool = True,
) -> Results:
    """Run the audit that a spec describes, and return its results. A site runs one at a time.

    Args:
        models: Ready models, such as a control, in place of those that the spec would name.
        estimate: Whether to time the model first, and send the forecast to the listener.
    """
    if spec.monitors and (spec.resume or spec.rescore):
        raise PlanError(
            "--monitors is for a new run. One that is resumed or rescored keeps its baseline.",
            remedy="Leave out --monitors.",
        )
    steps = _Steps(folders, vault, spec, listener, models, estimate)
    with folders.only_one("audit"):
        if spec.rescore:
            run, ready = steps.rescore()
        elif spec.resume:
            run, ready = steps.resume()
        else:
            run, ready = steps.start()
        if run.finished:
            steps.notify(f"Run {run.id} is complete, and no request failed. Nothing has changed.")
            return view_results(vault, run.id)
        for sentence in formatting.not_assessed(run.spec.not_assessed):
            steps.notify(sentence)
        _warn_early(run.spec.cohort, run.spec.plan, run.spec.abilities, listener)
        listener(RunStarted(run=run.id))
        results = execute_run(vault, run, ready.candidate, ready.judge, listener)
        if run.spec.monitors:
            finish_period(vault, results.run, ready, listener)
    for cause, count in results.run.stats.causes.items():
        listener(Notice(text=f"{count} requests failed. {cause}", is_warning=True))
    if halved := halving_caution(results.run):
        listener(Notice(text=halved, is_warning=True))
    if results.requests["errors"] == results.requests["total"] > 0 and not spec.rescore:
        raise ModelError(
            "Every request failed.",
            remedy=f"Fix the cause above, then run `overread audit --resume {run.id}`.",
        )
    return results


def estimate_audit(
    folders: Folders, vault: Vault, spec: AuditSpec, listener: Listener = ignore_events
) -> Forecast:
    """Count a new run's requests, time its model, and see whether a few replies finish."""
    progress = progress_to(listener)
    prepare = prepare_period if spec.monitors else prepare_audit
    prepared = checked(vault, prepare(folders, vault, spec, progress), progress)
    whole, setup = prepared.load(vault)
    _warn_early(summarise_run(setup, whole), prepared.plan, setup.abilities, listener)
    found = forecast(vault, prepared, rehearsing=True)
    return replace(found, warnings=[*prepared.models.candidate.info.cautions, *found.warnings])


def _warn_early(
    cohort: RunCohort, plan: Plan, abilities: Collection[str], listener: Listener
) -> None:
    """Warn of the cases, and of a use that cannot pass, while there is still time to stop."""
    findings, questions = bool(cohort.findings), "questions" in abilities
    for use in plan.uses:
        if why := why_uncovered(use, plan, has_findings=findings, takes_questions=questions):
            text = f"The model cannot pass for {use.phrase}, as {why}. See `overread plan check`."
            listener(Notice(text=text, is_warning=True))
    for caution in of_the_cases(cohort, plan):
        listener(Notice(text=caution.text, is_warning=True))


@dataclass(frozen=True, slots=True)
class _Steps:
    """The three ways to begin. Each returns the run to execute, and its models."""

    folders: Folders
    vault: Vault
    spec: AuditSpec
    listener: Listener
    models: Models | None
    estimate: bool

    def start(self) -> tuple[Run, Models]:
        progress = progress_to(self.listener)
        prepare = prepare_period if self.spec.monitors else prepare_audit
        prepared = prepare(self.folders, self.vault, self.spec, progress, self.models)
        self._close_egress()
        prepared = checked(self.vault, prepared, progress)
        for caution in prepared.models.candidate.info.cautions:
            self.listener(Notice(text=caution, is_warning=True))
        if self.estimate:
            self.listener(Estimated(forecast=forecast(self.vault, prepared)))
        return create_run(self.vault, prepared, progress), prepared.models

    def resume(self) -> tuple[Run, Models]:
        earlier = resuming.resumable_run(self.vault, self.spec)
        models = self.models or resuming.models_for(
            self.folders, self.vault, earlier, self.spec, progress_to(self.listener)
        )
        models = models.deployed(earlier.spec.plan)
        self._close_egress()
        run = resuming.reopen(self.vault, earlier, models)
        if run.id != earlier.id:
            counts = "takes its place" if run.spec.monitors else "is listed as another attempt"
            self.notify(
                f"Run {earlier.id} stays as it is. A new run, {run.id}, reuses its replies and "
                f"asks for the rest, and {counts}."
            )
        if self.estimate and not run.finished and not run.spec.rescores:
            self.listener(Estimated(forecast=resuming.remaining(self.vault, run, models)))
        return run, models

    def rescore(self) -> tuple[Run, Models]:
        spec, earlier = self.spec, self.vault.runs.get(self.spec.rescore)
        rescoring.require_rescorable(self.vault, earlier)
        if spec.cohort not in (None, earlier.spec.cohort.name):
            raise PlanError(f"Run {earlier.id} is of another cohort.", remedy="Leave out --cohort.")
        plan = amended_plan(earlier, spec.plan, spec.overrides)
        if earlier.spec.monitors and plan != earlier.spec.plan:
            raise PlanError(
                f"Run {earlier.id} monitors run {earlier.spec.monitors}, whose plan it must keep.",
                remedy="Rescore it with no option but the judge's.",
            )
        models = self.models or rescoring.models_for(
            self.folders, earlier, spec.judge, progress_to(self.listener)
        )
        self._close_egress()
        run = rescoring.create_rescored_run(
            self.vault, earlier, models.judge, plan, relabel=spec.relabel
        )
        return run, models

    def notify(self, text: str) -> None:
        self.listener(Notice(text=text))

    def _close_egress(self) -> None:
        """Forbid connections to new hosts, unless the caller's own models may still need them."""
        if self.models is None:
            egress.shut()
