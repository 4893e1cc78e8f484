"""Rebuilds what a stored run's trials were made from."""

from dataclasses import replace

from overread.battery.probe import Setup
from overread.core.run import Run
from overread.core.threshold import usable
from overread.judge.errors.weights import weights_of
from overread.stats.confounding import with_recorded_confounders
from overread.vault.store import Vault


def setup_of_run(vault: Vault, run: Run) -> Setup:
    """Return what the run was locked with, whatever has been ingested since."""
    own, first = _locked_setup(vault, run), run
    while source := first.spec.rescores or first.spec.resumes:
        first = vault.runs.get(source)
    return replace(own, first=own if first is run else _locked_setup(vault, first))


def _locked_setup(vault: Vault, run: Run) -> Setup:
    run_spec, subjects = run.spec, vault.runs.subjects(run.id)
    cohort = vault.cohorts.load_part(run_spec.cohort.name, subjects)
    outside = run_spec.plan.out_of_scope
    return Setup(
        with_recorded_confounders(cohort, run_spec.cohort),
        run_spec.plan,
        frozenset(run_spec.abilities),
        vault.pairs.of_run(run.id, cohort),
        vault.cohorts.load_part(outside, subjects) if outside else None,
        run_spec.cohort.enrichment,
        weights=weights_of(run_spec),
        has_site_words=run_spec.judge.vocabulary is not None,
        picked=usable(run.stats.thresholds),
        edition=run_spec.edition,
    )
