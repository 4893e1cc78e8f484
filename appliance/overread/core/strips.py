"""Works through an image a few rows at a time, so that no step makes a wide copy of all of it."""

import hashlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

STRIP_PIXELS = 1 << 18


def strips(height: int, width: int) -> Iterator[slice]:
    """Yield the rows of each strip, from the top."""
    rows = max(STRIP_PIXELS // max(width, 1), 1)
    return (slice(top, min(top + rows, height)) for top in range(0, height, rows))


def strips_of(pixels: NDArray[Any] | Image.Image) -> Iterator[NDArray[Any]]:
    if isinstance(pixels, Image.Image):
        boxes = ((0, rows.start, pixels.width, rows.stop) for rows in strips(*pixels.size[::-1]))
        return (np.asarray(pixels.crop(box)) for box in boxes)
    return (pixels[rows] for rows in strips(*pixels.shape[:2]))


def by_strips(
    convert: Callable[[NDArray[Any]], NDArray[Any]], pixels: NDArray[Any] | Image.Image
) -> NDArray[Any]:
    """Return what `convert` would make of all the pixels. It must treat each row by itself."""
    height = pixels.height if isinstance(pixels, Image.Image) else len(pixels)
    whole, top = np.empty(0), 0
    for strip in map(convert, strips_of(pixels)):
        if not top:
            whole = np.empty((height, *strip.shape[1:]), strip.dtype)
        whole[top : top + len(strip)] = strip
        top += len(strip)
    return whole


def pixel_hash(image: Image.Image) -> str:
    """Return the SHA-256 of an image's mode, size and pixels."""
    content = hashlib.sha256(f"{image.mode} {image.width} {image.height} ".encode())
    for strip in strips_of(image):
        content.update(strip.data)
    return content.hexdigest()


def is_uniform(pixels: NDArray[Any] | Image.Image) -> bool:
    first = next(strips_of(pixels))[0, 0]
    return all((strip == first).all() for strip in strips_of(pixels))
