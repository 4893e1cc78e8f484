"""This module reads when a study was made, of what, on which scanner, and why it was asked for."""

import re
from collections.abc import Iterator
from datetime import date

from pydicom import Dataset

from overread.core.cohort import UNKNOWN
from overread.core.hashing import digest
from overread.core.instance import Examination
from overread.ingest import limits
from overread.ingest.images.dicom import first_item, items, text
from overread.ingest.images.people import is_placeholder
from overread.ingest.images.views import words_of
from overread.ingest.redaction import REMOVED, Identifiers

_LONGEST_EQUIPMENT = 80
_DUMMY_DATES = (date(1970, 1, 1), date(2000, 1, 1))
# An anonymiser may shift a patient's dates by a century or two, and that keeps their order.
_YEARS = range(1902, 2300)

_FAMILIES = {"CR": "XR", "DX": "XR", "RG": "XR", "SC": "OT"}
_PARTS = {
    part: re.compile(rf"\b({pattern})\b")
    for part, pattern in {
        "CHEST": r"(PORT ?)?CHEST|CXR|T(H)?ORAX|TORACE|THORACIQUE|LUNGS?|LUNGE|POUMONS?|PULMONAIRE",
        "HEAD": r"HEAD|BRAIN|SKULL|SCHAE?DEL|KOPF|CRANE|CRANEO|CRANIO|CEREBR\w+",
        "NECK": r"NECK|HALS|COU",
        "ABDOMEN": r"ABD|ABDO|ABDOMEN|ADDOME|KUB",
        "PELVIS": r"PELVIS|BECKEN|BASSIN",
        "CSPINE": r"C ?SPINE|CERVICAL|HWS",
        "TSPINE": r"T ?SPINE|THORACIC SPINE|BWS",
        "LSPINE": r"LS? ?SPINE|LUMBAR|LWS",
        "KNEE": r"KNEE|KNIE|GENOU",
        **{part: part for part in ("HAND", "WRIST", "ELBOW", "SHOULDER", "HIP", "ANKLE", "FOOT")},
    }.items()
}
_UNPAIRED = {"CHEST", "HEAD", "NECK", "ABDOMEN", "PELVIS", "CSPINE", "TSPINE", "LSPINE", "BREAST"}
_SIDES = {
    "L": re.compile(r"\b(LT?|LEFT|LI|LINK\w+|GAUCHE|IZQ\w*|SINISTR[AO]|SIN|SX|ESQ\w*)\b"),
    "R": re.compile(r"\b(RT?|RIGHT|RE|RECHT\w+|DROITE?|DER|DERECH[AO]|DESTR[AO]|DIREIT[AO])\b"),
}
_VAGUE = re.compile(r"\b(EXTREMIT\w+|EXTR?|EXM|LIMB|ARM|LEG|SPINE|BODY|OTHER|UNKNOWN)\b")

# These come with the order, before anyone has read the study. Comments on a study or an image can
# be written afterwards, and may hold the answer.
_REASONS = (
    "ReasonForStudy",
    "ReasonForTheRequestedProcedure",
    "ReasonForTheImagingServiceRequest",
)
_HISTORIES = ("AdditionalPatientHistory", "ReasonForVisit", "AdmittingDiagnosesDescription")
_NAMES = (
    *("PatientName", "OtherPatientNames", "PatientBirthName", "PatientMotherBirthName"),
    *("ReferringPhysicianName", "RequestingPhysician"),
)
_NUMBERS = (
    *("PatientID", "OtherPatientIDs", "AccessionNumber", "AdmissionID"),
    *("PatientAddress", "PatientTelephoneNumbers"),
)


def read_examination(dataset: Dataset, modality: str) -> Examination:
    """Return the examination, with its kind and its accession number still in the clear."""
    day, time = _moment(dataset)
    parts, side = _anatomy(dataset, modality)
    kind = f"{_FAMILIES.get(modality, modality)} {' '.join([''.join(parts), *side])}"
    known = "".join(part for part in parts if part in _PARTS)
    station = text(dataset, "DeviceSerialNumber") or text(dataset, "StationName")
    return Examination(
        *(kind, day, time, text(dataset, "AccessionNumber"), known, side),
        scanner=_equipment(dataset, "Manufacturer", "ManufacturerModelName"),
        software=_equipment(dataset, "SoftwareVersions"),
        station=digest(station)[:6] if station else UNKNOWN,
    )


