"""Which slice of each volume is in view, and through which window."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from overread.analysis.cases.image_stacks import Stack, listed
from overread.core.cohort import ImageRef
from overread.core.study import Window


class ImageSet(NamedTuple):
    """Images that belong together, such as one request's. `study` is all that their case has."""

    title: str = ""
    stacks: Sequence[Stack] = ()
    study: Sequence[Stack] = ()


class InView(NamedTuple):
    """The image of a stack that is in view. `details` are what its name does not say."""

    image: ImageRef
    name: str
    details: str


@dataclass
class Viewing:
    """All volumes on a screen move together, whatever their lengths.

    Attributes:
        depth: From 0 at a volume's first slice to 1 at its last.
        window: 0 for slices as they were sent, and otherwise which of `greys`, from 1.
    """

    depth: float = 0.5
    window: int = 0

    def in_view(self, stack: Stack) -> InView:
        place = self._place(stack)
        image, windowing = stack.images[place], ""
        if image.slice:
            windows = image.slice.windows
            if self.window and (others := greys(stack)):
                windows = (others[(self.window - 1) % len(others)],)
            windowing = stack.windowing(windows) if len(windows) == 1 else "3 windows as colours"
            if windows != image.slice.windows:
                windowing += " (not as sent)"
            image = replace(image, slice=replace(image.slice, windows=windows))
        return InView(image, stack.name, listed(*stack.notes, stack.position(place), windowing))

    def step(self, stacks: Sequence[Stack], by: int) -> None:
        """Move by this many slices of the longest stack."""
        longest = max(stacks, key=lambda stack: len(stack.images), default=None)
        if longest and len(longest.images) > 1:
            place = max(0, min(self._place(longest) + by, len(longest.images) - 1))
            self.depth = _depths(longest)[place]

    def next_window(self, stacks: Sequence[Stack]) -> None:
        self.window = (self.window + 1) % (1 + max((len(greys(s)) for s in stacks), default=0))

    def _place(self, stack: Stack) -> int:
        distances = [abs(depth - self.depth) for depth in _depths(stack)]
        return distances.index(min(distances))


def greys(stack: Stack) -> list[Window]:
    """Return the other windows for a volume: each colour's, and then the series' own."""
    known = [*stack.windows, *([stack.volume.window] if stack.volume else [])]
    return [window for window in dict.fromkeys(known) if (window,) != stack.windows]


def _depths(stack: Stack) -> list[float]:
    places = [image.slice.index if image.slice else 0 for image in stack.images]
    last = stack.volume.slices - 1 if stack.volume else places[-1]
    return [place / max(last, 1) for place in places]
