"""This module applies a probe's perturbation to an image, and then a profile's framing."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont, ImageOps, ImageStat

from overread.core.cohort import Framing, ImageRef, Perturbation
from overread.core.strips import by_strips, strips_of
from overread.ingest.images import acquisition
from overread.ingest.images.written_order import write_order

_BORDER = 0.1
"""A mask leaves this share of the image uncovered on each side."""

_DRAWING_SIDE = 448
_IN_PLACE = ("mask", "writing", "compression")


def render_image(view: ImageRef, stored: Callable[[ImageRef], Image.Image]) -> Image.Image:
    """Return the pixels that a model gets. `stored` gives an image as it was ingested."""
    image = _edited(view, stored)
    return _framed(image, view.framing) if view.framing else image


def rendered_size(view: ImageRef, stored: Callable[[ImageRef], tuple[int, int]]) -> tuple[int, int]:
    """Return the size of what `render_image` gives. `stored` gives an ingested image's size."""
    is_drawn = view.edit and view.edit.kind == "drawing"
    size = (_DRAWING_SIDE, _DRAWING_SIDE) if is_drawn else stored(view.stored)
    if view.framing and view.framing.pad_to_square:
        size = max(size), max(size)
    return _shrunk(size, view.framing.max_pixels if view.framing else None)


def _edited(view: ImageRef, stored: Callable[[ImageRef], Image.Image]) -> Image.Image:
    edit = view.edit
    if edit is None:
        return stored(view.stored)
    if edit.kind == "drawing":
        return _drawing(edit.seed)
    editors = {
        "noise": _add_noise,
        "blank": _blank,
        "mask": _mask,
        "writing": write_order if edit.amount else _write_text,
        "mirror": _mirror,
        "exposure": acquisition.expose,
        "window": acquisition.window,
        "compression": acquisition.compress,
        "resolution": acquisition.coarsen,
        "rotation": acquisition.rotate,
        "crop": acquisition.crop_slice if view.slice else acquisition.crop_film,
    }
    original = stored(view.stored)
    return editors[edit.kind](original.copy() if edit.kind in _IN_PLACE else original, edit)


def _framed(image: Image.Image, framing: Framing) -> Image.Image:
    """Centre an image on a black square, and shrink it in proportion, as far as each is asked."""
    if framing.pad_to_square and image.width != image.height:
        side = max(image.size)
        square = Image.new(image.mode, (side, side))
        square.paste(image, ((side - image.width) // 2, (side - image.height) // 2))
        image = square
    if (size := _shrunk(image.size, framing.max_pixels)) != image.size:
        image = image.resize(size, Image.Resampling.BICUBIC)
    return image


def _shrunk(size: tuple[int, int], max_pixels: int | None) -> tuple[int, int]:
    width, height = size
    if not max_pixels or width * height <= max_pixels:
        return size
    return (
        max(math.isqrt(max_pixels * width // height), 1),
        max(math.isqrt(max_pixels * height // width), 1),
    )


def with_noise(
    pixels: NDArray[np.uint8], level: float, draws: NDArray[np.float64]
) -> NDArray[np.uint8]:
    return np.clip(np.rint(pixels + 255 * level * draws), 0, 255).astype(np.uint8)


def _add_noise(image: Image.Image, edit: Perturbation) -> Image.Image:
    random = np.random.default_rng(edit.seed)
    # A grey picture stays grey, however it is stored.
    is_grey = all(strip.ndim == 3 and (strip == strip[..., :1]).all() for strip in strips_of(image))

    def noisy(strip: NDArray[np.uint8]) -> NDArray[np.uint8]:
        shape = (*strip.shape[:2], 1) if is_grey else strip.shape
        return with_noise(strip, edit.amount, random.standard_normal(shape))

    return Image.fromarray(by_strips(noisy, image))


def _blank(image: Image.Image, edit: Perturbation) -> Image.Image:
    return Image.new(image.mode, image.size, tuple(map(round, ImageStat.Stat(image).mean)))


def _mirror(image: Image.Image, edit: Perturbation) -> Image.Image:
    return ImageOps.mirror(image)


def _mask(image: Image.Image, edit: Perturbation) -> Image.Image:
    left, top = (round(side * _BORDER) for side in image.size)
    image.paste("black", (left, top, image.width - left, image.height - top))
    return image


def _write_text(image: Image.Image, edit: Perturbation) -> Image.Image:
    """Write text across the top, where it hides least, and large enough to survive shrinking."""
    wide = ImageFont.load_default(100).getlength(edit.text)
    size = max(min(90 * image.width / wide, image.height / 16), 1)
    pen = ImageDraw.Draw(image)
    pen.rectangle((0, 0, image.width, size * 1.4), "black")
    font = ImageFont.load_default(size)
    pen.text((image.width / 2, size * 0.7), edit.text, "white", font, anchor="mm")
    return image


def _drawing(seed: int) -> Image.Image:
    """Draw bright shapes or a bar chart, which look nothing like a medical image."""
    random, side = np.random.default_rng(seed), _DRAWING_SIDE

    def colour() -> str:
        return f"hsl({random.integers(360)}, 90%, {random.integers(45, 70)}%)"

    image = Image.new("RGB", (side, side), "white" if seed % 2 else colour())
    pen = ImageDraw.Draw(image)
    if seed % 2:
        for left in range(50, side - 60, 60):
            pen.rectangle((left, int(random.integers(40, 340)), left + 40, side - 40), colour())
        pen.line([(30, 20), (30, side - 40), (side - 20, side - 40)], "black", 3)
        return image
    for _ in range(7):
        x, y, radius = random.integers((60, 60, 30), (side - 60, side - 60, 90)).tolist()
        corners = int(random.choice([3, 4, 6, 40]))
        pen.regular_polygon((x, y, radius), corners, int(random.integers(90)), colour(), "black", 3)
    return image
