"""Runs a locked run's trials to completion."""

from dataclasses import replace

from overread.analysis import thresholds
from overread.analysis.operating_points import curves_of, operating_points, planned_points
from overread.analysis.results import Results
from overread.battery.holdout import targets
from overread.battery.probe import Setup
from overread.battery.registry import probes
from overread.core.events import Listener, Notice, ignore_events, progress_to
from overread.core.messages import CandidateHandle, JudgeHandle, Model, ModelHandle, Role
from overread.core.model_info import BaseInfo, LocalModelInfo, neighbour_shift_of
from overread.core.run import Run, RunStats
from overread.core.threshold import ROC, usable
from overread.runner import Runner
from overread.services.audit.cut_offs import CutOffWatch
from overread.services.audit.interim import keeping_figures
from overread.services.audit.loading import figures_of_run, results_of
from overread.services.audit.run_setup import setup_of_run
from overread.vault.store import Vault
from overread_models.resident import release


def execute_run(
    vault: Vault,
    run: Run,
    candidate: CandidateHandle,
    judge: JudgeHandle,
    listener: Listener = ignore_events,
) -> Results:
    """Drive a started or reopened run to its end, and store its figures.

    A run that rescores another never loads the audited model, and keeps the other's failures.
    """
    setup, source = setup_of_run(vault, run), run.spec.rescores
    # A run that is stopped has been read at its fixed thresholds too, and must say so.
    fixed = tuple(point for point in planned_points(setup) if point.target is None)
    stats = RunStats(
        halved_batches=_halved_before(vault, run), thresholds=run.stats.thresholds or fixed
    )
    planned = [probes()[name] for name in run.spec.probes]
    # A threshold is picked from the other probes' replies, which these then find stored.
    later = [p for p in planned if p.heeds_threshold] if targets(setup.cohort, setup.plan) else []
    running = [(probe, probe.narrowed(setup)) for probe in planned if probe not in later]

    def load_judge() -> Model:
        release(candidate)
        return judge.load()

    def note(warning: str) -> None:
        stats.warnings.append(warning)
        listener(Notice(text=f"{warning} This run goes on.", is_warning=True))

    models: dict[Role, ModelHandle[BaseInfo]] = {"candidate": candidate}
    models["judge"] = replace(judge, load=load_judge)
    progress = keeping_figures(vault, run, progress_to(listener))
    runner = Runner(vault, run.id, running, models, progress, stats)
    runner.neighbours = neighbour_shift_of(run.spec.model)
    if source:
        runner.failed, runner.stored_only = vault.exchanges.failures(source), True
    else:
        runner.watch = CutOffWatch(setup, note)
    for warning in thresholds.warnings(planned_points(setup)):
        note(warning)
    try:
        runner.drive()
        _record_curves(runner, setup, run)
        picked = replace(setup, picked=usable(stats.thresholds))
        runner.probes = [(probe, probe.narrowed(picked)) for probe in later]
        runner.drive()
    finally:
        release(candidate)
    vault.runs.finish(run.id, figures_of_run(vault, run))
    return results_of(vault, vault.runs.get(run.id))


def _record_curves(runner: Runner, setup: Setup, run: Run) -> None:
    """Store the ROC curves and the thresholds. No later grade or erasure moves them."""
    rows = list(runner.vault.runs.observation_rows(run.id, ROC))
    runner.stats.curves = tuple(curves_of(rows))
    runner.stats.thresholds = tuple(operating_points(setup, rows, run.spec.not_assessed.get(ROC)))
    runner.save()


def _halved_before(vault: Vault, run: Run) -> int | None:
    """Return the batches that were halved before now, in this run or in the one it continues."""
    if run.spec.rescores:
        return vault.runs.get(run.spec.rescores).stats.halved_batches
    if not isinstance(run.spec.model, LocalModelInfo):
        return None
    before = vault.runs.get(run.spec.resumes).stats.halved_batches if run.spec.resumes else 0
    return run.stats.halved_batches or before or 0
