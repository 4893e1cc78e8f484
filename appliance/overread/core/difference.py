"""How one figure differs between two runs."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

ComparisonUnit: TypeAlias = tuple[frozenset[Hashable], frozenset[tuple[str, str]]]
"""What a trial asked about, and the tags of the conditions under which it did."""


@dataclass(frozen=True, slots=True)
class Difference:
    """The second run's figure less the first's, with its 95% interval.

    Attributes:
        n: The observations behind it, in the run that has fewer.
        missing: Those left out because either run has no value.
        paired: The interval uses the pairing. Otherwise it errs wide.
        incomplete: Within some label, too many cases have no value in one run or the other.
        unread: So many lack one by the audit's own fault that no model can be blamed.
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
