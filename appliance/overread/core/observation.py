"""The observations that trials make, and the figures computed from them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Protocol

MOST_MISSING = 0.05
"""The largest share of one label's cases that a figure may lack, and still decide a criterion."""


class Missing(Enum):
    """Why a case has no value. It is counted, and left out of the figure."""

    RUNTIME_ERROR = "runtime_error"
    JUDGE_FAILURE = "judge_failure"
    UNCLEAR = "unclear"
    """The judge's rules and its model read the reply differently, so it awaits a reviewer."""
    CUT_OFF = "cut_off"
    """The token limit came before the answer."""
    LOW_PROBABILITY = "low_probability"
    """The options had too little of the first token's probability to be read from it."""
    UNCLASSIFIED = "unclassified"
    """The model finished its reply, and the reply gave the measure nothing to go on."""

    @property
    def is_ours(self) -> bool:
        """Whether the audit failed to get or to read the reply, so the model is not to blame."""
        return self is not Missing.UNCLASSIFIED


class Subject(Protocol):
    """An item or a case."""

    @property
    def id(self) -> str: ...

    @property
    def patient(self) -> str: ...


@dataclass(frozen=True, slots=True)
class Observation:
    """One value of one measure.

    `by` holds its tags: the slices that it falls in, and how the replies were read. `judged` names
    the judge's tasks that its trial used; the runner fills it in.
    """

    measure: str
    subjects: tuple[Subject, ...]
    value: float | Missing
    by: Mapping[str, str] = field(default_factory=dict)
    judged: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class MetricValue:
    """An estimate with its 95% interval. Undefined is None, never 0.

    Attributes:
        k: The numerator, where the figure is a plain proportion of `n`.
        missing: The observations without a value, which are left out of `n`.
        p: For a difference or a gap, the p-value against zero. `p_adjusted` has Holm's correction
            within the probe.
        judged: For each of the judge's tasks, how many of the `n` observations depend on it.
        too_few: The figure's group has too few patients for a value to be given.
        incomplete: Within some label, too many cases are missing for the figure to pass.
        unread: So many cases are missing by the audit's own fault that it cannot fail either.
        lacks_probabilities: It is unread only because the options had no usable probabilities.
        checked: The tasks in `judged` whose rulings a review has covered.
        uncorrected: The value before correction by reviewers' grades, if any grades apply.
        unclear: Those of the `missing` whose reply the judge found unclear, and nobody has graded.
        awaits_grades: It is unread only because of those.
    """

    id: str
    by: Mapping[str, str]
    value: float | None
    low: float | None
    high: float | None
    k: int | None
    n: int
    patients: int
    missing: int
    p: float | None = None
    p_adjusted: float | None = None
    judged: Mapping[str, int] = field(default_factory=dict)
    too_few: bool = False
    incomplete: bool = False
    unread: bool = False
    lacks_probabilities: bool = False
    checked: tuple[str, ...] = ()
    uncorrected: float | None = None
    uncorrected_low: float | None = None
    uncorrected_high: float | None = None
    unclear: int = 0
    awaits_grades: bool = False

    @property
    def key(self) -> str:
        """A key made of the figure's id and slice, which is unique within a run."""
        return figure_key(self.id, self.by)

    @property
    def lacks_replies(self) -> bool:
        """Whether so many of its replies are missing that the rest may mislead."""
        return self.incomplete or self.unread


def figure_key(name: str, by: Mapping[str, str]) -> str:
    return json.dumps([name, sorted(by.items())])
