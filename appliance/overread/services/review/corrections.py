"""Loads a run's review from the vault, and caches its corrected figures until a grade changes."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Literal

from overread.analysis.label_sources import summarise_labels
from overread.analysis.review.agreement import TaskAgreement, agreement_of
from overread.analysis.review.correction import ProbeCorrection
from overread.analysis.review.replay import Replay, has_current_method
from overread.analysis.review.review_state import ReviewState, apply_grades, basis_of
from overread.analysis.review.strata import ReviewRecords, Strata, base_of, divide_rulings
from overread.battery.probe import Setup
from overread.core.cohort import Item
from overread.core.hashing import canonical
from overread.core.observation import Observation
from overread.core.records import Record
from overread.core.review import LABEL
from overread.core.run import Run
from overread.services.audit.listed_cases import standing_for_many
from overread.services.audit.run_setup import setup_of_run
from overread.vault.corrections import CachedCorrection
from overread.vault.keys import made_by_newer
from overread.vault.store import Vault

FORMAT = 1


class _Stored(Record):
    format: Literal[1]
    standing: ReviewState


def review_state_of(vault: Vault, run: Run) -> ReviewState:
    """Return a run's review state. A run that cannot be replayed keeps its last cached state."""
    cached = vault.corrections.get(run.id) if run.finished else None
    known = _parse(cached.document) if cached else ReviewState()
    if not can_be_replayed(vault, run):
        return replace(known, grades_needed=())
    state = vault.corrections.state()
    if cached and cached.state == state:
        return known
    strata = strata_of(vault, run)
    if known.basis != basis_of(strata):
        setup = cache(partial(setup_of_run, vault, run))
        known = apply_grades(run, strata, lambda probe: _replay(vault, run, probe, setup()))
    document = canonical({"format": FORMAT, "standing": known})
    vault.corrections.keep(run.id, CachedCorrection(state, document))
    return known


def can_be_replayed(vault: Vault, run: Run) -> bool:
    return bool(run.finished) and has_current_method(run) and not vault.erasures.time_of(run.id)


def strata_of(vault: Vault, run: Run) -> Strata:
    reviews, applied = vault.reviews, run.spec.judge.overrides
    overrides = [
        (reviews.judged(each.exchange).key, each)
        for each in (reviews.overrides(base_of(run)[0]) if applied else ())
        if applied and each.id <= applied.through
    ]
    trials = partial(vault.runs.trials, run.id)
    cohort = run.spec.cohort
    items: Sequence[Item] = ()
    if cohort.machine_read:
        items = vault.cohorts.load_part(cohort.name, vault.runs.subjects(run.id)).items
    rulings, grades = reviews.in_run(run.id), list(reviews.grades())
    frames = reviews.frames() if items else {}
    records = ReviewRecords(rulings, trials, grades, reviews.samples(), overrides, items, frames)
    return replace(divide_rulings(run, records), weights=standing_for_many(vault, run))


def settled_observations(vault: Vault, run: Run, probe: str) -> list[Observation] | None:
    """Return a probe's observations, with each graded reply read as its grade says.

    Return None if it has grades and cannot be replayed.
    """
    if probe in review_state_of(vault, run).figures:
        if not can_be_replayed(vault, run):
            return None
        replay = _replay(vault, run, probe, setup_of_run(vault, run))
        return ProbeCorrection(replay, strata_of(vault, run)).settled
    return [seen for trial in vault.runs.trials(run.id, probe) for seen in trial.observations]


def load_agreement(vault: Vault, run: Run, state: ReviewState) -> Mapping[str, TaskAgreement]:
    """Return how far the site's reviewers agree with the run's judge, in this run or any other."""
    judge, reviewed = base_of(run)
    grades = list(vault.reviews.grades(judge))
    uses = vault.reviews.uses(reviewed) if grades else {}
    if run.spec.cohort.machine_read:
        uses[LABEL] = vault.reviews.labels_in(run.id)
        grades += (each for each in vault.reviews.grades() if each.judged.id in uses[LABEL])
    found = dict(agreement_of(grades, uses, state))
    if LABEL in found:  # only the labels that were drawn are in `uses`
        read = summarise_labels(run.spec, (), 0, 0).report
        found[LABEL] = found[LABEL].replace(whole_run=state.labels_checked == read)
    return found


def _replay(vault: Vault, run: Run, probe: str, setup: Setup) -> Replay:
    trials = list(vault.runs.trials(run.id, probe))
    replies = vault.evidence.replies(number for each in trials for number in each.exchanges)
    return Replay(run, probe, setup, trials, replies)


def _parse(document: str) -> ReviewState:
    stored = json.loads(document)
    if stored["format"] != FORMAT:
        raise made_by_newer()
    return _Stored.model_validate(stored).standing
