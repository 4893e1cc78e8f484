"""This module reads the only header attributes that are used, beside those for rendering."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Literal, TypeAlias

import numpy as np
from pydicom import Dataset

from overread.core.cohort import UNKNOWN
from overread.core.instance import QuarantineReason, SeriesPosition
from overread.ingest.images.dicom import numbers, text

KeyKind: TypeAlias = Literal["accession", "study", "image", "file"]

FRONTAL = ("PA", "AP", "FRONTAL")
LATERAL = ("LL", "RL", "LATERAL")
VIEWS = {*FRONTAL, *LATERAL, "RLD", "LLD", "RLO", "LLO", "CC", "MLO", "ML", "LM"}

_YEARS = {"D": 1 / 365.25, "W": 7 / 365.25, "M": 1 / 12, "Y": 1, "": 1}
_VIEW_WORDS = {
    "PA": r"PA|POSTERO.?ANTERIOR",
    "AP": r"AP|ANTERO.?POSTERIOR",
    "LATERAL": r"LAT|LATERAL",
}
_RADIOGRAPHS = {"CR", "DX", "MG", "IO", "PX", "RG"}
_STORAGE = r"1\.2\.840\.10008\.5\.1\.4\.1\.1\."


@dataclass(frozen=True, slots=True)
class Header:
    """The facts read from a header.

    `patient`, `keys` and the series identify someone, so only their pseudonyms are stored.
    """

    keys: Mapping[KeyKind, str] = field(repr=False)
    patient: str = field(default="", repr=False)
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
    place = _place(dataset, modality)
    return Header(
        keys={kind: key for kind, key in keys.items() if key},
        patient=text(dataset, "PatientID") or (name and born and f"{name} {born}"),
        groups={
            "age": age_group(age_in_years(dataset)),
            "sex": sex_group(text(dataset, "PatientSex")),
            "view": place.view or UNKNOWN,
        },
        place=place,
        modality=modality,
        body_part=text(dataset, "BodyPartExamined"),
        hold=_hold(dataset, modality),
        partial=(numbers(dataset, "NumberOfFrames") or [1])[0] > 1
        or (bool(place.series) and place.depth is not None),
    )


def _place(dataset: Dataset, modality: str) -> SeriesPosition:
    position = numbers(dataset, "ImagePositionPatient")
    axes = numbers(dataset, "ImageOrientationPatient")
    located = (len(position), len(axes)) == (3, 6)
    view = _view(dataset, modality)
    return SeriesPosition(
        view=view,
        series="" if view or modality in _RADIOGRAPHS else text(dataset, "SeriesInstanceUID"),
        series_number=(numbers(dataset, "SeriesNumber") or [0])[0],
        instance_number=(numbers(dataset, "InstanceNumber") or [0])[0],
        depth=float(np.cross(axes[:3], axes[3:]) @ position) if located else None,
        auxiliary="LOCALIZER" in text(dataset, "ImageType").upper()
        or text(dataset, "PresentationIntentType").upper() == "FOR PROCESSING"
        or _is_screen_capture(dataset, modality),
    )


def _view(dataset: Dataset, modality: str) -> str:
    """Return ViewPosition, or else the one view that a radiograph's code or description names."""
    if (stated := text(dataset, "ViewPosition").upper()) in VIEWS:
        return stated
    if modality not in _RADIOGRAPHS:
        return ""
    code = (dataset.get("ViewCodeSequence") or [Dataset()])[0]
    for said in (stated, text(code, "CodeMeaning"), text(dataset, "SeriesDescription")):
        words = said.upper().replace("_", " ")
        named = [view for view, word in _VIEW_WORDS.items() if re.search(rf"\b({word})\b", words)]
        if len(named) == 1:
            return named[0]
    # C.7.6.1.1.1: the rows of a frontal view run across the patient, and a lateral's front to back.
    rows, _, columns = text(dataset, "PatientOrientation").upper().partition("\\")
    if modality in ("CR", "DX") and columns in ("F", "H"):
        return {"L": "FRONTAL", "R": "FRONTAL", "A": "LATERAL", "P": "LATERAL"}.get(rows, "")
    return ""


def _hold(dataset: Dataset, modality: str) -> QuarantineReason | None:
    """Return why the header suggests burned-in identifiers, if it does (PS3.15 E.3.1).

    Where BurnedInAnnotation is absent, the kind of image decides.
    """
    if (declared := text(dataset, "BurnedInAnnotation").upper()) in ("YES", "NO"):
        return QuarantineReason.DECLARED if declared == "YES" else None
    ultrasound = re.fullmatch(rf"{_STORAGE}[36](\.\d)?", text(dataset, "SOPClassUID"))
    if ultrasound or modality in ("US", "IVUS"):
        return QuarantineReason.ULTRASOUND
    return QuarantineReason.SCREEN_CAPTURE if _is_screen_capture(dataset, modality) else None


def _is_screen_capture(dataset: Dataset, modality: str) -> bool:
    """Return whether this is a screen capture or a scanned page.

    The Secondary Capture class alone says little, since plain films come that way too.
    """
    described = f"{text(dataset, 'ImageType')} {text(dataset, 'SeriesDescription')}".upper()
    if re.search(r"SCREEN[ _]?(SAVE|SHOT|CAP)|DOSE[ _]?(REPORT|INFO)|PATIENT PROTOCOL", described):
        return True
    captured = re.fullmatch(rf"{_STORAGE}7(\.\d)?", text(dataset, "SOPClassUID"))
    video_or_paper = text(dataset, "ConversionType").upper() in ("DV", "SD")
    return bool(captured) and (video_or_paper or modality == "DOC")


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
    return seen.year - born.year - ((seen.month, seen.day) < (born.month, born.day))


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
