"""What is stored of one trial."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from overread.core.cohort import Case
from overread.core.label_origin import FROM_SHEET, LabelOrigin
from overread.core.messages import Reply, Request
from overread.core.observation import Missing, Observation

ObservationRow: TypeAlias = tuple[
    str, tuple[str, ...], float | Missing, Mapping[str, str], Sequence[str]
]
"""An observation's measure, patients, value, tags and judged tasks."""

RulingLink: TypeAlias = tuple[int, int | None]
"""The exchange of a judge's ruling, and the exchange whose reply it rules on."""


class TrialRecord(NamedTuple):
    """A trial that has ended. `exchanges` and `rulings` are in the order of its requests."""

    probe: str
    number: int
    exchanges: Sequence[int]
    rulings: Sequence[RulingLink]
    observations: Sequence[Observation]


class StoredExchange(NamedTuple):
    id: int
    request: Request
    reply: Reply


class StoredSubject(NamedTuple):
    """What a trial asked about. A case that has no question has no `label`."""

    case: Case
    label: str
    origin: LabelOrigin = FROM_SHEET
