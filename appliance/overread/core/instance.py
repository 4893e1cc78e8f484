"""An image that a cohort has taken in, whether or not it is one of its cases."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from overread.core.cohort import Case
from overread.core.hashing import digest


class QuarantineReason(StrEnum):
    """Why an image is kept from every model."""

    DECLARED = "declared"
    ULTRASOUND = "ultrasound"
    SCREEN_CAPTURE = "screen_capture"
    TEXT = "text"
    DISCARDED = "discarded"


@dataclass(frozen=True, slots=True)
class SeriesPosition:
    """Where an image stands in its study.

    Attributes:
        series: Empty for a radiograph, which stands alone.
        depth: Millimetres along the normal of the slice.
        auxiliary: A localizer, a screen capture or an unprocessed twin.
    """

    view: str = ""
    series: str = ""
    series_number: float = 0
    instance_number: float = 0
    depth: float | None = None
    auxiliary: bool = False


@dataclass(frozen=True, slots=True)
class Identity:
    """The pseudonyms of an image.

    Attributes:
        instance: The same for every copy of one file.
        patient: Empty where the file names none.
        keys: Each way in which a sheet or a question can name it.
    """

    instance: str
    uid: str
    study: str
    patient: str
    keys: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Instance:
    """It is a case of the cohort while it is `picked` for its study and has no `hold`.

    Attributes:
        original: The digest of its render before any masking.
        recorded: The groups that its header gave.
    """

    id: str
    identity: Identity
    original: str
    place: SeriesPosition
    recorded: Mapping[str, str] = field(repr=False)
    case: Case
    picked: bool = False
    hold: QuarantineReason | None = None

    def revised(self, **changes: Any) -> "Instance":
        """A case never changes. This makes a new one, and earlier runs keep the old."""
        case = replace(self.case, id=self.id, **changes)
        return replace(self, case=replace(case, id=digest(case)[:32]))
