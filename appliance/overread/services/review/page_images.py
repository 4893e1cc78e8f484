"""This module encodes the images of a review page, each once, up to the page's limit."""

import io
from collections.abc import Sequence
from typing import Any

from PIL import Image

from overread.analysis.cases.image_stacks import Stack, listed
from overread.analysis.overview.words import capitalised
from overread.core.cohort import ImageRef
from overread.core.text import printable
from overread.services.audit.image_loading import load_image
from overread.vault.store import Vault

LONGEST_SIDE = 2048
_LOSSLESS_PIXELS = 1024 * 1024
_BLOCK_BYTES = 100
"""What a block's tags, nonce and authentication tag add to it."""


class PageImages:
    """The images of one page. Each has a block of its own, so it is decrypted only when shown.

    `room` is how many more bytes of the page they may take.
    """

    def __init__(self, vault: Vault, room: int) -> None:
        self._vault, self._room = vault, room
        self._blocks: dict[ImageRef, str | None] = {}
        self._numbers: dict[Stack, int] = {}

    def add(self, stacks: Sequence[Stack]) -> list[tuple[str, bytes]] | None:
        """Return the named blocks of those images that are new, or None if they do not all fit."""
        refs = dict.fromkeys(ref for stack in stacks for ref in stack.images)
        names: dict[ImageRef, str | None] = {}
        new, room = [], self._room
        for ref in (ref for ref in refs if ref not in self._blocks):
            name, names[ref] = f"image-{len(self._blocks) + len(names)}", None
            if image := load_image(self._vault, ref):
                names[ref], content = name, _encoded(image, is_slice=bool(ref.slice))
                new.append((name, content))
                room -= len(content) * 4 // 3 + _BLOCK_BYTES  # in Base64
            if room < 0:
                return None
        self._blocks, self._room = self._blocks | names, room
        return new

    def numbers(self, stacks: Sequence[Stack]) -> list[int]:
        """Return the places in `stacks` of these, whose images have been added."""
        return [self._numbers.setdefault(stack, len(self._numbers)) for stack in stacks]

    @property
    def stacks(self) -> list[dict[str, Any]]:
        """Each stack as the page's script takes it. An erased image has no block."""
        return [
            {
                "name": printable(stack.name),
                "notes": listed(*stack.notes),
                "images": [self._blocks[ref] for ref in stack.images],
                "positions": [_position(stack, place) for place in range(len(stack.images))],
                "greys": [stack.windowing([w]) for w in stack.windows if len(stack.windows) > 1],
            }
            for stack in self._numbers
        ]


def _position(stack: Stack, place: int) -> str:
    """Say which slice this is. A colour slice's windows are in the page's menu."""
    window = stack.windowing(stack.windows) if len(stack.windows) == 1 else ""
    return capitalised(listed(stack.position(place), window))


def _encoded(image: Image.Image, *, is_slice: bool) -> bytes:
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE), Image.Resampling.LANCZOS)
    stream = io.BytesIO()
    if is_slice:
        # With no subsampling, each colour can still be read alone as its window.
        image.save(stream, "JPEG", quality=90, subsampling=0, optimize=True)
    else:
        lossless = image.width * image.height <= _LOSSLESS_PIXELS
        image.save(stream, "PNG" if lossless else "JPEG", quality=92)
    return stream.getvalue()