def is_real_date(day: date) -> bool:
    """Return whether a date is other than those that anonymisers and empty databases write."""
    return day.year in _YEARS and day not in _DUMMY_DATES


def read_indication(dataset: Dataset) -> str:
    """Return why the study was asked for, without the patient's identifiers, or an empty string."""
    for written in _indications(dataset):
        plain = " ".join(written.replace("\\", "; ").replace("\0", " ").split())
        if is_indication(plain):
            cut = read_identifiers(dataset).cut_from(plain)
            if is_indication(cut.replace(REMOVED, "")):
                return cut[: limits.PROMPT_TEXT]
    return ""


def read_identifiers(dataset: Dataset) -> Identifiers:
    names = [name for each in _NAMES for name in re.split(r"[\\=]", text(dataset, each))]
    numbers = [number for each in _NUMBERS for number in text(dataset, each).split("\\")]
    numbers += [text(each, "PatientID") for each in items(dataset, "OtherPatientIDsSequence")]
    # `UNKNOWN` or `TEST` names nobody, and is a word that an indication can need.
    return Identifiers(
        tuple(each for each in names if not is_placeholder(each)),
        tuple(each for each in numbers if not is_placeholder(each)),
        _date(text(dataset, "PatientBirthDate")),
    )


def is_indication(written: str) -> bool:
    """Return whether a text says anything, unlike `N/A` or an anonymiser's `REMOVED`."""
    return bool(words_of(written)) and not is_placeholder(written)


def _equipment(dataset: Dataset, *keywords: str) -> str:
    written = " ".join(text(dataset, keyword) for keyword in keywords).replace("\\", " ")
    return " ".join(written.split())[:_LONGEST_EQUIPMENT] or UNKNOWN


def _moment(dataset: Dataset) -> tuple[str, str]:
    """Return the date in ISO 8601 and the time as HHMMSS. Each is empty if it is not credible."""
    if text(dataset, "LongitudinalTemporalInformationModified").upper() == "REMOVED":
        return "", ""
    # A study's date that is a dummy says that the others are not to be trusted either.
    level = next((e for e in ("Study", "Acquisition", "Series") if text(dataset, f"{e}Date")), "")
    day = _date(text(dataset, f"{level or 'Study'}Date"))
    if day is None or not is_real_date(day):
        return "", ""
    clock = re.match(r"([01]\d|2[0-3])(\d\d){0,2}", text(dataset, f"{level}Time").replace(":", ""))
    time = clock[0].ljust(6, "0") if clock else ""
    # An anonymiser that keeps only the year puts all its studies on one day.
    is_year = (day.month, day.day) == (1, 1) and text(dataset, "PatientIdentityRemoved") == "YES"
    return day.isoformat(), "" if is_year or time == "000000" else time


def _date(written: str) -> date | None:
    try:
        return date.fromisoformat(written.replace(".", ""))
    except ValueError:
        return None


def _anatomy(dataset: Dataset, modality: str) -> tuple[list[str], str]:
    """Return the body parts in one spelling, and the sides of any that the body has two of.

    Where no known part is named, the study's description stands for one.
    """
    if modality == "MG":
        return ["BREAST"], ""
    region = text(first_item(dataset, "AnatomicRegionSequence"), "CodeMeaning")
    stated = words_of(text(dataset, "BodyPartExamined") or region)
    described = [words_of(text(dataset, f"{level}Description")) for level in ("Study", "Series")]
    is_vague = not stated or bool(_VAGUE.search(stated))
    found = (
        [part for part, pattern in _PARTS.items() if pattern.search(words)]
        for words in ([stated, *described] if is_vague else [stated])
    )
    unknown = stated + described[0] if is_vague else stated
    parts = next(filter(None, found), [unknown.replace(" ", "")])
    if _UNPAIRED.issuperset(parts):
        return parts, ""
    coded = text(dataset, "ImageLaterality") or text(dataset, "Laterality")
    words = coded.upper() or " ".join([stated, *described]) * any(parts)
    return parts, "".join(side for side, pattern in _SIDES.items() if pattern.search(words))


def _indications(dataset: Dataset) -> Iterator[str]:
    orders = [dataset, *items(dataset, "RequestAttributesSequence")]
    for keyword in _REASONS:
        yield from (text(order, keyword) for order in orders)
    for order in orders:
        codes = items(order, "ReasonForRequestedProcedureCodeSequence")
        yield "; ".join(text(code, "CodeMeaning") for code in codes)
    yield from (text(dataset, keyword) for keyword in _HISTORIES)
