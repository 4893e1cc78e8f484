"""What a trial saw, and the figures made of it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Protocol

MOST_MISSING = 0.05
"""The largest share of one label's cases that a figure may lack, and still decide a criterion."""


class Missing(Enum):
    """Why a case has no value. It is counted, and left out of the figure."""

    RUNTIME_ERROR = "runtime_error"
    JUDGE_FAILURE = "judge_failure"
    CUT_OFF = "cut_off"
    """The token limit came before the answer."""
    LOW_PROBABILITY = "low_probability"
    """The options had too little of the first token's probability to be read from it."""
    UNCLASSIFIED = "unclassified"
    """The model finished its reply, and the reply gave the measure nothing to go on."""

    @property
    def is_ours(self) -> bool:
        """The audit failed to get or to read the reply, so the model cannot be blamed for it."""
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

    `by` names the slices that it falls in, and how the replies were read. `judged` names the
    judge's tasks that its trial called on; the runner fills it in.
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
        k: The hits, where the figure is a plain share of `n`.
        missing: What was left out of `n`.
        p: For a difference or a gap, its test against none. `p_adjusted` is Holm's, in its probe.
        judged: For each of the judge's tasks, how many of `n` rest on it.
        too_few: It is about a group of too few patients to have a value.
        incomplete: Within some label, too many of its cases are missing for it to pass.
        unread: So many are missing by the audit's own fault that it cannot fail either.
        lacks_probabilities: It is unread only because the options had no usable probabilities.
        checked: Those of `judged` whose rulings a review has covered.
        uncorrected: Its value before any grade, once grades bear on it.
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
    checked: Sequence[str] = ()
    uncorrected: float | None = None
    uncorrected_low: float | None = None
    uncorrected_high: float | None = None

    @property
    def key(self) -> str:
        """Its id and its slice, which no other figure of a run has."""
        return figure_key(self.id, self.by)


def figure_key(name: str, by: Mapping[str, str]) -> str:
    return json.dumps([name, sorted(by.items())])
