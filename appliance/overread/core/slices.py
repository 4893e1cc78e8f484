"""One slice of a CT or MR series: its values, and what places it in a volume."""

import hashlib
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from overread.core.instance import QuarantineReason
from overread.core.study import Window
from overread.core.windowing import windowed


@dataclass(frozen=True, slots=True)
class PackedValues:
    """A slice's values as they are stored, with the digest of what that holds."""

    digest: str
    data: bytes = field(repr=False)


@dataclass(frozen=True, slots=True, repr=False)
class SliceValues:
    """A slice's values after the rescale, in the rows and columns of its file.

    Attributes:
        hidden: The pixels that are padding or behind a shutter, which any window shows as black.
        aspect: A pixel's height over its width.
    """

    values: NDArray[Any]
    hidden: NDArray[np.bool_] | None = None
    aspect: float = 1.0

    @property
    def extremes(self) -> Window | None:
        """The lowest and the highest value that is shown, or None if none is."""
        shown = self.values if self.hidden is None else self.values[~self.hidden]
        return (float(shown.min()), float(shown.max())) if shown.size else None

    def picture(self, windows: Sequence[Window]) -> Image.Image:
        """Return the slice through these windows, with square pixels."""
        image = windowed(self.values, windows)
        if self.hidden is not None:
            image.paste("black", mask=Image.fromarray(self.hidden))
        width, height = image.width * max(1 / self.aspect, 1), image.height * max(self.aspect, 1)
        return image.resize((round(width), round(height)), Image.Resampling.HAMMING)

    def packed(self) -> PackedValues:
        arrays: dict[str, Any] = {"values": self.values, "aspect": np.array(self.aspect)}
        if self.hidden is not None:
            arrays["hidden"] = self.hidden
        content = hashlib.sha256()
        for array in arrays.values():
            content.update(f"{array.dtype.str} {array.shape} ".encode())
            content.update(np.ascontiguousarray(array).data)
        np.savez(archive := io.BytesIO(), **arrays)
        data = imagecodecs.zstd_encode(archive.getbuffer(), level=1)
        return PackedValues(content.hexdigest(), bytes(data))

    @classmethod
    def unpacked(cls, data: bytes) -> "SliceValues":
        arrays = np.load(io.BytesIO(imagecodecs.zstd_decode(data)))
        return cls(arrays["values"], arrays.get("hidden"), float(arrays["aspect"]))

    def masked(self, covered: Image.Image) -> "SliceValues":
        """Return the slice without what is white in `covered`, which lies over its picture."""
        rows, columns = self.values.shape
        gone = np.asarray(covered.convert("F").resize((columns, rows), Image.Resampling.BOX)) > 0
        hidden = gone if self.hidden is None else gone | self.hidden
        return SliceValues(np.where(gone, 0, self.values), hidden, self.aspect)


@dataclass(frozen=True, slots=True)
class StudySlice:
    """A slice that a cohort was given, whether or not its study's volume has it.

    Attributes:
        uid: Its file's SOP Instance UID. This and `series` are stored as pseudonyms.
        axes: The directions of its rows and of its columns, in the patient (PS3.3 C.7.6.2.1.1).
        phase: What tells apart slices at one position: time, echo, b-value and acquisition.
        preference: The rank of its series by its description. The lowest is the best.
        window: Its file's. The ends are swapped if the lowest value is shown as white.
        original: The digest of its values as they came, or empty if they are damaged.
        content: The digest of its values as they are stored, after any masking.
    """

    uid: str
    frame: int
    series: str
    series_number: float
    instance_number: float
    position: tuple[float, ...]
    axes: tuple[float, ...]
    shape: tuple[int, ...]
    phase: tuple[float, ...] = ()
    preference: int = 0
    is_derived: bool = False
    is_hounsfield: bool = False
    is_inverted: bool = False
    window: Window | None = None
    extremes: Window | None = None
    hold: QuarantineReason | None = None
    original: str = ""
    content: str = ""
