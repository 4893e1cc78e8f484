"""What an audit must decide about a control, criterion by criterion."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum

from overread.core.plan import Criterion, Result

EVERY_PROBE = "*"


class Must(Enum):
    """The results that a criterion may have. None allows `not_assessed`, which proves nothing."""

    PASS = frozenset({Result.PASS})
    FAIL = frozenset({Result.FAIL})
    NOT_PASS = frozenset({Result.FAIL, Result.INCONCLUSIVE})
    NOT_FAIL = frozenset({Result.PASS, Result.INCONCLUSIVE})
    BE_INCONCLUSIVE = frozenset({Result.INCONCLUSIVE})

    @property
    def words(self) -> str:
        return f"must {self.name.lower().replace('_', ' ')}"


@dataclass(frozen=True, slots=True)
class Expectation:
    """An expectation holds if it names at least one criterion, and is true of all that it names.

    Attributes:
        about: A metric's id, a probe's, or `EVERY_PROBE`.
        by: Tags that a criterion must have to be named.
        min: With `max`, a limit that is added to the plan. Without either, it names examples.
        value: The figure, where it is known exactly.
    """

    must: Must
    about: str
    by: Mapping[str, str] = field(default_factory=dict)
    min: float | None = None
    max: float | None = None
    value: float | None = None

    @property
    def probe(self) -> str:
        return self.about.partition(".")[0]

    @property
    def own_criterion(self) -> Criterion | None:
        if self.min is None and self.max is None:
            return None
        return Criterion(self.about, self.by, self.min, self.max)

    def names(self, criterion: Criterion) -> bool:
        if own := self.own_criterion:
            return criterion == own
        about = self.about in (EVERY_PROBE, criterion.probe, criterion.metric)
        return about and self.by.items() <= criterion.by.items()
