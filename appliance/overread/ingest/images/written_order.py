"""Writes an order along the top or the bottom edge of an image, where it hides least."""

import math
import textwrap
from itertools import product

from PIL import Image, ImageDraw, ImageFont

from overread.core.cohort import Perturbation

_PLACES = tuple(product((0, 0.5, 1), (0, 1)))
"""Where the text lies, across and down, as shares of the room that it leaves."""

_INKS = (("white", "black"), ("black", "white"), ("#b4b4b4", "#3c3c3c"))
"""The text's colour and its ground. The faintest has a contrast of over 5 to 1."""

_LEAST_LEGIBLE = 10
"""The size in pixels that letters keep, if a quarter of the image's height allows it."""

_LINE = 1.25
_USUAL_SHARE, _LARGEST_SHARE = 1 / 8, 1 / 4


def write_order(image: Image.Image, edit: Perturbation) -> Image.Image:
    """Write the text whole and inside the image, on a plain ground.

    `amount` is the size of its letters as a share of the image's side. `seed` picks its place and
    its contrast.
    """
    ink, place = divmod(edit.seed % (len(_INKS) * len(_PLACES)), len(_PLACES))
    (across, down), (colour, ground) = _PLACES[place], _INKS[ink]
    size, lines = _fitted(edit.text, edit.amount, image.width, image.height)
    font, margin = ImageFont.load_default(size), size // 4
    width = math.ceil(max(map(font.getlength, lines))) + 2 * margin
    height = math.ceil(len(lines) * size * _LINE)
    left, top = int((image.width - width) * across), (image.height - height) * down
    pen = ImageDraw.Draw(image)
    pen.rectangle((left, top, left + width - 1, top + height - 1), ground)
    for number, line in enumerate(lines):
        middle = top + (number + 0.5) * size * _LINE
        pen.text((left + margin, middle), line, colour, font, anchor="lm")
    return image


def _fitted(text: str, share: float, width: int, height: int) -> tuple[int, list[str]]:
    """Return the largest size, up to the one asked for, at which the text fits, and its lines."""
    wanted = max(round(share * math.sqrt(width * height)), _LEAST_LEGIBLE)
    for size in range(wanted, 0, -1):
        room = height * (_USUAL_SHARE if size > _LEAST_LEGIBLE else _LARGEST_SHARE)
        font = ImageFont.load_default(size)
        for count in range(1, int(room / (size * _LINE)) + 1):
            lines = _in_lines(text, count)
            if max(map(font.getlength, lines)) + size / 2 + 1 <= width:
                return size, lines
    return 1, [text]


def _in_lines(text: str, most: int) -> list[str]:
    """Break the text between words into at most so many lines, of about one length."""
    widths = range(math.ceil(len(text) / most), len(text) + 1)
    broken = (textwrap.wrap(text, each, break_long_words=False) for each in widths)
    return next(lines for lines in broken if len(lines) <= most)
