"""This module reads PNG and JPEG files. None of their metadata is kept."""

import hashlib
import warnings
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageOps

from overread.core.strips import by_strips, is_uniform, strips, strips_of
from overread.ingest import limits
from overread.ingest.exclusion import Excluded, Reason
from overread.ingest.images.header import Header
from overread.ingest.images.render import Picture

SUFFIXES = (".png", ".jpg", ".jpeg")
_FORMATS = ["PNG", "JPEG"]
_SIGNATURES = (b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff")

# The limit that applies is our own, and Pillow's warnings can quote metadata.
warnings.filterwarnings("ignore", module="PIL")


def is_picture(name: str, stream: BinaryIO) -> bool:
    """Return whether both the name and the content are a picture's.

    The name matters, since exports hold thumbnails that are called `.dcm`.
    """
    start = stream.read(132)
    stream.seek(0)
    named = name.lower().endswith(SUFFIXES)
    return named and start.startswith(_SIGNATURES) and start[128:] != b"DICM"


def picture_header(stream: BinaryIO) -> Header:
    """Return a picture's header, in which the hash of the file stands in for a UID."""
    content = hashlib.sha256()
    while block := stream.read(limits.MIB):
        content.update(block)
    stream.seek(0)
    return Header(keys={"image": content.hexdigest()}, dicom=False, samples=_samples(stream))


def _samples(stream: BinaryIO) -> int:
    """Return how many values a picture has, or 0 if rendering will find what is wrong with it."""
    try:
        opened = Image.open(stream, formats=_FORMATS)
    except (OSError, ValueError, Image.DecompressionBombError):
        return 0
    finally:
        stream.seek(0)
    return opened.width * opened.height * len(opened.getbands())


def render_picture(stream: BinaryIO) -> Picture:
    try:
        image: Image.Image = Image.open(stream, formats=_FORMATS)
        if image.width * image.height > limits.PIXELS:
            raise Excluded(Reason.TOO_LARGE)
        ImageOps.exif_transpose(image, in_place=True)
    except Image.DecompressionBombError:
        raise Excluded(Reason.TOO_LARGE) from None
    except OSError as error:
        cut = "truncated" in str(error).lower()
        raise Excluded(Reason.TRUNCATED if cut else Reason.UNDECODABLE) from None

    if image.mode.startswith("I"):  # 16 bits and no window: min-max, as for DICOM
        ends = [end for strip in strips_of(image) for end in (int(strip.min()), int(strip.max()))]
        low, high = min(ends), max(ends)
        table = np.rint((np.arange(high + 1) - low).clip(0) * (255 / max(high - low, 1)))
        image = Image.fromarray(by_strips(table.astype(np.uint8).take, image))
    else:
        image = _flattened(image)
    if is_uniform(image):
        raise Excluded(Reason.BLANK)
    return Picture(image)


def _flattened(image: Image.Image) -> Image.Image:
    """Return a grey or an RGB copy with no metadata. What is transparent shows black."""
    flat = Image.new("L" if image.mode in ("1", "L", "LA") else "RGB", image.size)
    for rows in strips(image.height, image.width):
        strip = image.crop((0, rows.start, image.width, rows.stop))
        if image.has_transparency_data:
            black = Image.new("RGBA", strip.size, "black")
            strip = Image.alpha_composite(black, strip.convert("RGBA"))
        flat.paste(strip.convert(flat.mode), (0, rows.start))
    return flat
