"""This module says what is asked of an archive, whichever protocol it speaks.

No error quotes the archive's own words, since those can hold a patient's.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol, TypeAlias

from pydicom import Dataset

from overread.core.errors import OverreadError
from overread.ingest.images.dicom import numbers, text
from overread.ingest.images.people import read_person

RETURN_KEYS = (
    *("AccessionNumber", "StudyInstanceUID", "PatientID", "IssuerOfPatientID", "PatientBirthDate"),
    *("StudyDate", "StudyTime", "StudyDescription", "ModalitiesInStudy", "SOPClassesInStudy"),
    "NumberOfStudyRelatedInstances",
)
MOST_MATCHES = 2000
"""No more of a query's matches are read, since an archive that ignores a key returns everything."""

Store: TypeAlias = Callable[[bytes], None]
"""Takes one object, as a DICOM file. What it raises ends the retrieval."""


class ArchiveError(OverreadError):
    """The archive refuses, and would refuse again."""


class Unavailable(ArchiveError):
    """The archive is busy, or the connection failed. A later try may work."""

    def __init__(self, cause: str, *, remedy: str, retry_after: float = 0) -> None:
        super().__init__(cause, remedy=remedy)
        self.retry_after = retry_after


class Incomplete(ArchiveError):
    """The archive answered, but did not send all of one study."""


@dataclass(frozen=True, slots=True, repr=False)
class Study:
    """A study as the archive's index describes it. What the index does not say is empty or 0."""

    uid: str
    accession: str = ""
    patient: str = ""
    issuer: str = ""
    born: str = ""
    date: str = ""
    time: str = ""
    description: str = ""
    modalities: tuple[str, ...] = ()
    sop_classes: tuple[str, ...] = ()
    objects: int = 0

    @classmethod
    def of(cls, match: Dataset) -> "Study":
        def several(keyword: str) -> tuple[str, ...]:
            return tuple(filter(None, text(match, keyword).replace(",", "\\").split("\\")))

        person = read_person(match)
        return cls(
            uid=text(match, "StudyInstanceUID"),
            accession=text(match, "AccessionNumber"),
            patient=text(match, "PatientID"),
            issuer=person.issuer,
            born=person.born,
            date=text(match, "StudyDate"),
            time=text(match, "StudyTime"),
            description=text(match, "StudyDescription"),
            modalities=several("ModalitiesInStudy"),
            sop_classes=several("SOPClassesInStudy"),
            objects=int((numbers(match, "NumberOfStudyRelatedInstances") or [0])[0]),
        )

    def may_be_of_the_patient_of(self, other: "Study") -> bool:
        """Return whether two studies have one patient ID, and nothing tells the patients apart."""
        traits = ((self.issuer, other.issuer), (self.born, other.born))
        return self.patient == other.patient and all(a == b for a, b in traits if a and b)


class Archive(Protocol):
    def open(self) -> None:
        """Open any port that will be needed, so that egress can then be shut."""

    def find(self, keys: Mapping[str, str]) -> list[Study]:
        """Return what the archive says matches these attributes. It may cap them, or err."""

    def retrieve(self, study: Study, store: Store) -> None:
        """Give `store` each object of a study, or raise once it is clear that some are missing."""

    def rest(self) -> None:
        """Give up the connection before a long wait. The next request opens another."""

    def close(self) -> None: ...


def is_literal(value: str) -> bool:
    """Return whether a query for a value can match only itself (PS3.4 C.2.2.2).

    An empty value matches everything, `*` and `?` are wildcards, and a backslash makes a list.
    """
    return 0 < len(value) <= 64 and value.isprintable() and not set(value) & set("*?\\")


def cut_off() -> Unavailable:
    return Unavailable(
        "The archive broke off, or stopped answering.",
        remedy="Run the same command again. If the archive is slow, raise --timeout.",
    )
