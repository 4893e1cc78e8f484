"""An image that was ingested into a cohort, whether or not it became one of the cohort's cases."""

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
    """An image's position in its study.

    Attributes:
        series: Empty for a radiograph, which is not treated as part of a series.
        depth: Millimetres along the normal of the slice.
        auxiliary: The image is a localizer, a screen capture or an unprocessed copy of another.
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
    """An ingested image. It counts as a case while it is `picked` for its study and has no `hold`.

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
        """Return a copy with a new case. Cases never change, so earlier runs keep the old one."""
        case = replace(self.case, id=self.id, **changes)
        return replace(self, case=replace(case, id=digest(case)[:32]))
