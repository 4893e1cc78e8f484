"""This module maps stored values to display greys (PS3.4 N.2), once for each distinct value."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from overread.core.strips import by_strips, strips_of
from overread.ingest.exclusion import Excluded, Reason
from overread.ingest.images.dicom import for_frame, numbers, text

Reals: TypeAlias = NDArray[np.float64]


class Greys(NamedTuple):
    pixels: NDArray[np.uint8]
    window_ignored: bool
    """The file's window was invalid or blanked the picture, so min-max was used."""


def to_greys(dataset: Dataset, frame: int, raw: NDArray[Any]) -> Greys:
    levels, codes = _coded(raw)
    stored = _stored(dataset, levels.astype(np.int64))
    padding = _padding(dataset, stored)
    voi = for_frame(dataset, frame, "FrameVOILUTSequence")
    transform = for_frame(dataset, frame, "PixelValueTransformationSequence")
    values = _modality(transform, stored)
    size = int(codes.max()) + 1
    real = ~padding
    # While every step keeps the order, the two ends tell all, and a pass over the pixels is saved.
    tables = voi.get("VOILUTSequence") or transform.get("ModalityLUTSequence")
    if tables or padding.any() or (np.diff(stored) < 0).any():
        real &= _present(codes, len(levels))
    if not real.any() or np.ptp(values[real]) == 0:
        raise Excluded(Reason.BLANK)

    shades = _voi(voi, values)
    # Hounsfield units are absolute, so a small crop of a CT can lie wholly outside a right window.
    crop = text(dataset, "Modality") == "CT" and max(raw.shape) <= 32
    usable = shades is not None and (crop or bool(np.ptp(_bytes(shades[real]))))
    if shades is None or not usable:
        shades = (values - values[real].min()) / np.ptp(values[real])
    # C.7.6.3.1.2 and C.7.6.1 say the same thing twice: invert once, and last.
    if is_inverted(dataset):
        shades = 1 - shades
    if not usable:
        shades[padding] = 0

    table = np.zeros(size, np.uint8)
    table[-len(levels) :] = _bytes(shades)
    offered = bool(voi.get("VOILUTSequence") or numbers(voi, "WindowWidth"))
    pixels = by_strips(lambda strip: _mapped(strip, table), codes)
    return Greys(pixels, window_ignored=offered and not usable)


def is_inverted(dataset: Dataset) -> bool:
    lowest_is_white = text(dataset, "PhotometricInterpretation").upper() == "MONOCHROME1"
    return lowest_is_white or text(dataset, "PresentationLUTShape").upper() == "INVERSE"


