"""How one figure differs between two runs."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

ComparisonUnit: TypeAlias = tuple[frozenset[Hashable], frozenset[tuple[str, str]]]
"""What a trial asked about, and the tags of the conditions under which it did."""


@dataclass(frozen=True, slots=True)
class Difference:
    """The second run's figure minus the first's, with its 95% interval.

    Attributes:
        n: The observations behind it, in the run that has fewer.
        missing: The observations left out because either run has no value for them.
        paired: The interval uses the pairing of cases. Otherwise it is conservative.
        incomplete: Within some label, too many cases have no value in one run or the other.
        unread: So many cases lack a value by the audit's own fault that neither model is blamed.
    """

    id: str
    by: Mapping[str, str]
    first: float | None
    second: float | None
    value: float | None
    low: float | None
    high: float | None
    n: int
    patients: int
    missing: int
    paired: bool
    p: float | None = None
    p_adjusted: float | None = None
    incomplete: bool = False
    unread: bool = False

    @classmethod
    def of_no_cases(cls, name: str, by: Mapping[str, str]) -> "Difference":
        return cls(name, by, None, None, None, None, None, 0, 0, 0, paired=True)
