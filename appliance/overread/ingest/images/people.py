"""This module reads what tells one patient from another, in a header or in a file's path."""

import re
import unicodedata

from pydicom import Dataset

from overread.core.instance import Person
from overread.ingest.images.dicom import first_item, text

_PLACEHOLDER = re.compile(
    r"(PATIENT|PAT)?(ANON|ANONYM(E|O|OUS|I[SZ]ED|ISIERT|ISEE?)?|ANONIM(O|IZADO|IZZATO)|UNKNOWN"
    r"|UNBEKANNT|INCONNU|DEIDENTIFIED|DEID|REMOVED|REDACTED|DUMMY|TEST|NONE|NULL|NA|NOID|NONAME"
    r"|EMPTY|DEFAULT|PATIENT|ID){0,3}|X+|(ANON|ANONYMOUS)?0+|9{4,}"
)
# An emergency department gives these to a patient whom nobody can name, with a guessed birth date.
_UNIDENTIFIED = re.compile(r"DOE(JOHN|JANE)|(TRAUMA|UNKNOWN|UNIDENTIFIED|UNBEKANNT)[A-Z]*")
_PLACEHOLDER_BIRTH = re.compile(r"0.*|1[0-8].*|19000101|19010101|9.*")
# CheXpert, MURA and BIDS; MIMIC-CXR; Open-i; and NIH ChestX-ray14, where a study's number follows.
_IN_NAME = re.compile(
    r"(?i)(?<![a-z0-9])(?:(?:patient|person|subject|subj)[-_ ]?(?:id[-_ ]?)?[a-z]?\d+"
    r"|(?:pat|pt|pid)[-_ ]?\d{3,}|sub-[a-z]*\d+)(?![a-z0-9])"
    r"|(?<=/)(?:p\d{3,}(?=[/_])|cxr\d+(?=_)|\d{8}(?=_\d{3}\.png$))"
)
# Folders above the export are named for anything, so only a public set's own form counts there.
_IN_LOCATION = re.compile(r"(?<=/)(?:patient\d{5}|p\d{8})(?=/)")


def read_person(dataset: Dataset) -> Person:
    """Return the patient's traits in the clear. One that an anonymiser replaced is left empty."""
    name = plain_name(text(dataset, "PatientName"))
    born = re.sub(r"\D", "", text(dataset, "PatientBirthDate"))
    born = "" if _PLACEHOLDER_BIRTH.fullmatch(born) else born
    written = text(dataset, "PatientID")
    if not is_placeholder(written) and _UNIDENTIFIED.fullmatch(name):
        name = ""
    # PS3.3 10.15: an ID is unique only within its issuer.
    qualifiers = first_item(dataset, "IssuerOfPatientIDQualifiersSequence")
    return Person(
        issuer=_squashed(text(dataset, "IssuerOfPatientID")),
        universal_issuer=text(qualifiers, "UniversalEntityID"),
        name=name,
        born=born,
        placeholder=is_placeholder(written) if written else not (name and born),
    )


def plain_name(written: str) -> str:
    """Return a name, as DICOM writes it, in one spelling. An anonymiser's is returned empty."""
    # Middle names and titles come and go, so only the family name and the first name count.
    family, _, given = written.partition("=")[0].partition("^")
    name = _squashed(family) + _squashed(re.split(r"[\^ ]", given.strip())[0])
    return "" if _PLACEHOLDER.fullmatch(name) else name


def is_placeholder(patient_id: str) -> bool:
    """Return whether an ID is one that anonymisers give to everybody."""
    return bool(_PLACEHOLDER.fullmatch(_squashed(patient_id)))


def patient_in_path(location: str, name: str) -> str:
    """Return the last part of a path that names a patient, such as `patient00017`, if any does.

    `location` is the whole path, and `name` is the path below the folder that was given.
    """
    found = _IN_NAME.findall(f"/{name}".replace("\\", "/")) or _IN_LOCATION.findall(location)
    return str(found[-1]) if found else ""


def _squashed(written: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", written.upper()))
