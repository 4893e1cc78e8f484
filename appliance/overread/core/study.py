"""The parts of a whole study: its further radiographs, its volume and its prior.

Each names a stored image by its digest.
"""

from dataclasses import dataclass, field
from typing import TypeAlias

FRONTAL = ("PA", "AP", "FRONTAL")
LATERAL = ("LL", "RL", "LATERAL")

Window: TypeAlias = tuple[float, float]
"""The values that are shown as black and as white."""


@dataclass(frozen=True, slots=True)
class Film:
    """A diagnostic radiograph. `view` is its code, such as PA, or is empty."""

    digest: str
    view: str = ""


@dataclass(frozen=True, slots=True)
class Volume:
    """A CT or MR series, stored slice by slice in order of position, with its values intact.

    Attributes:
        window: The window for a profile that gives none.
        is_hounsfield: Its values are Hounsfield units, so a profile's windows apply to it.
        plane: `axial`, `coronal` or `sagittal`, whichever is nearest, or empty.
    """

    digest: str
    slices: int
    window: Window
    is_hounsfield: bool
    plane: str = ""


@dataclass(frozen=True, slots=True)
class Prior:
    """The patient's latest earlier study of the same kind.

    Attributes:
        film: That study's main image.
        date: In ISO 8601.
        labels: Each finding that it has a label for, with yes or no.
    """

    film: Film
    date: str = field(repr=False)
    volume: Volume | None = None
    labels: tuple[tuple[str, str], ...] = field(default=(), repr=False)

    @property
    def digests(self) -> list[str]:
        return [self.film.digest, *([self.volume.digest] if self.volume else [])]
