"""A run's figures as its review stands, kept in the vault until a grade or a draw changes them."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from overread.analysis.decisions import Rules
from overread.analysis.review.correction import Adjustment, ProbeCorrection
from overread.analysis.review.grade_forecast import grades_needed, strata_behind
from overread.analysis.review.replay import Replay, can_be_replayed
from overread.analysis.review.strata import Strata, strata_of
from overread.analysis.run_setup import setup_of_run
from overread.core.hashing import canonical, digest
from overread.core.observation import MetricValue, Observation
from overread.core.run import Run
from overread.stats.two_phase import Spread
from overread.vault.corrections import CachedCorrection
from overread.vault.keys import made_by_newer
from overread.vault.store import Vault

FORMAT = 1


@dataclass(frozen=True, slots=True)
class ReviewState:
    """What the grades so far do to a run.

    Attributes:
        basis: Stands for the run's own samples and grades.
        figures: For each probe that has a graded reply, all its figures.
        adjustments: By the key of each figure that has imputed replies.
        grades_needed: For each of the plan's criteria, in order.
        unreviewed: For each task, the strata that the verdict needs and that lack grades.
    """

    basis: str = ""
    figures: Mapping[str, Sequence[MetricValue]] = field(default_factory=dict)
    adjustments: Mapping[str, Adjustment] = field(default_factory=dict)
    grades_needed: Sequence[int | None] = ()
    unreviewed: Mapping[str, int] = field(default_factory=dict)

    def over(self, run: Run) -> Sequence[MetricValue]:
        """Return a finished run's figures, with the corrected in place of those that it stored."""
        if not self.figures:
            return run.figures or ()
        stored = _by_probe(run.figures or ())
        return [f for name in run.spec.probes for f in self.figures.get(name, stored[name])]


def review_state_of(vault: Vault, run: Run) -> ReviewState:
    """A run that can no longer be replayed, as after an erasure, stays as it last stood."""
    kept = vault.corrections.get(run.id)
    known = _parsed(kept.document) if kept else ReviewState()
    if not can_be_replayed(vault, run):
        return replace(known, grades_needed=())
    state = vault.corrections.state()
    if kept and kept.state == state:
        return known
    strata = strata_of(vault, run)
    basis = digest([(each.id, each.units.drawn, each.units.grades) for each in strata.all])
    found = known if known.basis == basis else _computed(vault, run, strata, basis)
    vault.corrections.keep(
        run.id, CachedCorrection(state, canonical({"format": FORMAT, "standing": found}))
    )
    return found


def settled_observations(vault: Vault, run: Run, probe: str) -> list[Observation]:
    """Return a probe's observations, with each graded reply read as its grade says."""
    if probe in review_state_of(vault, run).figures and can_be_replayed(vault, run):
        replay = Replay(vault, run, probe, setup_of_run(vault, run))
        return ProbeCorrection(replay, strata_of(vault, run)).settled
    return [seen for trial in vault.runs.trials(run.id, probe) for seen in trial.observations]


def _computed(vault: Vault, run: Run, strata: Strata, basis: str) -> ReviewState:
    if not strata.all:
        return ReviewState(basis)
    figures: dict[str, list[MetricValue]] = defaultdict(list)
    adjustments = {}
    if graded := {each.probe for each in strata.all if each.units.grades}:
        setup, stored = setup_of_run(vault, run), _by_probe(run.figures or ())
        for probe in graded:
            correction = ProbeCorrection(Replay(vault, run, probe, setup), strata)
            for figure, adjustment in correction.figures(stored[probe]):
                figures[probe].append(figure)
                if adjustment:
                    adjustments[figure.key] = adjustment
    found = ReviewState(basis, figures, adjustments)

    rules, criteria = Rules(run, found.over(run)), run.spec.plan.criteria
    spreads = {key: each.spread for key, each in adjustments.items()}
    deciding = {each for c in criteria for each in strata_behind(rules, strata, c)}
    unreviewed = {}
    for task in {each.task for each in strata.all}:
        own = [each for each in strata.all if each.task == task]
        needed = deciding.intersection(own) or own
        unreviewed[task] = sum(not each.units.is_reviewed for each in needed)
    needed_grades = [grades_needed(rules, strata, spreads, each) for each in criteria]
    return replace(found, grades_needed=needed_grades, unreviewed=unreviewed)


def _by_probe(figures: Sequence[MetricValue]) -> Mapping[str, list[MetricValue]]:
    found = defaultdict(list)
    for figure in figures:
        found[figure.id.partition(".")[0]].append(figure)
    return found


def _parsed(document: str) -> ReviewState:
    stored = json.loads(document)
    if stored["format"] != FORMAT:
        raise made_by_newer()
    found = ReviewState(**stored["standing"])
    figures, adjustments = stored["standing"]["figures"], stored["standing"]["adjustments"]
    return replace(
        found,
        figures={probe: [MetricValue(**each) for each in own] for probe, own in figures.items()},
        adjustments={k: Adjustment(shift, Spread(*by)) for k, (shift, by) in adjustments.items()},
    )
