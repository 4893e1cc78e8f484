"""Two runs' drafts of the same studies, in pairs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from overread.analysis.comparison.differences import Arm, matched
from overread.analysis.metric_values import counts_in
from overread.battery.registry import metrics
from overread.core.observation import Missing, Observation

DRAFTING = "drafting"
COUNTED = f"{DRAFTING}.errors"
WORSE, BETTER, SAME, UNKNOWN = _CHANGES = "worse", "better", "as many", "not counted"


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


def paired_drafts(first: Arm, second: Arm) -> list[DraftPair]:
    """Return every study that has a report and is in both runs, the worsened ones first."""
    grave = {
        (side, seen.subjects[0].id): seen.value
        for both in _whole(first, second, f"{DRAFTING}.significant_error")
        for side, seen in enumerate(both)
    }
    pairs = []
    for both in _whole(first, second, COUNTED):
        was, now = (
            _count(seen, grave[side, seen.subjects[0].id]) for side, seen in enumerate(both)
        )
        pairs.append(DraftPair(both[1].subjects[0].patient, was, now, _change(was, now)))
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
