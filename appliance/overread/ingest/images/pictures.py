"""This module reads PNG and JPEG files. None of their metadata is kept."""

import hashlib
import warnings
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageOps

from overread.ingest import limits
from overread.ingest.exclusion import Excluded, Reason
from overread.ingest.images.header import Header
from overread.ingest.images.render import Picture

SUFFIXES = (".png", ".jpg", ".jpeg")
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
    return Header(keys={"image": content.hexdigest()}, dicom=False)


def render_picture(stream: BinaryIO) -> Picture:
    try:
        opened = Image.open(stream, formats=["PNG", "JPEG"])
        if opened.width * opened.height > limits.PIXELS:
            raise Excluded(Reason.TOO_LARGE)
        image = ImageOps.exif_transpose(opened)
    except Image.DecompressionBombError:
        raise Excluded(Reason.TOO_LARGE) from None
    except OSError as error:
        cut = "truncated" in str(error).lower()
        raise Excluded(Reason.TRUNCATED if cut else Reason.UNDECODABLE) from None

    if image.mode.startswith("I"):  # 16 bits and no window: min-max, as for DICOM
        values = np.asarray(image)
        low, high = int(values.min()), int(values.max())
        table = np.rint((np.arange(high + 1) - low).clip(0) * (255 / max(high - low, 1)))
        image = Image.fromarray(table.astype(np.uint8)[values])
    else:
        mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
        if image.has_transparency_data:  # on black, as a viewer would show it
            image = Image.alpha_composite(
                Image.new("RGBA", image.size, "black"), image.convert("RGBA")
            )
        image = Image.fromarray(np.asarray(image.convert(mode)))
    pixels = np.asarray(image)
    if (pixels == pixels[0, 0]).all():
        raise Excluded(Reason.BLANK)
    return Picture(image)
