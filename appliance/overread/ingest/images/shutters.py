"""This module hides what lies outside an image's display shutters (PS3.3 C.7.6.11, C.7.6.15)."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from pydicom import Dataset

from overread.ingest.images.dicom import for_frame, numbers, text

Mask: TypeAlias = NDArray[np.bool_]

_EDGES = ("LeftVertical", "RightVertical", "UpperHorizontal", "LowerHorizontal")
_LARGEST = 1 << 20


class UnusableShutter(Exception):
    """A shutter is incomplete, or would hide the whole picture."""


def shuttered(
    dataset: Dataset, frame: int, pixels: NDArray[np.uint8], aspect: float
) -> NDArray[np.uint8] | None:
    """Return the pixels behind their shutters, or None if no shutter changes any.

    `aspect` is a pixel's height over its width. Raise `UnusableShutter` for a faulty one.
    """
    source = for_frame(dataset, frame, "FrameDisplayShutterSequence")
    shapes = {shape.strip() for shape in text(source, "ShutterShape").upper().split("\\")}
    if not (shapes := shapes - {"", "NONE"}):
        return None
    size = pixels.shape[0], pixels.shape[1]
    visible = np.ones(size, dtype=bool)
    for shape in shapes:
        visible &= _opening(source, shape, size, aspect)
    if not visible.any():
        raise UnusableShutter
    shade = source.get("ShutterPresentationValue")
    hidden = pixels.copy()
    hidden[~visible] = (shade >> 8) & 255 if isinstance(shade, int) else 0
    return None if np.array_equal(hidden, pixels) else hidden


def _opening(source: Dataset, shape: str, size: tuple[int, int], aspect: float) -> Mask:
    """Return the pixels that one shutter leaves visible. Its rows and columns count from 1."""
    rows, columns = np.ogrid[1 : size[0] + 1, 1 : size[1] + 1]
    match shape:
        case "RECTANGULAR":
            left, right, upper, lower = (_values(source, f"Shutter{e}Edge", 1)[0] for e in _EDGES)
            # Some devices count from 0, and an opening of the whole picture must hide nothing.
            if (left, right, upper, lower) == (0, size[1] - 1, 0, size[0] - 1):
                right, lower = right + 1, lower + 1
            inside = (left <= columns) & (columns <= right) & (upper <= rows) & (rows <= lower)
        case "CIRCULAR":
            row, column = _values(source, "CenterOfCircularShutter", 2)
            # The radius is in pixels along a row.
            [radius] = _values(source, "RadiusOfCircularShutter", 1)
            if radius <= 0:
                raise UnusableShutter
            inside = (columns - column) ** 2 <= radius**2 - ((rows - row) * aspect) ** 2
        case "POLYGONAL":
            inside = _polygon(numbers(source, "VerticesOfThePolygonalShutter"), size)
        case "BITMAP":
            inside = ~_overlay(source, size)
        case _:
            raise UnusableShutter
    return np.asarray(inside)


def _values(source: Dataset, keyword: str, count: int) -> list[float]:
    if len(found := numbers(source, keyword)) != count:
        raise UnusableShutter
    return found


def _polygon(vertices: list[float], size: tuple[int, int]) -> Mask:
    if len(vertices) < 6 or len(vertices) % 2 or max(map(abs, vertices)) > _LARGEST:
        raise UnusableShutter
    corners = [(x - 1, y - 1) for y, x in zip(vertices[::2], vertices[1::2], strict=True)]
    canvas = Image.new("1", size[::-1])
    ImageDraw.Draw(canvas).polygon(corners, fill=1, outline=1)
    return np.asarray(canvas.convert("L")) > 0


def _overlay(source: Dataset, size: tuple[int, int]) -> Mask:
    """Return the bits of the shutter's overlay, which must cover the image exactly."""
    try:
        bits = source.overlay_array(source.ShutterOverlayGroup)
    except (AttributeError, LookupError, TypeError, ValueError):
        raise UnusableShutter from None
    if bits.shape != size:
        raise UnusableShutter
    return np.asarray(bits, dtype=bool)
