"""The allow-list: all that is ever read from a header, beside what rendering needs."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Literal, TypeAlias

from pydicom import Dataset

from overread.core.cohort import UNKNOWN
from overread.studies.dicom import text

KeyKind: TypeAlias = Literal["accession", "study", "image"]

_YEARS = {"D": 1 / 365.25, "W": 7 / 365.25, "M": 1 / 12, "Y": 1, "": 1}
_VIEWS = {"AP", "PA", "LL", "RL", "RLD", "LLD", "RLO", "LLO", "CC", "MLO", "ML", "LM"}


@dataclass(frozen=True, slots=True)
class Header:
    """`patient` and `keys` identify someone: only their pseudonyms are stored."""

    patient: str = field(repr=False)
    keys: Mapping[KeyKind, str] = field(repr=False)
    groups: Mapping[str, str] = field(repr=False)
    burned_in: bool


def read_header(dataset: Dataset) -> Header:
    keys: dict[KeyKind, str] = {
        "accession": text(dataset, "AccessionNumber"),
        "study": text(dataset, "StudyInstanceUID"),
        "image": text(dataset, "SOPInstanceUID"),
    }
    name, born = text(dataset, "PatientName"), text(dataset, "PatientBirthDate")
    sex, view = text(dataset, "PatientSex").upper(), text(dataset, "ViewPosition").upper()
    return Header(
        patient=text(dataset, "PatientID") or (name and born and f"{name} {born}") or keys["study"],
        keys={kind: key for kind, key in keys.items() if key},
        # Only coded values pass: free text in these fields could be anything.
        groups={
            "age": age_group(age_in_years(dataset)),
            "sex": {"MALE": "M", "FEMALE": "F"}.get(sex, sex if sex in {*"MFO"} else UNKNOWN),
            "view": view if view in _VIEWS else UNKNOWN,
        },
        burned_in=text(dataset, "BurnedInAnnotation").upper() == "YES",
    )


def age_in_years(dataset: Dataset) -> float | None:
    """PatientAge (PS3.5 6.2), else whole years between the birth and study dates."""
    stated = re.fullmatch(r"(\d{1,3}) *([DWMY]?)", text(dataset, "PatientAge").upper())
    # Anonymisers write 000Y for "removed"; a real infant's age comes in days, weeks or months.
    if stated and (int(stated[1]) or stated[2] in ("D", "W", "M")):
        return int(stated[1]) * _YEARS[stated[2]]
    try:
        born, seen = (
            date.fromisoformat(text(dataset, keyword).replace(".", ""))
            for keyword in ("PatientBirthDate", "StudyDate")
        )
    except ValueError:
        return None
    return seen.year - born.year - ((seen.month, seen.day) < (born.month, born.day))


def age_group(age: float | str | None) -> str:
    """The decade. Ages over 89 are one group (45 CFR 164.514(b)(2))."""
    try:
        years = float(str(age).removesuffix("+"))
    except ValueError:
        return UNKNOWN
    if not 0 <= years <= 120:  # placeholders such as 999 or a birth in 1900
        return UNKNOWN
    decade = int(years // 10 * 10)
    return "90+" if decade >= 90 else f"{decade}-{decade + 9}"
