"""This module reads the slices of a CT or MR file, with their values intact."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pydicom import Dataset

from overread.core.slices import SliceValues, StudySlice
from overread.core.study import Window
from overread.ingest.exclusion import Excluded, Reason
from overread.ingest.images.codecs import decode
from overread.ingest.images.dicom import for_frame, numbers, text
from overread.ingest.images.greyscale import is_inverted, to_values
from overread.ingest.images.render import pixel_aspect
from overread.ingest.images.shutters import UnusableShutter, shuttered
from overread.ingest.images.views import words_of

_SCOUTS = {"LOCALIZER", "LOCALISER", "LOC", "SCOUT", "AAHSCOUT", "SURVEY", "TOPOGRAM", "SURVIEW"}
_MOST_STRETCH = 20


def stack_of(dataset: Dataset, modality: str) -> str:
    """Return the series of a grey CT or MR file that states where it lies, or an empty string."""
    is_grey = text(dataset, "PhotometricInterpretation").upper().startswith("MONOCHROME")
    if modality not in ("CT", "MR") or not is_grey or not _plane(dataset, 0):
        return ""
    return text(dataset, "SeriesInstanceUID") or f"number {text(dataset, 'SeriesNumber')}"


def describe_slice(dataset: Dataset, frame: int, preferred: Sequence[str]) -> StudySlice:
    """Return what the header says of a frame. `preferred` are words for a series, best first."""
    if not (plane := _plane(dataset, frame)):
        raise Excluded(Reason.UNDECODABLE)
    description = text(dataset, "SeriesDescription")
    is_scout = bool(_SCOUTS & {*words_of(description).split()})
    ranks = (n for n, words in enumerate(preferred) if words in description.casefold())
    described = StudySlice(
        *("", frame, ""),
        series_number=_number(dataset, "SeriesNumber"),
        instance_number=_number(dataset, "InstanceNumber"),
        position=plane[0],
        axes=plane[1],
        shape=(int(dataset.Rows), int(dataset.Columns)),
        phase=_phase(dataset, frame),
        preference=len(preferred) + 1 if is_scout else next(ranks, len(preferred)),
        is_derived="DERIVED" in text(dataset, "ImageType").upper(),
        is_hounsfield=_is_hounsfield(dataset, frame),
        is_inverted=is_inverted(dataset),
    )
    return replace(described, window=_window(dataset, frame, described.is_inverted))


def read_values(dataset: Dataset, frame: int) -> SliceValues:
    values, hidden = to_values(dataset, frame, decode(dataset, frame))
    aspect = pixel_aspect(dataset, frame)
    if max(aspect, 1 / aspect) > _MOST_STRETCH:
        raise Excluded(Reason.TOO_LARGE)
    try:
        behind = shuttered(dataset, frame, np.ones(values.shape, np.uint8), aspect)
    except UnusableShutter:
        behind = None
    if behind is not None:
        hidden |= behind != 1
    return SliceValues(values, hidden if hidden.any() else None, aspect)


def _is_hounsfield(dataset: Dataset, frame: int) -> bool:
    """Return whether a CT's rescale gives Hounsfield units (PS3.3 C.8.2.1).

    It does unless it names others. An original image that says `US`, for unspecified, names none.
    """
    transform = for_frame(dataset, frame, "PixelValueTransformationSequence")
    if text(dataset, "Modality").upper() != "CT" or not numbers(transform, "RescaleIntercept"):
        return False
    unit = text(transform, "RescaleType").upper()
    is_original = text(dataset, "ImageType").upper().startswith("ORIGINAL")
    return not unit or unit.startswith(("HU", "HOUN")) or (unit == "US" and is_original)


def _plane(dataset: Dataset, frame: int) -> tuple[tuple[float, ...], tuple[float, ...]] | None:
    """Return a frame's position and axes, if they are stated and the axes span a plane."""
    position = numbers(for_frame(dataset, frame, "PlanePositionSequence"), "ImagePositionPatient")
    axes = numbers(for_frame(dataset, frame, "PlaneOrientationSequence"), "ImageOrientationPatient")
    if (len(position), len(axes)) != (3, 6) or abs(np.dot(axes, axes) - 2) > 0.1:
        return None
    return (tuple(position), tuple(axes)) if abs(np.dot(axes[:3], axes[3:])) < 0.1 else None


def _phase(dataset: Dataset, frame: int) -> tuple[float, ...]:
    content = for_frame(dataset, frame, "FrameContentSequence")
    echo = for_frame(dataset, frame, "MREchoSequence")
    return (
        _number(content, "TemporalPositionIndex") or _number(dataset, "TemporalPositionIdentifier"),
        _number(echo, "EffectiveEchoTime") or _number(dataset, "EchoTime"),
        _number(for_frame(dataset, frame, "MRDiffusionSequence"), "DiffusionBValue"),
        _number(content, "FrameAcquisitionNumber") or _number(dataset, "AcquisitionNumber"),
    )


def _window(dataset: Dataset, frame: int, inverted: bool) -> Window | None:
    """Return the ends of the file's first linear window (PS3.3 C.11.2.1.2)."""
    source = for_frame(dataset, frame, "FrameVOILUTSequence")
    centres, width = numbers(source, "WindowCenter"), _number(source, "WindowWidth")
    if not centres or width <= 1:
        return None
    low, high = centres[0] - width / 2, centres[0] + width / 2 - 1
    return (high, low) if inverted else (low, high)


def _number(dataset: Dataset, keyword: str) -> float:
    """Return an attribute's first value, be it text or binary, or else 0."""
    try:
        value = float(text(dataset, keyword).split("\\")[0].replace(",", "."))
    except ValueError:
        return 0
    return value if np.isfinite(value) else 0
