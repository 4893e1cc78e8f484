"""Keeps the same evidence from counting twice among a baseline and its periods."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

from overread.analysis.overview.words import listed
from overread.core.errors import PlanError
from overread.core.run import Run
from overread.services.monitoring.periods import origin
from overread.services.monitoring.summaries import RunSummary
from overread.vault.store import Vault

MOST_SHARED = 0.05
"""The largest share of a period's studies that other runs may have too, as when exports overlap."""


def require_separate_runs(vault: Vault, baseline: Run, periods: Sequence[Run]) -> None:
    """Refuse a run that is named twice, or beside its own retry, rescore or replacement."""
    runs = {run.id: run for run in vault.runs.all()}
    for first, second in combinations([baseline, *periods], 2):
        if second.id == baseline.id:
            raise PlanError(
                f"Run {second.id} is the baseline, so it cannot be a later period too.",
                remedy="After the baseline, name only runs on new studies.",
            )
        if first.id == second.id:
            raise PlanError(f"Run {first.id} is named twice.", remedy="Name each run once.")
        if origin(first, runs) == origin(second, runs):
            later = max(first, second, key=lambda run: run.number)
            raise PlanError(
                f"Runs {first.id} and {second.id} are of the same studies: one retries, rescores "
                "or replaces the other, or both come from one run.",
                remedy=f"Leave out {second.id}."
                if first is baseline
                else f"Name only the later one, {later.id}.",
            )


def small_overlaps(runs: Sequence[Run], summaries: Mapping[str, RunSummary]) -> list[str]:
    """Return a caution for each small overlap, and refuse any larger. The baseline comes first."""
    cautions, repeated = [], Counter[str]()
    for first, second in combinations(runs, 2):
        if not (count := _shared(first, second, summaries)):
            continue
        periods = [second] if first is runs[0] else [first, second]
        smaller = min(reversed(periods), key=lambda run: summaries[run.id].studies)
        repeated[smaller.id] += count
        if repeated[smaller.id] > MOST_SHARED * summaries[smaller.id].studies:
            raise PlanError(
                f"Runs {first.id} and {second.id} share {count:,} of their studies, going by their "
                "pixels or UIDs, and the same evidence must not count twice.",
                remedy=f"Leave out {second.id}, or audit its cohort with `--monitors "
                f"{runs[0].id}`, which takes only the studies that are new.",
            )
        cautions.append(
            f"Runs {first.id} and {second.id} share a few studies, at most {MOST_SHARED:.0%} of a "
            "period's. They count as returning patients, and not as new evidence."
        )
    return [*cautions, *_cut_by_labels(runs)]


def _cut_by_labels(runs: Sequence[Run]) -> Iterator[str]:
    """Yield the caution for runs that took every image of one export, each with its own labels."""
    whole = [run for run in runs if not run.spec.cohort.left_out]
    contents = Counter(run.spec.cohort.content for run in whole)
    if names := listed(run.id for run in whole if contents[run.spec.cohort.content] > 1):
        yield (
            f"The cohorts of {names} hold the same images, with labels for different ones. Their "
            "dates, their counts of cases and their drift, but for the answers, are those of all "
            "the images. Ingest each period's own images to tell them apart."
        )


def _shared(first: Run, second: Run, summaries: Mapping[str, RunSummary]) -> int:
    """Return how many studies two runs share. The summary that was made later has counted them."""
    ours, theirs = summaries[first.id], summaries[second.id]
    return max(ours.shared.get(second.id, 0), theirs.shared.get(first.id, 0))
