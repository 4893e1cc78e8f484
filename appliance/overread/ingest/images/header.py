"""This module reads the only header attributes that are used, beside those for rendering."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from itertools import islice
from typing import Literal, TypeAlias

import numpy as np
from pydicom import Dataset

from overread.core.cohort import UNKNOWN
from overread.core.instance import Examination, Person, QuarantineReason, SeriesPosition
from overread.ingest.images.dicom import STORAGE_PATTERN, items, numbers, text
from overread.ingest.images.examination import (
    is_real_date,
    read_examination,
    read_identifiers,
    read_indication,
)
from overread.ingest.images.kinds import is_screen_capture, kind_of
from overread.ingest.images.people import read_person
from overread.ingest.images.slices import stack_of
from overread.ingest.images.views import RADIOGRAPHS, UNSPECIFIED_MODALITIES, read_view
from overread.ingest.redaction import Identifiers

KeyKind: TypeAlias = Literal["accession", "study", "image", "file"]

_YEARS = {"D": 1 / 365.25, "W": 7 / 365.25, "M": 1 / 12, "Y": 1, "": 1}
_MOST_SOURCES = 4


@dataclass(frozen=True, slots=True)
class Header:
    """The facts read from a header.

    `patient`, `person`, `keys` and the UIDs in `place` are stored only as pseudonyms.
    """

    keys: Mapping[KeyKind, str] = field(repr=False)
    patient: str = field(default="", repr=False)
    person: Person = field(default=Person(), repr=False)
    groups: Mapping[str, str] = field(
        default_factory=lambda: dict.fromkeys(("age", "sex", "view"), UNKNOWN), repr=False
    )
    place: SeriesPosition = field(default=SeriesPosition(), repr=False)
    modality: str = ""
    body_part: str = field(default="", repr=False)
    hold: QuarantineReason | None = None
    dicom: bool = True
    partial: bool = False
    """The file has several frames, or is a slice with a position in the body."""
    examination: Examination = field(default=Examination(), repr=False)
    age: int | None = field(default=None, repr=False)
    indication: str = field(default="", repr=False)
    identifiers: Identifiers = field(default=Identifiers(), repr=False)
    stack: str = field(default="", repr=False)
    """The series of a file that can be part of a volume."""
    samples: int = field(default=0, repr=False, compare=False)
    """Its pixels, in all frames and colours, which is a measure of the memory to render it."""


def read_header(dataset: Dataset) -> Header:
    keys: dict[KeyKind, str] = {
        "accession": text(dataset, "AccessionNumber"),
        "study": text(dataset, "StudyInstanceUID"),
        "image": text(dataset, "SOPInstanceUID"),
    }
    name, born = text(dataset, "PatientName"), text(dataset, "PatientBirthDate")
    # Only coded values pass: free text in these fields could be anything.
    modality = text(dataset, "Modality").upper()
    modality = modality if re.fullmatch(r"[A-Z]{2,3}|IVUS|IVOCT", modality) else ""
    place, age = _place(dataset, modality), age_in_years(dataset)
    return Header(
        keys={kind: key for kind, key in keys.items() if key},
        patient=text(dataset, "PatientID") or (name and born and f"{name} {born}"),
        person=read_person(dataset),
        groups={
            "age": age_group(age),
            "sex": sex_group(text(dataset, "PatientSex")),
            "view": place.view or UNKNOWN,
        },
        place=place,
        modality=modality,
        body_part=text(dataset, "BodyPartExamined"),
        hold=_hold(dataset, modality),
        partial=(numbers(dataset, "NumberOfFrames") or [1])[0] > 1
        or (bool(place.series) and place.depth is not None),
        examination=read_examination(dataset, modality),
        age=whole_years(age),
        indication=read_indication(dataset),
        identifiers=read_identifiers(dataset),
        stack=stack_of(dataset, modality) if place.kind.is_primary else "",
        samples=_samples(dataset),
    )


def _samples(dataset: Dataset) -> int:
    sides = (text(dataset, k) for k in ("Rows", "Columns", "SamplesPerPixel", "NumberOfFrames"))
    return math.prod(max(int(side), 1) for side in sides if side.isdecimal())


def _place(dataset: Dataset, modality: str) -> SeriesPosition:
    position = numbers(dataset, "ImagePositionPatient")
    axes = numbers(dataset, "ImageOrientationPatient")
    located = (len(position), len(axes)) == (3, 6)
    view = read_view(dataset, modality)
    sources = (
        text(each, "ReferencedSOPInstanceUID") for each in items(dataset, "SourceImageSequence")
    )
    return SeriesPosition(
        view=view,
        series="" if view or modality in RADIOGRAPHS else text(dataset, "SeriesInstanceUID"),
        series_number=(numbers(dataset, "SeriesNumber") or [0])[0],
        instance_number=(numbers(dataset, "InstanceNumber") or [0])[0],
        depth=float(np.cross(axes[:3], axes[3:]) @ position) if located else None,
        unspecified=modality in UNSPECIFIED_MODALITIES,
        sources=tuple(islice(filter(None, sources), _MOST_SOURCES)),
        is_radiograph=modality in RADIOGRAPHS,
    ).of_kind(kind_of(dataset, modality))


def _hold(dataset: Dataset, modality: str) -> QuarantineReason | None:
    """Return why the header suggests burned-in identifiers, if it does (PS3.15 E.3.1).

    Where BurnedInAnnotation is absent, the kind of image decides.
    """
    if (declared := text(dataset, "BurnedInAnnotation").upper()) in ("YES", "NO"):
        return QuarantineReason.DECLARED if declared == "YES" else None
    ultrasound = re.fullmatch(rf"{STORAGE_PATTERN}[36](\.\d)?", text(dataset, "SOPClassUID"))
    if ultrasound or modality in ("US", "IVUS"):
        return QuarantineReason.ULTRASOUND
    return QuarantineReason.SCREEN_CAPTURE if is_screen_capture(dataset, modality) else None


def sex_group(written: str) -> str:
    spelt = {"MALE": "M", "FEMALE": "F", "MAN": "M", "WOMAN": "F", "W": "F", "OTHER": "O"}
    code = spelt.get(written.upper(), written.upper())
    return code if code in ("M", "F", "O") else UNKNOWN


def stated_age(written: str) -> float | None:
    """Return an age in years, from `042Y`, `18M`, `62`, `62,5`, `90+` or `62 years`."""
    pattern = r"(\d{1,3}(?:[.,]\d+)?)\+? *(?:([DWMY])[A-Z./ ]*)?"
    stated = re.fullmatch(pattern, written.upper())
    return float(stated[1].replace(",", ".")) * _YEARS[stated[2] or ""] if stated else None


def age_in_years(dataset: Dataset) -> float | None:
    """Return PatientAge (PS3.5 6.2), or else the whole years from birth to the study."""
    written = text(dataset, "PatientAge").upper()
    # Anonymisers write 000Y for "removed"; a real infant's age comes in days, weeks or months.
    if (stated := stated_age(written)) or (stated == 0 and written[-1] in "DWM"):
        return stated
    try:
        born, seen = (
            date.fromisoformat(text(dataset, keyword).replace(".", ""))
            for keyword in ("PatientBirthDate", "StudyDate")
        )
    except ValueError:
        return None
    # A patient who is born on the dummy date of their study is no newborn.
    if born <= date(1901, 1, 1) or (born == seen and not is_real_date(seen)):
        return None
    return seen.year - born.year - ((seen.month, seen.day) < (born.month, born.day))


def whole_years(age: float | None) -> int | None:
    return None if age is None or age_group(age) == UNKNOWN else int(age)


def age_group(age: float | str | None) -> str:
    """Return an age's decade. Ages over 89 are one group (45 CFR 164.514(b)(2))."""
    try:
        years = float(str(age).removesuffix("+"))
    except ValueError:
        return UNKNOWN
    if not 0 <= years <= 120:  # placeholders such as 999 or a birth in 1900
        return UNKNOWN
    decade = int(years // 10 * 10)
    return "90+" if decade >= 90 else f"{decade}-{decade + 9}"
