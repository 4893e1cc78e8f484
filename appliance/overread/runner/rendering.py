"""Renders the images of a sweep's calls, and bounds the pixels that are in memory at once."""

import math
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache

from PIL.Image import Image

from overread.core.cohort import ImageRef
from overread.core.messages import Images, Request
from overread.ingest.images.edits import render_image, rendered_size
from overread.ingest.limits import PIXELS_IN_FLIGHT

LEAST_PER_CALL = 32_000_000
"""However many calls there are at once, each has room for four films of 3000 x 2500."""


class Renderer:
    """Renders on a thread of its own. Its methods, and `stored`, are called from one other."""

    def __init__(self, stored: Callable[[ImageRef], Image], calls_at_once: int) -> None:
        self._stored, self._thread = stored, ThreadPoolExecutor(1)
        self._share = max(PIXELS_IN_FLIGHT // calls_at_once, LEAST_PER_CALL)
        self._most = self._share * calls_at_once
        self._size = lru_cache(4096)(lambda ref: stored(ref).size)

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    def pixels(self, ref: ImageRef) -> int:
        """Return the pixels of an image as the model gets it."""
        return math.prod(rendered_size(ref, self._stored_size))

    def parts(self, requests: Sequence[Request]) -> list[Sequence[Request]]:
        """Divide requests into calls that each fit their share. A request is never divided."""
        if self._cost(_shown(requests)) <= self._share:
            return [requests] if requests else []
        by_images: dict[tuple[ImageRef, ...], list[Request]] = {}
        for request in requests:
            by_images.setdefault(tuple(request.images), []).append(request)
        parts: list[list[Request]] = [[]]
        held: set[ImageRef] = set()
        for images, alike in by_images.items():
            if held and not held >= {*images} and self._cost({*held, *images}) > self._share:
                parts.append([])
                held = set()
            parts[-1] += alike
            held.update(images)
        return list(parts)

    def has_room(self, call: Sequence[Request], in_flight: Sequence[Sequence[Request]]) -> bool:
        """Say whether a call may start beside these. One of any size may start alone."""
        costs = (self._cost(_shown(each)) for each in (call, *in_flight))
        return not in_flight or sum(costs) <= self._most

    def start(
        self,
        held: dict[ImageRef, Future[Image]],
        call: Sequence[Request],
        *,
        ahead: Sequence[Request],
    ) -> dict[ImageRef, Future[Image]]:
        """Begin to render a call's images and return them, and also the next call's if those fit.

        `held` has a batch's images. It keeps earlier ones, for later turns, while there is room.
        """
        shown, coming = _shown(call), _shown(ahead)
        refs = shown | coming if self._cost(coming) <= self._share else shown
        if self._cost(held.keys() | refs) > self._share:
            for ref in held.keys() - refs:
                del held[ref]
        new = [ref for ref in refs if ref not in held]
        stored = {original: self._stored(original) for original in _originals(new)}
        for ref in new:
            own = {original: stored[original] for original in _originals([ref])}
            held[ref] = self._thread.submit(_render, ref, own)
        return {ref: held[ref] for ref in shown}

    def _cost(self, refs: Iterable[ImageRef]) -> int:
        """Return the pixels of these images, with those of the stored ones that they come from."""
        shown = set(refs)
        return sum(map(self.pixels, shown | _originals(shown)))

    def _stored_size(self, ref: ImageRef) -> tuple[int, int]:
        first = ref.slice and replace(ref.slice, index=0)  # a volume's slices are of one size
        return self._size(replace(ref, slice=first) if first else ref)


def _shown(requests: Iterable[Request]) -> dict[ImageRef, None]:
    return dict.fromkeys(image for request in requests for image in request.images)


def _originals(refs: Iterable[ImageRef]) -> set[ImageRef]:
    return {ref.stored for ref in refs if ref.digest}


def _render(ref: ImageRef, stored: Images) -> Image:
    image = render_image(ref, stored.__getitem__)
    image.load()
    return image
