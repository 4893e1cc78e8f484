"""This module finds the turn that shows a radiograph the way that a radiologist hangs it."""

import re

from PIL.Image import Transpose
from pydicom import Dataset

from overread.core.study import FRONTAL, LATERAL
from overread.ingest.images.dicom import first_item, numbers, text
from overread.ingest.images.views import (
    UNSPECIFIED_MODALITIES,
    directions,
    plane_of,
    read_view,
    words_of,
)

# Each key is the patient's directions at the stored picture's right and bottom.
_TO_FACE_THE_PATIENT = {
    ("R", "F"): Transpose.FLIP_LEFT_RIGHT,
    ("L", "H"): Transpose.FLIP_TOP_BOTTOM,
    ("R", "H"): Transpose.ROTATE_180,
    ("F", "L"): Transpose.TRANSPOSE,
    ("H", "R"): Transpose.TRANSVERSE,
    ("F", "R"): Transpose.ROTATE_270,
    ("H", "L"): Transpose.ROTATE_90,
}
# Hands and feet are hung with the digits up, whatever that makes of the patient's axes.
_LIMBS = re.compile(
    r"\b(HANDS?|HAND(GELENK|LED)|MAINS?|MAN[OI]S?|MAO|FINGERS?|DOIGTS?|THUMB|DAUMEN|WRISTS?|POIGNET"
    r"|POLSO?|MUNECA|FOREARM|ARM|UNTERARM|ELBOW|FOOT|FEET|FUSS|PIEDS?|PIEDE|VOET|TOES?|CALCANEUS"
    r"|EXTREMITY)\b"
)
_CHEST = re.compile(r"CHEST|T(H)?ORA[XC]|LUNG|POUMON")


def turn_for(dataset: Dataset) -> Transpose | None:
    """Return the turn that puts the head up and, in a frontal view, the patient's left at right.

    A lateral chest is only ever rotated, since sites differ on the way that it should face. All
    other images are left as they are stored. FieldOfViewRotation and FieldOfViewHorizontalFlip say
    what the device has already done to the stored pixels (PS3.3 C.8.11.4.1.1), so only
    PatientOrientation counts.
    """
    modality = text(dataset, "Modality").upper()
    if modality not in ("CR", "DX", "RG", *UNSPECIFIED_MODALITIES):
        return None
    right, down = directions(dataset)
    view, plane, part = read_view(dataset, modality), plane_of(dataset), _body_part(dataset)
    if plane == "FRONTAL" and view in FRONTAL and not _LIMBS.search(part):
        return _TO_FACE_THE_PATIENT.get((right, down))
    if plane == "LATERAL" and view in LATERAL and _CHEST.search(part):
        if down == "H":
            return Transpose.ROTATE_180
        return {"F": Transpose.ROTATE_270, "H": Transpose.ROTATE_90}.get(right)
    return None


def is_doubtful(dataset: Dataset) -> bool:
    """Return whether a radiograph that is not turned may still be mirrored or on its side."""
    modality = text(dataset, "Modality").upper()
    right, down = directions(dataset)
    is_film_like = modality in UNSPECIFIED_MODALITIES and plane_of(dataset)
    if modality not in ("CR", "DX", "RG", "MG") and not is_film_like:
        return False
    # These two belong in a presentation state (C.10.6), so viewers differ on heeding them here.
    if text(dataset, "ImageHorizontalFlip") == "Y" or any(numbers(dataset, "ImageRotation")):
        return True
    if not right:
        is_flipped = text(dataset, "FieldOfViewHorizontalFlip").upper() == "YES"
        return is_flipped or any(numbers(dataset, "FieldOfViewRotation"))
    if modality == "MG":
        # A left breast is hung with the nipple to the right, and the axilla at the top.
        side = text(dataset, "ImageLaterality").upper() or text(dataset, "Laterality").upper()
        usual = {"L": ("AR", "AF"), "R": ("PL", "PF")}.get(side)
        return usual is not None and right + down not in usual
    if _LIMBS.search(_body_part(dataset)):
        return False
    view = read_view(dataset, modality)
    return down != "F" or right == "R" or (view in FRONTAL and right != "L")


def _body_part(dataset: Dataset) -> str:
    region = text(first_item(dataset, "AnatomicRegionSequence"), "CodeMeaning")
    described = f"{text(dataset, 'SeriesDescription')} {text(dataset, 'StudyDescription')}"
    return words_of(text(dataset, "BodyPartExamined") or region or described)
