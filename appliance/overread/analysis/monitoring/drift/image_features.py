"""Measures a rendered image in a few plain ways, with no encoder."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from PIL import Image

MOST_IMAGES = 200
"""So many patients' images are measured, since decoding a film takes a tenth of a second."""

_GRID = 120
_PATCH = 512
"""Noise is measured at full resolution, in a central square of this side."""


class Feature(NamedTuple):
    """A measure of an image, in whole steps.

    Attributes:
        tolerance: A shift of up to this many steps does not matter.
        lower: What an image is like when it measures less, and `higher` when it measures more.
    """

    tolerance: int
    lower: str
    higher: str


FEATURES: Mapping[str, Feature] = {
    "brightness": Feature(4, "darker overall", "brighter overall"),
    "contrast": Feature(3, "lower in contrast", "higher in contrast"),
    "centre against edges": Feature(
        6, "brighter at the edges (as when inverted or cropped)", "darker at the edges"
    ),
    "top against bottom": Feature(6, "brighter at the bottom", "brighter at the top"),
    "left against right": Feature(6, "brighter on the right", "brighter on the left"),
    "pure black or white": Feature(3, "less padded or clipped", "more padded or clipped"),
    "noise": Feature(3, "smoother", "noisier or sharper"),
    "size": Feature(2, "smaller", "larger"),
    "shape": Feature(1, "narrower", "wider"),
}


def measure(image: Image.Image) -> dict[str, int]:
    """Return an image's steps on each of the `FEATURES`."""
    grey = image if image.mode == "L" else image.convert("L")
    small = np.asarray(grey.resize((_GRID, _GRID), Image.Resampling.BOX), np.float64)
    # Regions are compared in fiftieths of the image's contrast, so that exposure matters little.
    contrast = float(small.std())
    scaled = 50 * (small - small.mean()) / max(contrast, 1)
    edge, half = _GRID // 10, _GRID // 2
    is_edge = np.pad(np.zeros((_GRID - 2 * edge,) * 2, bool), edge, constant_values=True)
    inner = scaled[2 * edge : -2 * edge, 2 * edge : -2 * edge]
    left, right = np.hsplit(inner, 2)
    steps = {
        "brightness": small.mean(),
        "contrast": contrast,
        "centre against edges": scaled[:, half - edge : half + edge][edge:-edge].mean()
        - scaled[is_edge].mean(),
        "top against bottom": scaled[:half].mean() - scaled[half:].mean(),
        "left against right": left.mean() - right.mean(),
        "pure black or white": 100 * np.mean((small <= 1) | (small >= 254)),
        "noise": 16 * math.log2(0.25 + _noise(grey)),
        "size": 8 * math.log2(image.width * image.height),
        "shape": 16 * math.log2(image.width / image.height),
    }
    return {name: round(float(steps[name])) for name in FEATURES}


def histograms(images: Iterable[Image.Image]) -> dict[str, dict[int, int]]:
    """Count the images at each step of each feature. Only one is held at a time."""
    counts: dict[str, Counter[int]] = defaultdict(Counter)
    for steps in map(measure, images):
        for name, step in steps.items():
            counts[name][step] += 1
    return {name: dict(sorted(own.items())) for name, own in counts.items()}


def _noise(grey: Image.Image) -> float:
    """Estimate the standard deviation of the noise, in greys, by Immerkaer's method."""
    left, top = (max(side - _PATCH, 0) // 2 for side in grey.size)
    patch = np.asarray(grey.crop((left, top, grey.width - left, grey.height - top)), np.int16)
    response = np.diff(np.diff(patch, 2, axis=0), 2, axis=1)
    return math.sqrt(math.pi / 2) * float(np.abs(response).mean()) / 6 if response.size else 0
