"""The radiologists' reports that a cohort holds, and what the judge read in them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal, NamedTuple

from overread.core.explained import Explained
from overread.core.records import Record


class ReportStatus(StrEnum):
    """The status of one version. Of two that were issued together, the later one here counts."""

    PRELIMINARY = "preliminary"
    FINAL = "final"
    APPENDED = "appended"
    CORRECTED = "corrected"
    CANCELLED = "cancelled"


class Mention(StrEnum):
    """What a report says of a finding. `UNREADABLE` says that the judge cannot read the report."""

    PRESENT = "present"
    ABSENT = "absent"
    UNCERTAIN = "uncertain"
    NOT_MENTIONED = "not_mentioned"
    UNREADABLE = "unreadable"


@dataclass(frozen=True, slots=True)
class FindingReading:
    """The judge's reading of one finding in one report, and the label that follows from it.

    Attributes:
        label: Empty if the report gives none.
        marks: Where the deciding sentences lie. They are sought once the study has images.
    """

    mention: Mention
    label: Literal["yes", "no", ""] = ""
    marks: tuple[tuple[int, int], ...] = field(default=(), repr=False)


class Standing(Explained):
    """Whether a study has a report to go by. `meaning` says why not."""

    FINAL = "final", "it is final"
    PRELIMINARY = "preliminary", "it is preliminary, and was asked for"
    NOT_FINAL = "not_final", "no version is final; --preliminary uses the latest"
    CANCELLED = "cancelled", "it was cancelled"
    ADDENDUM_ONLY = "addendum_only", "there is only an addendum"
    CONFLICTING = "conflicting", "its versions differ, and nothing says which is the latest"
    OTHER_PATIENT = "other_patient", "its study's images are another patient's"
    NO_KEY = "no_accession", "the chosen field holds no accession number"

    @property
    def is_usable(self) -> bool:
        return self in (Standing.FINAL, Standing.PRELIMINARY)


class AccessionKey(NamedTuple):
    """The pseudonyms of an accession number.

    Attributes:
        unpadded: It fits an image whose number has leading zeros that this one has lost.
        has_digits: It looks like a number, unlike a word such as CHEST.
    """

    exact: str
    unpadded: str
    has_digits: bool


@dataclass(frozen=True, slots=True, repr=False)
class PatientKeys:
    """The pseudonyms by which a report's patient is compared with a study's.

    Attributes:
        ids: Each patient ID, as written and in a plain spelling.
        person: The name together with the birth date, if both are known.
    """

    ids: tuple[str, ...] = ()
    person: str = ""

    def contradicts(self, other: "PatientKeys") -> bool:
        is_same_person = bool(self.person) and self.person == other.person
        return bool(self.ids and other.ids) and not (is_same_person or {*self.ids} & {*other.ids})


@dataclass(frozen=True, slots=True, repr=False)
class StudyPatient:
    """A study's patient, as its header names them. `secrets` are hashes of what to cut."""

    keys: PatientKeys
    secrets: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True, repr=False)
class StoredVersion:
    """One version of a report, as `ingest.reports.version` describes it, under pseudonyms.

    Attributes:
        batch: The number of the ingest that last gave it. It orders versions that have no time.
    """

    status: ReportStatus
    accessions: Mapping[str, AccessionKey]
    study_uid: str = ""
    patient: PatientKeys = PatientKeys()
    sender: str = ""
    issued: str = ""
    sent: str = ""
    date: str = ""
    modality: str = ""
    procedure: str = ""
    indication: str = ""
    text: str = ""
    addenda: tuple[str, ...] = ()
    batch: int = 0


@dataclass(frozen=True, slots=True, repr=False)
class StudyReport:
    """The report that stands for one study, with its addenda. The study may have no images yet.

    Attributes:
        key: What its versions are filed under. It changes when the study's images arrive.
        accession: The pseudonym of its accession number, for `Accessions.number`, or empty.
        patient: The pseudonym of the patient's ID, or empty if the report gives none.
        studies: The `Identity.study` of the images that it is about.
        date: The study's, in ISO 8601. It is empty if not stated, as are the next three.
        text: Empty unless its `standing` is usable.
        readings: By finding. There are none unless its `standing` is usable.
        reader: The identity of the judge that gave the readings.
    """

    key: str
    standing: Standing
    accession: str = ""
    patient: str = ""
    studies: tuple[str, ...] = ()
    date: str = ""
    modality: str = ""
    procedure: str = ""
    indication: str = ""
    text: str = ""
    readings: Mapping[str, FindingReading] = field(default_factory=dict)
    reader: str = ""


class ReportSettings(Record):
    """How a cohort's reports are read. It is stored, so that later images are labelled alike.

    Attributes:
        findings: Each finding to read, with its question and that question's paraphrases.
        accession_field: The HL7 field that holds the accession number. If empty, it is detected.
        match_patients: A report is attached only to a study of its own patient.
        vocabulary: The site's `vocabulary.toml`, as it was at the latest ingest.
    """

    format: Literal[1] = 1
    findings: Mapping[str, tuple[str, ...]] = {}
    unmentioned: Literal["absent", "unlabelled"] = "absent"
    preliminary: bool = False
    accession_field: str = ""
    match_patients: bool = True
    vocabulary: Mapping[str, Any] = {"format": 1}
