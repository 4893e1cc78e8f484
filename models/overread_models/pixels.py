"""This module holds the steps of image preparation that families share."""

from typing import Any, TypeAlias, TypedDict

import numpy as np
from PIL.Image import Image, new

from overread.core.strips import pixel_hash
from overread_models.backends import Floats

Key: TypeAlias = str


class Scaling(TypedDict):
    """The settings that every image processor has: how it resamples, and how it scales levels."""

    resample: int
    rescale: float
    mean: list[float]
    std: list[float]


def scaling(images: Any) -> Scaling:
    """Return the resampling and scaling settings of one of transformers' image processors."""
    return {
        "resample": int(images.resample),
        "rescale": images.rescale_factor if images.do_rescale else 1.0,
        "mean": np.broadcast_to(images.image_mean if images.do_normalize else 0.0, 3).tolist(),
        "std": np.broadcast_to(images.image_std if images.do_normalize else 1.0, 3).tolist(),
    }


def normalised(image: Image, settings: Scaling) -> Floats:
    """Return an RGB image as scaled levels, in the shape [1, 3, height, width]."""
    levels = (np.arange(256) * settings["rescale"]).astype(np.float32)
    mean, std = np.array([settings["mean"], settings["std"]], np.float32)[:, :, None]
    tables = (levels - mean) / std
    bands = [table[np.asarray(band)] for table, band in zip(tables, image.split(), strict=True)]
    return np.stack(bands)[None]


def tiles(image: Image, side: int) -> list[list[Image]]:
    """Cut an image into rows of squares."""
    return [
        [image.crop((left, top, left + side, top + side)) for left in range(0, image.width, side)]
        for top in range(0, image.height, side)
    ]


def centred(image: Image, size: tuple[int, int], colour: tuple[int, ...] = (0, 0, 0)) -> Image:
    """Return the image in the middle of a larger canvas."""
    canvas = new("RGB", size, colour)
    canvas.paste(image, ((size[0] - image.width) // 2, (size[1] - image.height) // 2))
    return canvas


def key_of(image: Image) -> Key:
    """Return an RGB image's key. It is the pixels, since blanked images are often equal."""
    return pixel_hash(image)
