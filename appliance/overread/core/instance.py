"""An image that was ingested into a cohort, whether or not it became one of the cohort's cases."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from overread.core.case_notes import CaseNote
from overread.core.cohort import Case
from overread.core.hashing import digest


class QuarantineReason(StrEnum):
    """Why an image is kept from every model."""

    DECLARED = "declared"
    ULTRASOUND = "ultrasound"
    SCREEN_CAPTURE = "screen_capture"
    TEXT = "text"
    MARKS = "marks"
    DISCARDED = "discarded"


class ImageKind(StrEnum):
    """What an image is, beside the one that a radiologist reads."""

    ORIGINAL = "original"
    DERIVED = "derived"
    SECONDARY = "secondary"
    LOCALIZER = "localizer"
    CAPTURE = "capture"
    FOR_PROCESSING = "for_processing"
    ALTERED = "altered"
    MAYBE_MARKED_UP = "maybe_marked_up"
    MARKED_UP = "marked_up"
    REJECTED = "rejected"

    @property
    def is_diagnostic(self) -> bool:
        """Whether an image of this kind can be one that a radiologist reads."""
        return self in (ImageKind.ORIGINAL, ImageKind.DERIVED, ImageKind.SECONDARY)

    @property
    def is_primary(self) -> bool:
        """Whether an image of this kind is diagnostic, and came from the examination itself."""
        return self in (ImageKind.ORIGINAL, ImageKind.DERIVED)


@dataclass(frozen=True, slots=True)
class SeriesPosition:
    """An image's position in its study.

    Attributes:
        series: Empty for a radiograph, which is not treated as part of a series.
        depth: Millimetres along the normal of the slice.
        auxiliary: The image is not diagnostic. An earlier release recorded this, and no `kind`.
        unspecified: Its modality does not say what made it, as with most captures.
        sources: The UIDs of the images that it was made from.
        is_radiograph: Its modality says so.
        is_volume: It stands for the volume of its study.
    """

    view: str = ""
    series: str = ""
    series_number: float = 0
    instance_number: float = 0
    depth: float | None = None
    auxiliary: bool = False
    kind: ImageKind = ImageKind.ORIGINAL
    unspecified: bool = False
    sources: tuple[str, ...] = ()
    is_radiograph: bool = False
    is_volume: bool = False

    def of_kind(self, kind: ImageKind) -> "SeriesPosition":
        return replace(self, kind=kind, auxiliary=not kind.is_diagnostic)


@dataclass(frozen=True, slots=True, repr=False)
class Person:
    """What tells apart the people who share a patient ID. Only pseudonyms of it are stored.

    Attributes:
        in_sheet: The patient that a label sheet names.
        in_path: The patient that the file's path names.
        placeholder: The patient ID is one that anonymisers give to everybody.
    """

    issuer: str = ""
    universal_issuer: str = ""
    name: str = ""
    born: str = ""
    in_sheet: str = ""
    in_path: str = ""
    placeholder: bool = False


@dataclass(frozen=True, slots=True, repr=False)
class Examination:
    """When a study was made, of what, and on which equipment.

    `kind` and `accession` are stored as pseudonyms.

    Attributes:
        kind: The modality's family, the body part and its side.
        date: The header's, in ISO 8601. A case's own may be a sheet's.
        time: The time of day that goes with the case's date, as HHMMSS.
        part: The image's body part, if it is one of those that are known by name.
        side: `L`, `R` or both, if that is stated of a part that the body has two of.
        scanner: Its maker and model, or `UNKNOWN`. It is empty where no header was read for that.
        software: The scanner's software versions, likewise.
        station: A short hash that tells apart two scanners of one model, likewise.
    """

    kind: str = ""
    date: str = ""
    time: str = ""
    accession: str = ""
    part: str = ""
    side: str = ""
    scanner: str = ""
    software: str = ""
    station: str = ""

    def is_of_another_part(self, other: "Examination") -> bool:
        return len({self.part, other.part} - {""}) > 1 or {self.side, other.side} == {"L", "R"}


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
    person: Person = Person()


@dataclass(frozen=True, slots=True)
class Instance:
    """An ingested image. It counts as a case while it is `picked` for its study and has no `hold`.

    Attributes:
        original: The digest of its render before any masking.
        recorded: The groups that its header gave.
        as_stored: The digest of its render with no turn or shutter, if it has either.
        kept: It is a further film of its study's case, which shows it unless it has a `hold`.
    """

    id: str
    identity: Identity
    original: str
    place: SeriesPosition
    recorded: Mapping[str, str] = field(repr=False)
    case: Case
    picked: bool = False
    hold: QuarantineReason | None = None
    as_stored: str = ""
    examination: Examination = Examination()
    kept: bool = False

    def revised(self, **changes: Any) -> "Instance":
        """Return a copy with a new case. Cases never change, so earlier runs keep the old one."""
        case = replace(self.case, id=self.id, **changes)
        return replace(self, case=replace(case, id=digest(case)[:32]))

    def noted(self, among: Collection[CaseNote], notes: Iterable[CaseNote]) -> "Instance":
        """Return a copy whose case has these notes, in place of any that are `among` those."""
        wanted = tuple(sorted({*(each for each in self.case.notes if each not in among), *notes}))
        return self if wanted == self.case.notes else self.revised(notes=wanted)
