"""The record of one audit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from overread.core.observation import Figure
from overread.core.plan import Plan


@dataclass(frozen=True, slots=True)
class Terms:
    """All that was fixed before the first request.

    Attributes:
        cohort: A summary of the cases that were selected.
        probes: The version of each probe that runs.
        not_assessed: The reason for each that was asked for and cannot.
    """

    plan: Plan
    cohort: Mapping[str, Any]
    model: Mapping[str, Any]
    judge: Mapping[str, Any]
    probes: Mapping[str, int]
    not_assessed: Mapping[str, str]
    environment: Mapping[str, str]


@dataclass(slots=True)
class Tally:
    """The audited model's requests, in the run's latest sitting. `causes` counts the errors."""

    total: int = 0
    computed: int = 0
    causes: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Run:
    """`figures` are stored when the run finishes, so that what was signed never moves."""

    id: str
    started: str
    finished: str | None
    terms: Terms
    tally: Tally
    figures: Sequence[Figure] | None
