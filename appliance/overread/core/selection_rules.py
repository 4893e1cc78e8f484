"""A plan's `[select]` table: the ages, dates and groups of the cases that a run is about."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import field
from typing import Annotated, NamedTuple, TypeAlias

import pydantic.dataclasses
from pydantic import AfterValidator, BeforeValidator, Field, StrictInt, StrictStr

from overread.core.cohort import UNKNOWN, Case
from overread.core.records import SETTINGS

OLDEST = 120
AGE, DATE = "age", "date"

_BAND = re.compile(r"(\d+)(?:-(\d+)|\+)")


def _as_names(given: object) -> list[object]:
    """Take one group as a list of one. A group such as a ward may be written as a number."""
    names = given if isinstance(given, list | tuple) else [given]
    return [str(name) if type(name) is int else name for name in names]


_Age: TypeAlias = Annotated[StrictInt, Field(ge=0, le=OLDEST)]
_Day: TypeAlias = Annotated[StrictStr, Field(pattern=r"^[0-9]{4}-[0-9]{2}-[0-9]{2}$")]
_Names: TypeAlias = Annotated[
    tuple[StrictStr, ...],
    Field(min_length=1),
    BeforeValidator(_as_names),
    AfterValidator(lambda names: tuple(sorted(set(names)))),
]


class Exclusion(NamedTuple):
    """Why a case is left out.

    Attributes:
        attribute: `DATE`, `AGE`, or the attribute of a group.
        is_unknown: Too little is recorded to tell whether the case meets the rule.
    """

    attribute: str
    is_unknown: bool

    def __str__(self) -> str:
        if self.is_unknown:
            return f"whose {self.attribute} is not known"
        return "outside the period" if self.attribute == DATE else f"of another {self.attribute}"


@pydantic.dataclasses.dataclass(frozen=True, config=SETTINGS)
class Selection:
    """The rules that a case must all meet. Each range includes both of its ends.

    Attributes:
        first_date: In ISO 8601, as is `last_date`.
        groups: For an attribute, the groups that are kept.
    """

    min_age: _Age | None = None
    max_age: _Age | None = None
    first_date: _Day | None = None
    last_date: _Day | None = None
    groups: Mapping[str, _Names] = field(default_factory=dict)

    def __str__(self) -> str:
        rules = []
        if self.first_date or self.last_date:
            ends = (("from", self.first_date), ("up to", self.last_date))
            rules.append(" ".join(["studies", *(f"{word} {day}" for word, day in ends if day)]))
        if self.max_age is not None:
            rules.append(f"ages {self.min_age or 0} to {self.max_age}")
        elif self.min_age is not None:
            rules.append(f"ages {self.min_age} and over")
        rules += (f"{name} {' or '.join(kept)}" for name, kept in sorted(self.groups.items()))
        return "; ".join(rules)

    def exclusion(self, case: Case) -> Exclusion | None:
        """Return the first rule that a case breaks, or else the first that cannot be decided."""
        unmet = [Exclusion(name, met is None) for name, met in self._tests(case) if not met]
        return min(unmet, key=lambda each: each.is_unknown, default=None)

    def is_apart_from(self, other: "Selection") -> bool:
        """Say whether no case can meet both selections."""
        (young, old), (other_young, other_old) = self._ages, other._ages
        (first, last), (other_first, other_last) = self._dates, other._dates
        return (
            max(young, other_young) > min(old, other_old)
            or max(first, other_first) > min(last, other_last)
            or any(
                name.casefold() == other_name.casefold() and not _folded(kept) & _folded(other_kept)
                for name, kept in self.groups.items()
                for other_name, other_kept in other.groups.items()
            )
        )

    @property
    def _ages(self) -> tuple[float, float]:
        return self.min_age or 0, math.inf if self.max_age is None else self.max_age

    @property
    def _dates(self) -> tuple[str, str]:
        return self.first_date or "", self.last_date or "9999-12-31"

    def _tests(self, case: Case) -> Iterator[tuple[str, bool | None]]:
        """Yield whether the case meets each rule, or None where that is not known."""
        if self.first_date or self.last_date:
            first, last = self._dates
            yield DATE, first <= case.date <= last if case.date else None
        if (self.min_age, self.max_age) != (None, None):
            yield AGE, self._has_the_age(case)
        for name, kept in sorted(self.groups.items()):
            own = (group for key, group in case.groups.items() if key.casefold() == name.casefold())
            group = next(own, UNKNOWN)
            is_kept = group.casefold() in _folded(kept)
            yield name, None if group == UNKNOWN and not is_kept else is_kept

    def _has_the_age(self, case: Case) -> bool | None:
        if (possible := _possible_ages(case)) is None:
            return None
        (youngest, oldest), (least, most) = possible, self._ages
        if least <= youngest and oldest <= most:
            return True
        return False if oldest < least or youngest > most else None


def _possible_ages(case: Case) -> tuple[int, int] | None:
    """Return the lowest and highest age that a case can have.

    The first releases stored only the band. The band also wins where a label sheet has changed it.
    """
    if not (band := _BAND.fullmatch(case.groups.get(AGE, ""))):
        return None if case.age is None else (case.age, case.age)
    youngest, oldest = int(band[1]), int(band[2] or OLDEST)
    if case.age is not None and youngest <= case.age <= oldest:
        return case.age, case.age
    return youngest, oldest


def _folded(names: tuple[str, ...]) -> set[str]:
    return {name.casefold() for name in names}
