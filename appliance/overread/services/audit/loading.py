"""Loads a run's results from the vault."""

from overread.analysis.attempts import changes_between, known_before_the_limits
from overread.analysis.metric_values import figures_of_rows
from overread.analysis.results import Results
from overread.analysis.results_record import Attempt
from overread.battery.registry import probes
from overread.core.observation import MetricValue
from overread.core.plan import Result
from overread.core.run import Run
from overread.services.audit.attempts import earlier_attempts
from overread.services.audit.interim import figures_so_far
from overread.services.review.corrections import load_agreement, review_state_of
from overread.vault.store import Vault


def figures_of_run(vault: Vault, run: Run) -> list[MetricValue]:
    """Compute a run's figures afresh from all of its trials, for the probes that still exist."""
    seed = run.spec.plan.seed
    running = (probes()[name] for name in run.spec.probes if name in probes())
    return [
        figure
        for probe in running
        for figure in figures_of_rows(probe, vault.runs.observation_rows(run.id, probe.id), seed)
    ]


def verdict_of(vault: Vault, run: Run) -> Result:
    """Return a run's verdict with the grades so far. An unfinished run's figures are not made."""
    return Results(run, review_state_of(vault, run).over(run)).verdict


def results_of(vault: Vault, run: Run, *, quick: bool = False) -> Results:
    """Return a finished run's results as corrected by grades, or an unfinished run's so far.

    With `quick`, a large unfinished run's figures may cover fewer trials, and then say so.
    """
    attempts: list[Attempt] = []
    last, earlier = None, earlier_attempts(vault, run)
    for other in earlier:
        now, outcome = other.spec.plan, verdict_of(vault, other)
        changes = changes_between(last or other.spec, other.spec)
        attempts.append(
            Attempt(other.id, other.started, bool(other.finished), outcome, changes, now.amendment)
        )
        last = other.spec
    review_state = review_state_of(vault, run)
    figures, coverage = review_state.over(run), None
    if not run.finished:
        figures, coverage = figures_so_far(vault, run, quick=quick)
    changes = changes_between(last or run.spec, run.spec)
    erased = vault.erasures.time_of(run.id) is not None
    agreement = load_agreement(vault, run, review_state)
    source = run.spec.resumes or run.spec.rescores
    was_overridden = bool(source and vault.runs.get(source).spec.judge.overrides)
    return Results(
        *(run, figures, agreement, attempts, changes, erased, review_state),
        amended_after=known_before_the_limits(run, earlier),
        lost_overrides=was_overridden and not run.spec.judge.overrides,
        outdated_labels=len(vault.label_corrections.since(run.id)),
        coverage=coverage,
    )
