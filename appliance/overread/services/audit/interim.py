"""The figures of a run that has not finished.

Those of a large run take long to compute, so the run stores them now and then as it goes.
"""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from overread.analysis.metric_values import figures_of_rows
from overread.analysis.results_record import Coverage
from overread.battery.registry import probes
from overread.core.clock import now
from overread.core.observation import MetricValue
from overread.core.progress import Progress
from overread.core.records import Record
from overread.core.run import Run
from overread.vault.runs import StoredTrials
from overread.vault.store import Vault

SMALL_RUN = 2000
"""A run of up to this many questions has its figures computed at every look."""

QUICK_TRIALS = 300
"""In a larger one, a look computes the figures of at most this many trials."""

_REST = 20
"""A run goes on for this many times as long as its figures took, before it stores newer ones."""
_LEAST_SECONDS, _COUNTED_EVERY = 10, 256


class _ProbeFigures(Record):
    trials: StoredTrials
    figures: list[MetricValue]


class _Interim(Record):
    format: Literal[1] = 1
    time: str
    probes: Mapping[str, _ProbeFigures]

    @property
    def trials(self) -> int:
        return sum(each.trials.number for each in self.probes.values())


def figures_so_far(vault: Vault, run: Run, *, quick: bool) -> tuple[list[MetricValue], Coverage]:
    """Return the figures, and what they cover. Unless `quick`, that is every stored trial."""
    stored, kept = _stored(vault, run), _kept(vault, run)
    if not (quick and _is_large(run)):
        found = _brought_up_to_date(vault, run, stored, kept)
    elif kept and (not vault.erasures.time_of(run.id) or _is_current(kept, stored)):
        found = kept  # figures from before an erasure are never shown
    else:
        found = _computed(vault, run, _first_trials(vault, run, stored), None)
    coverage = Coverage(
        current=_is_current(found, stored),
        trials=found.trials,
        stored_trials=sum(each.number for each in stored.values()),
        computed=found.time,
    )
    return [figure for each in found.probes.values() for figure in each.figures], coverage


def keeping_figures(vault: Vault, run: Run, progress: Progress) -> Progress:
    """Return a progress callback that also stores a large run's figures when they are due."""
    return _Keeper(vault, run, progress) if _is_large(run) else progress


@dataclass
class _Keeper:
    """Figures are due once the trials have doubled, or after a rest. So they cost linear time."""

    vault: Vault
    run: Run
    progress: Progress
    _kept: _Interim | None = None
    _counted_at: int = 0
    _due: float = 0

    def __call__(self, stage: str, done: int, total: int) -> None:
        self.progress(stage, done, total)
        began = time.monotonic()
        is_rested = began >= self._due
        if not is_rested and 0 <= done - self._counted_at < max(_COUNTED_EVERY, done // 16):
            return
        self._counted_at, stored = done, _stored(self.vault, self.run)
        kept = self._kept = self._kept or _kept(self.vault, self.run)
        has_doubled = not kept or sum(each.number for each in stored.values()) >= 2 * kept.trials
        if (is_rested or has_doubled) and _is_slow(stored):
            self._kept = _brought_up_to_date(self.vault, self.run, stored, kept)
            ended = time.monotonic()
            self._due = ended + max(_REST * (ended - began), _LEAST_SECONDS)


def _is_large(run: Run) -> bool:
    cohort, own = run.spec.cohort, run.spec.cohort.questions
    asked = cohort.images * len(cohort.findings) + own.yes_no + own.multiple_choice + own.open
    return max(asked, cohort.images) > SMALL_RUN


def _is_slow(stored: Mapping[str, StoredTrials]) -> bool:
    return sum(each.number for each in stored.values()) > QUICK_TRIALS


def _is_current(found: _Interim, stored: Mapping[str, StoredTrials]) -> bool:
    return {name: each.trials for name, each in found.probes.items()} == stored


def _stored(vault: Vault, run: Run) -> dict[str, StoredTrials]:
    """Return the state of the trials of each of the run's probes that still exists."""
    names = (name for name in run.spec.probes if name in probes())
    return {name: vault.runs.stored_trials(run.id, name) for name in names}


def _first_trials(vault: Vault, run: Run, names: Iterable[str]) -> dict[str, StoredTrials]:
    """Return as many trials as are quick to compute, probe by probe."""
    first, left = {}, QUICK_TRIALS
    for name in names:
        first[name] = vault.runs.stored_trials(run.id, name, left)
        left -= first[name].number
    return first


def _kept(vault: Vault, run: Run) -> _Interim | None:
    document = vault.runs.interim(run.id)
    return _Interim.model_validate_json(document) if document else None


def _brought_up_to_date(
    vault: Vault, run: Run, stored: Mapping[str, StoredTrials], kept: _Interim | None
) -> _Interim:
    if kept and _is_current(kept, stored):
        return kept
    found = _computed(vault, run, stored, kept)
    if _is_large(run) and _is_slow(stored):
        vault.runs.keep_interim(run.id, found.model_dump_json())
    return found


def _computed(
    vault: Vault, run: Run, wanted: Mapping[str, StoredTrials], kept: _Interim | None
) -> _Interim:
    """Compute the figures of these trials. A probe whose trials have not changed keeps its own."""
    began, found = now(), dict(kept.probes) if kept else {}
    for name, trials in wanted.items():
        if name not in found or found[name].trials != trials:
            rows = vault.runs.observation_rows(run.id, name, trials)
            figures = figures_of_rows(probes()[name], rows, run.spec.plan.seed)
            found[name] = _ProbeFigures(trials=trials, figures=figures)
    return _Interim(time=began, probes={name: found[name] for name in wanted})
