"""This module renders a DICOM frame as the 8-bit picture for a model. It draws no overlays."""

from dataclasses import dataclass, field
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydicom import Dataset
from pydicom.pixels.processing import apply_color_lut

from overread.core.case_notes import CaseNote
from overread.core.cohort import ImageRef
from overread.core.strips import by_strips, is_uniform, pixel_hash
from overread.ingest import limits
from overread.ingest.exclusion import Excluded, Reason
from overread.ingest.images.codecs import decode
from overread.ingest.images.dicom import for_frame, numbers, text
from overread.ingest.images.greyscale import to_greys
from overread.ingest.images.kinds import has_colour_marks
from overread.ingest.images.orientation import is_doubtful, turn_for
from overread.ingest.images.shutters import UnusableShutter, shuttered


@dataclass(frozen=True, slots=True)
class Picture:
    """A picture as a model is shown it.

    Attributes:
        unturned: The picture before it was turned, if it was. Its writing may read only that way.
        as_stored: Its hash with no shutter and no turn, if it has either. An earlier release
            stored it under that hash.
        colour_marks: Colour has been drawn on it.
    """

    image: Image.Image = field(repr=False)
    window_ignored: bool = False
    notes: tuple[CaseNote, ...] = ()
    unturned: Image.Image | None = field(default=None, repr=False)
    as_stored: ImageRef | None = None
    colour_marks: bool = False

    def view(self) -> ImageRef:
        return ImageRef(pixel_hash(self.image))

    def png(self) -> bytes:
        """Encode as PNG. On radiographs these settings beat Pillow's fastest in size and speed."""
        how = {"filter": imagecodecs.PNG.FILTER.UP, "strategy": imagecodecs.PNG.STRATEGY.RLE}
        return bytes(imagecodecs.png_encode(by_strips(np.asarray, self.image), level=1, **how))


def render(dataset: Dataset, frame: int = 0) -> Picture:
    return _displayed(dataset, frame, *_in_eight_bits(dataset, frame))


def _in_eight_bits(dataset: Dataset, frame: int) -> tuple[NDArray[np.uint8], bool]:
    """Return the pixels, and whether the file's window was ignored."""
    raw = decode(dataset, frame)
    if is_uniform(raw):
        raise Excluded(Reason.BLANK)
    if text(dataset, "PhotometricInterpretation").upper() == "PALETTE COLOR":
        return _palette(dataset, raw), False
    if raw.ndim == 3:
        return _eight_bits(raw, dataset.get("BitsStored") or dataset.BitsAllocated), False
    return to_greys(dataset, frame, raw)


def _displayed(
    dataset: Dataset, frame: int, pixels: NDArray[np.uint8], window_ignored: bool
) -> Picture:
    """Apply the shutter, and then the spatial steps, in the order of PS3.4 N.2."""
    aspect, notes = pixel_aspect(dataset, frame), []
    image = stored = _squared(Image.fromarray(pixels), aspect)
    try:
        if (hidden := shuttered(dataset, frame, pixels, aspect)) is not None:
            image = _squared(Image.fromarray(hidden), aspect)
            notes.append(CaseNote.SHUTTERED)
    except UnusableShutter:
        notes.append(CaseNote.SHUTTER_IGNORED)
    unturned = None
    if (turn := turn_for(dataset)) is not None:
        unturned, image = image, image.transpose(turn)
        notes.append(CaseNote.TURNED)
    elif is_doubtful(dataset):
        notes.append(CaseNote.ORIENTATION_DOUBTFUL)
    as_stored = None if image is stored else Picture(stored).view()
    marks = has_colour_marks(dataset, image)
    return Picture(image, window_ignored, tuple(notes), unturned, as_stored, marks)


def _palette(dataset: Dataset, indices: NDArray[Any]) -> NDArray[np.uint8]:
    colours = by_strips(lambda strip: apply_color_lut(strip, dataset)[..., :3], indices)
    return _eight_bits(colours, 16 if colours.max() > 255 else 8)


def _eight_bits(colours: NDArray[Any], bits: int) -> NDArray[np.uint8]:
    if bits == 8:
        return colours.astype(np.uint8, copy=False)
    top = (1 << bits) - 1
    step = np.float32(255 / top)
    return by_strips(lambda strip: np.rint((strip & top) * step).astype(np.uint8), colours)


def pixel_aspect(dataset: Dataset, frame: int) -> float:
    """Return a pixel's height over its width (PS3.3 10.7.1.3, C.7.6.3.1.7)."""
    for source, keyword in (
        (for_frame(dataset, frame, "PixelMeasuresSequence"), "PixelSpacing"),
        (dataset, "ImagerPixelSpacing"),
        (dataset, "PixelAspectRatio"),
    ):
        sides = numbers(source, keyword)
        if len(sides) == 2 and min(sides) > 0:
            return sides[0] / sides[1]
    return 1.0


def _squared(image: Image.Image, aspect: float) -> Image.Image:
    """Make the pixels square by stretching the coarser axis, so that no detail is lost."""
    size = round(image.width * max(1 / aspect, 1)), round(image.height * max(aspect, 1))
    if size[0] * size[1] > limits.PIXELS:
        raise Excluded(Reason.TOO_LARGE)
    return image if size == image.size else image.resize(size, Image.Resampling.HAMMING)
