"""The edits that stand for another machine, another radiographer or another way of exporting.

Each works on the rendered 8-bit image, keeps its size, and keeps its anatomy in view.
"""

import io
import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter, ImageOps

from overread.core.cohort import Perturbation

_GREYS = np.arange(256) / 255
_JPEG_TILE = 32_768
"""A JPEG cannot be much longer than twice this, so a longer image is compressed in parts."""

_SLICE_TRIM = 0.02
"""The share that is cut from each side of a slice. A volume's slices must all be cut alike."""

_GRID, _VALLEY, _CLEARANCE = 128, 12, 5
"""Lungs are sought on a grid of this side, as so many greys darker than what lies on both sides.

A crop keeps clear of them by this many cells.
"""


def expose(image: Image.Image, edit: Perturbation) -> Image.Image:
    """Apply a gamma. Under 1 the image is lighter, and over 1 it is darker."""
    return _through(image, _GREYS**edit.amount)


def window(image: Image.Image, edit: Perturbation) -> Image.Image:
    """Multiply the window's width by the amount, about the same centre.

    A narrower one is a sigmoid (PS3.3 C.11.2.1.3.1), since clipping could erase a finding.
    """
    if edit.amount >= 1:
        return _through(image, 0.5 + (_GREYS - 0.5) / edit.amount)
    curve = 1 / (1 + np.exp(-4 * (_GREYS - 0.5) / edit.amount))
    return _through(image, (curve - curve[0]) / (curve[-1] - curve[0]))


def compress(image: Image.Image, edit: Perturbation) -> Image.Image:
    """Save it as a JPEG of this quality. Colours keep their resolution: they may be CT windows."""
    for left in range(0, image.width, _JPEG_TILE):
        for top in range(0, image.height, _JPEG_TILE):
            end = min(left + _JPEG_TILE, image.width), min(top + _JPEG_TILE, image.height)
            saved = io.BytesIO()
            image.crop((left, top, *end)).save(
                saved, "JPEG", quality=int(edit.amount), subsampling=0
            )
            with Image.open(saved, formats=["JPEG"]) as part:
                image.paste(part, (left, top))
    return image


def coarsen(image: Image.Image, edit: Perturbation) -> Image.Image:
    """Shrink its longer side to this many pixels, and by at least half. Then enlarge it again."""
    scale = min(edit.amount / max(image.size), 0.5)
    small = image.resize(_scaled(image, scale), Image.Resampling.BILINEAR)
    return small.resize(image.size, Image.Resampling.BILINEAR)


def rotate(image: Image.Image, edit: Perturbation) -> Image.Image:
    """Turn it anticlockwise by so many degrees, and shrink it so that no corner is lost."""
    return _fitted(image.rotate(edit.amount, Image.Resampling.BICUBIC, expand=True), image.size)


def crop_film(image: Image.Image, edit: Perturbation) -> Image.Image:
    """Cut up to this share from each side, but stop short of the lungs.

    A film with next to nothing to spare gets a border instead, so that its framing still changes.
    """
    most = edit.amount
    spare = [min(max(each, 0), most) for each in _margins(image)]
    return _trimmed(image, *(spare if sum(spare) >= most / 2 else [-most / 2] * 4))


def crop_slice(image: Image.Image, edit: Perturbation) -> Image.Image:
    return _trimmed(image, *[min(edit.amount, _SLICE_TRIM)] * 4)


def _margins(image: Image.Image) -> list[float]:
    """Return the share of the image that is clear of the lungs: left, top, right and bottom.

    A lung is darker than what lies to its left and right, and reaches the middle half of the film.
    Whatever is as dark and touches it counts too, which only makes a crop smaller.
    """
    from scipy import ndimage  # slow to import, and only this edit needs it

    small = image.convert("L").resize((_GRID, _GRID), Image.Resampling.BOX)
    greys = np.asarray(small.filter(ImageFilter.MedianFilter(3)), int)
    left = np.maximum.accumulate(greys, axis=1)
    right = np.maximum.accumulate(greys[:, ::-1], axis=1)[:, ::-1]
    dark = np.minimum(left, right) - greys >= _VALLEY
    middle = np.pad(np.ones((_GRID // 2, _GRID // 2), bool), _GRID // 4)
    lungs = ndimage.binary_propagation(dark & middle, np.ones((5, 3), bool), dark)
    rows, columns = np.nonzero(lungs)
    if not len(rows):
        return [0.0] * 4
    cells = columns.min(), rows.min(), _GRID - 1 - columns.max(), _GRID - 1 - rows.max()
    return [float(each - _CLEARANCE) / _GRID for each in cells]


def _trimmed(
    image: Image.Image, left: float, top: float, right: float, bottom: float
) -> Image.Image:
    width, height = image.size
    start = math.trunc(left * width), math.trunc(top * height)
    end = width - math.trunc(right * width), height - math.trunc(bottom * height)
    return _fitted(image.crop((*start, *end)), image.size)


def _fitted(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    """Scale an image in proportion to fit this size, and centre it on black."""
    scale = min(size[0] / image.width, size[1] / image.height)
    return ImageOps.pad(image.resize(_scaled(image, scale), Image.Resampling.BICUBIC), size)


def _scaled(image: Image.Image, scale: float) -> tuple[int, int]:
    return max(round(image.width * scale), 1), max(round(image.height * scale), 1)


def _through(image: Image.Image, curve: NDArray[np.floating]) -> Image.Image:
    return image.point(np.rint(255 * curve).astype(int).tolist() * len(image.getbands()))
