"""Loads two runs and compares them."""

from dataclasses import replace
from functools import partial

from overread.analysis.attempts import first_attempt
from overread.analysis.comparison import paired
from overread.analysis.comparison.paired import ComparedRun, Comparison
from overread.core.cohort import Cohort
from overread.core.errors import OverreadError
from overread.core.run import Run
from overread.services.audit.attempts import earlier_attempts
from overread.services.audit.loading import results_of
from overread.services.review.corrections import settled_observations
from overread.vault.store import Vault


def compare(vault: Vault, first: str, second: str, margin: float | None = None) -> Comparison:
    """Compare the second run with the first. The view is logged, as is any list of cases."""
    vault.require("compare.view")
    found = compare_runs(vault, vault.runs.get(first), vault.runs.get(second), margin)
    runs = [found.first.run.id, found.second.run.id]
    vault.log.record("compare.view", runs=runs, margin=found.margin and found.margin.value)
    if not vault.may("case.view"):
        return replace(found, cases=None)
    if found.cases:
        vault.log.record("case.view", runs=runs, listed=True)
    return found


def compare_runs(vault: Vault, first: Run, second: Run, margin: float | None = None) -> Comparison:
    """Load two runs on one cohort, and compare them. Nothing is logged."""
    ours, theirs = (
        ComparedRun(
            results_of(vault, run),
            cohort,
            first_attempt(run, earlier_attempts(vault, run)),
            partial(settled_observations, vault, run),
        )
        for run, cohort in zip((first, second), _cohorts(vault, first, second), strict=True)
    )
    return paired.compare(ours, theirs, margin)


def _cohorts(vault: Vault, first: Run, second: Run) -> list[Cohort]:
    if first.id == second.id:
        raise OverreadError(
            f"That is run {first.id} twice.", remedy="Give two runs. `overread runs` lists them."
        )
    ours, theirs = first.spec.cohort.name, second.spec.cohort.name
    if ours != theirs:
        raise OverreadError(
            f"Run {first.id} is on cohort {ours} and {second.id} on {theirs}, so their cases "
            "cannot be paired.",
            remedy="Audit both models on one cohort. To see drift between cohorts, read each "
            "run's results.",
        )
    return [vault.cohorts.load_part(ours, vault.runs.subjects(run.id)) for run in (first, second)]