def to_values(
    dataset: Dataset, frame: int, raw: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Return a frame's values before any window, and which of them are padding."""
    levels, codes = _coded(raw)
    present = _present(codes, len(levels))
    stored = _stored(dataset, levels[present].astype(np.int64))
    values = _modality(for_frame(dataset, frame, "PixelValueTransformationSequence"), stored)

    def mapped(each: NDArray[Any]) -> NDArray[Any]:
        table = np.zeros(int(codes.max()) + 1, each.dtype)
        table[-len(levels) :][present] = each
        return by_strips(table.take, codes)

    return mapped(_narrowed(values)), mapped(_padding(dataset, stored))


def _coded(raw: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the values that a frame may hold, and codes whose last stands for the last value."""
    if raw.itemsize <= 2:
        codes = raw.view(raw.dtype.str.replace("i", "u"))
        return np.arange(int(codes.min()), int(codes.max()) + 1), codes
    levels = np.unique(np.concatenate([np.unique(strip) for strip in strips_of(raw)]))
    narrow = np.min_scalar_type(len(levels))
    return levels, by_strips(lambda strip: levels.searchsorted(strip).astype(narrow), raw)


def _present(codes: NDArray[Any], levels: int) -> NDArray[np.bool_]:
    """Return which of those values some pixel has."""
    present = np.zeros(int(codes.max()) + 1, dtype=bool)
    for strip in strips_of(codes):
        present[strip] = True
    return present[-levels:]


def _narrowed(values: NDArray[np.float64]) -> NDArray[Any]:
    """Return the values in the smallest type that holds them exactly."""
    for kind in (np.int16, np.int32, np.float32):
        with np.errstate(invalid="ignore", over="ignore"):
            narrow = values.astype(kind)
        if np.array_equal(narrow, values):
            return narrow
    return values


def _mapped(codes: NDArray[Any], table: NDArray[np.uint8]) -> NDArray[np.uint8]:
    if codes.itemsize > 1:
        return table.take(codes)
    # `take` would first widen every byte to an index.
    mapped = codes.tobytes().translate(table.tobytes().ljust(256, b"\0"))
    return np.frombuffer(mapped, np.uint8).reshape(codes.shape)


def _bytes(shades: Reals) -> NDArray[np.uint8]:
    return np.asarray(np.rint(shades.clip(0, 1) * 255), np.uint8)


def _stored(dataset: Dataset, words: NDArray[np.int64]) -> NDArray[np.int64]:
    """Drop the bits above BitsStored, which can hold anything (PS3.5 8.1.1)."""
    bits = int(dataset.get("BitsStored") or dataset.BitsAllocated)
    values = words & ((1 << bits) - 1)
    if dataset.get("PixelRepresentation") == 1:
        return np.where(values >> (bits - 1), values - (1 << bits), values)
    return values


def _padding(dataset: Dataset, stored: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Return which values are padding (PS3.3 C.7.5.1.1.2)."""
    ends = [dataset.get(name) for name in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    if not isinstance(ends[0], int):
        return np.zeros(len(stored), dtype=bool)
    limits = _stored(dataset, np.array([end for end in ends if isinstance(end, int)]))
    inside: NDArray[np.bool_] = (stored >= limits.min()) & (stored <= limits.max())
    return inside


def _modality(source: Dataset, stored: NDArray[np.int64]) -> Reals:
    """Apply the modality LUT or the rescale (PS3.3 C.11.1)."""
    values = stored.astype(np.float64)
    if looked_up := _look_up(source, "ModalityLUTSequence", values):
        return looked_up[0]
    slope = (numbers(source, "RescaleSlope") or [1.0])[0] or 1.0
    return values * slope + (numbers(source, "RescaleIntercept") or [0.0])[0]


def _voi(source: Dataset, values: Reals) -> Reals | None:
    """Return shades from 0 to 1 by the first LUT or window, or None if it is invalid (C.11.2)."""
    if looked_up := _look_up(source, "VOILUTSequence", values):
        return looked_up[0] / looked_up[1]
    centres, widths = numbers(source, "WindowCenter"), numbers(source, "WindowWidth")
    if not centres or not widths or widths[0] <= 0:
        return None
    centre, width = centres[0], widths[0]
    match text(source, "VOILUTFunction").upper():
        case "SIGMOID":
            return 0.5 + 0.5 * np.tanh(2 * (values - centre) / width)
        case "LINEAR_EXACT":
            return (values - centre) / width + 0.5
    if width <= 1:
        return (values > centre - 0.5).astype(np.float64) if width == 1 else None
    return (values - (centre - 0.5)) / (width - 1) + 0.5


def _look_up(source: Dataset, sequence: str, values: Reals) -> tuple[Reals, int] | None:
    """Return the values through a sequence's first LUT, and the top of its range (C.11.2.1.1)."""
    lut = (source.get(sequence) or [Dataset()])[0]
    if not lut.get("LUTDescriptor") or not lut.get("LUTData"):
        return None
    count, first, bits = lut.LUTDescriptor
    count = count % 65536 or 65536
    if first >= 32768 and values.min() < 0:  # a signed value, read as unsigned
        first -= 65536
    if isinstance(lut.LUTData, bytes):
        words = np.frombuffer(lut.LUTData, ">u2" if lut.original_encoding[1] is False else "<u2")
    else:
        words = np.array(lut.LUTData, ndmin=1).astype(np.uint16)
    packed = bits == 8 and len(words) < count
    entries = (words.astype("<u2").view(np.uint8) if packed else words)[:count]
    index = np.clip(np.rint(values) - first, 0, len(entries) - 1).astype(np.intp)
    # Some files declare fewer bits than their entries use.
    return entries[index].astype(np.float64), (1 << max(bits, int(entries.max()).bit_length())) - 1
