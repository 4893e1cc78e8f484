"""A run as it enters a comparison or a ranking."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from overread.analysis.results import Results
from overread.core.cohort import Cohort
from overread.core.observation import Observation
from overread.core.run import Run


@dataclass(frozen=True, slots=True)
class ComparedRun:
    """One side of a comparison.

    Attributes:
        cohort: The run's own cases.
        first_attempt: The run whose plan was fixed before this model's answers were known.
        observations: Returns a probe's observations, with each graded reply read as its grade says,
            or None if the grades can no longer be matched to the cases.
    """

    results: Results
    cohort: Cohort
    first_attempt: Run
    observations: Callable[[str], Sequence[Observation] | None]


def shared_names(cohort: Cohort) -> dict[str, Hashable]:
    """Return a key for each case and item that is the same in both runs.

    An id changes with a case's groups or a question's wording, but these keys only with a label.
    """
    return {
        **{case.id: case.image for case in cohort.cases},
        **{i.id: (i.image, i.finding or i.question, i.texts, i.gold) for i in cohort.items},
    }
