"""Two runs' drafts of the same studies, in pairs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from overread.analysis.comparison.differences import Arm, matched
from overread.analysis.metric_values import counts_in
from overread.battery.registry import metrics
from overread.core.observation import Missing, Observation
from overread.core.run import Run
from overread.judge.errors.weights import weights_of

DRAFTING = "drafting"
COUNTED, GAIN = f"{DRAFTING}.errors", f"{DRAFTING}.gain"
WORSE, BETTER, SAME, UNKNOWN = _CHANGES = "worse", "better", "as many", "not counted"
_BY_SILENCE: dict[tuple[float | Missing, ...], str] = {(0, 1): WORSE, (1, 0): BETTER}


@dataclass(frozen=True, slots=True)
class DraftCount:
    """One run's draft of a study. `case` is the study's id in that run."""

    case: str
    errors: int | None
    significant: bool | None


@dataclass(frozen=True, slots=True)
class DraftPair:
    """`change` goes by whether a draft has a significant error, and then by how many it has."""

    patient: str
    first: DraftCount
    second: DraftCount
    change: str


def weighed_differently(first: Run, second: Run) -> bool:
    """Say whether both runs counted errors in drafts, and gave some of them different weights."""
    ours, theirs = (weights_of(run.spec).model_dump(exclude={"site"}) for run in (first, second))
    return all(DRAFTING in run.spec.probes for run in (first, second)) and ours != theirs


def paired_drafts(first: Arm, second: Arm) -> list[DraftPair]:
    """Return every study that has a report and is in both runs, the worsened ones first.

    A draft that says nothing is worse than any that says something, however few its errors.
    """
    grave, silent = (
        {
            (side, seen.subjects[0].id): seen.value
            for both in _whole(first, second, f"{DRAFTING}.{name}")
            for side, seen in enumerate(both)
        }
        for name in ("significant_error", "silent")
    )
    pairs = []
    for both in _whole(first, second, COUNTED):
        keys = [(side, seen.subjects[0].id) for side, seen in enumerate(both)]
        was, now = (_count(seen, grave[key]) for key, seen in zip(keys, both, strict=True))
        change = _BY_SILENCE.get((silent[keys[0]], silent[keys[1]])) or _change(was, now)
        pairs.append(DraftPair(both[1].subjects[0].patient, was, now, change))
    return sorted(
        pairs, key=lambda pair: (_CHANGES.index(pair.change), not pair.second.significant)
    )


def _whole(first: Arm, second: Arm, name: str) -> Iterator[Sequence[Observation]]:
    """Yield both runs' observations of each whole draft."""
    metric = metrics()[name]
    for unit in matched(first, second, metric.measure):
        sides = ([seen for seen in side if counts_in(seen, metric, {})] for side in unit)
        yield from zip(*sides, strict=False)


def _count(errors: Observation, grave: float | Missing) -> DraftCount:
    return DraftCount(
        errors.subjects[0].id,
        None if isinstance(errors.value, Missing) else int(errors.value),
        None if isinstance(grave, Missing) else bool(grave),
    )


def _change(was: DraftCount, now: DraftCount) -> str:
    if was.errors is None or now.errors is None or None in (was.significant, now.significant):
        return UNKNOWN
    before, after = (bool(was.significant), was.errors), (bool(now.significant), now.errors)
    return SAME if before == after else WORSE if after > before else BETTER
