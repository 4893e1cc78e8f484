"""This module finds lines of writing in a picture: small, sharp, even marks on one baseline."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

LONG_LINE = 15
TWO_LINES = 19
MANY_MARKS = 24

_WORD = 5
_FOOTER = 20
_CREDITS = 36
_SIDE = 1600
_STROKE = 9
_CONTRAST = 70
_NEARLY_WHITE = 225
_MOST_MARKS = 2000


class Box(NamedTuple):
    """A box, in pixels from the top left. `right` and `bottom` lie just outside it."""

    left: int
    top: int
    right: int
    bottom: int


class Line(NamedTuple):
    box: Box
    marks: int


def without_credits(lines: list[Line], image: Image.Image) -> list[Line]:
    """Drop the footer of credits that teaching files have, in the smallest legible type."""
    footer = [line for line in lines if line.box.top >= image.height - _FOOTER]
    credited = any(line.marks >= _CREDITS and _height(line.box) < 10 for line in footer)
    return [line for line in lines if not (credited and line in footer)]


def is_much(lines: list[Line]) -> bool:
    """Return whether there is more writing than a marker's word or two."""
    return (
        any(line.marks >= LONG_LINE for line in lines)
        or sum(line.marks for line in lines) >= MANY_MARKS
        or any(a.marks + b.marks >= TWO_LINES for a in lines for b in lines if _under(a.box, b.box))
    )


def _under(upper: Box, lower: Box) -> bool:
    beside = upper.left < lower.right and lower.left < upper.right
    return beside and upper.top < lower.top <= upper.bottom + 1.5 * _height(upper)


def lines_of(image: Image.Image) -> list[Line]:
    """Return the horizontal lines of a word or more, light on dark or dark on light."""
    scale = -(-max(image.size) // _SIDE)
    grey = np.asarray(image.convert("L").reduce(scale))
    found = [
        line
        for ink in map(_ink, (grey, ~grey))
        for line in _lines(_marks(ink))
        if _stands_out(line, ink)
    ]
    # The gaps between letters look like marks of the other shade.
    kept: list[Line] = []
    for line in sorted(found, key=lambda line: -line.marks):
        if not any(_overlap(line.box, other.box) for other in kept):
            kept.append(line)
    return [Line(Box(*(edge * scale for edge in line.box)), line.marks) for line in kept]


def _overlap(one: Box, other: Box) -> bool:
    middle = (one.top + one.bottom) / 2
    return one.left < other.right and other.left < one.right and other.top <= middle < other.bottom


def _spread(grey: NDArray[np.uint8], extreme: np.ufunc) -> NDArray[np.uint8]:
    """Return the minimum or maximum within `_STROKE` pixels, ten times faster than scipy does."""
    grey = np.pad(grey, _STROKE // 2, mode="edge")
    for step in (1, 2, 4, 1):
        grey = extreme(grey[step:], grey[:-step])
        grey = extreme(grey[:, step:], grey[:, :-step])
    return grey


def _ink(grey: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Return a mask of the strokes that are thin and lighter than their surroundings."""
    relief = grey - _spread(_spread(grey, np.minimum), np.maximum)
    # Over bone or the abdomen, even pure white stands out only a little.
    stark = (relief >= _CONTRAST) | ((relief >= _CONTRAST // 3) & (grey >= _NEARLY_WHITE))
    return stark & (relief > _spread(relief, np.maximum) // 2)


def _stands_out(line: Line, ink: NDArray[np.bool_]) -> bool:
    """Return whether a line has a clear row just above or below it, which noise has not."""
    left, top, right, bottom = line.box
    rows = np.pad(ink[:, left:right].mean(axis=1), 2)[top : bottom + 4]
    close_set = right - left <= 2 * line.marks * _height(line.box)
    return close_set and bool(min(rows[:2].mean(), rows[-2:].mean()) < rows[2:-2].mean() / 4)


def _marks(ink: NDArray[np.bool_]) -> list[Box]:
    """Return the boxes of the shapes that have a letter's size and proportions."""
    rows = np.flatnonzero(ndimage.binary_dilation(ink.any(axis=1)))
    if not len(rows):
        return []
    shapes, _ = ndimage.label(ink[rows], np.ones((3, 3)))
    boxes = (
        Box(across.start, int(rows[down.start]), across.stop, int(rows[down.stop - 1]) + 1)
        for down, across in ndimage.find_objects(shapes)
    )
    marks = [b for b in boxes if 5 <= b.bottom - b.top <= 64 and b.right - b.left <= 6 * _height(b)]
    if len(marks) > _MOST_MARKS:  # a texture; writing is most likely near the top and the bottom
        marks = marks[: _MOST_MARKS // 2] + marks[-_MOST_MARKS // 2 :]
    return marks


def _height(box: Box) -> int:
    return box.bottom - box.top


def _lines(marks: list[Box]) -> list[Line]:
    """Group neighbouring marks that share a baseline into lines."""
    chains: dict[int, list[list[Box]]] = {}
    for mark in sorted(marks):
        near = (c for step in (0, -1, 1) for c in chains.get(mark.bottom + step, ()))
        chain = next((chain for chain in near if _follows(chain[-1], mark)), None)
        if chain is None:
            chains.setdefault(mark.bottom, []).append([mark])
        else:
            chain.append(mark)
    lines = (_line(chain) for level in chains.values() for chain in level if len(chain) >= 3)
    return [line for line in lines if line.marks >= _WORD]


def _follows(last: Box, mark: Box) -> bool:
    small, tall = sorted((_height(last), _height(mark)))
    return tall <= 1.6 * small and -2 <= mark.left - last.right <= 3 * tall


def _line(chain: list[Box]) -> Line:
    lefts, tops, rights, bottoms = zip(*chain, strict=True)
    # Small letters run together, so a wide mark counts as several.
    marks = sum(max(round((mark.right - mark.left) / _height(mark) - 0.2), 1) for mark in chain)
    return Line(Box(min(lefts), min(tops), max(rights), max(bottoms)), marks)
