"""Does a converted model answer as its source does?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image, ImageDraw

from overread.core.cohort import YES_NO, View
from overread.core.exchange import Generate, Images, NextToken, Reply, Request, Turn

TOLERANCE = 1e-3
"""The most that an option's log-probability may move."""

_WIDE, _TALL = View("parity-wide"), View("parity-tall")


@dataclass(frozen=True, slots=True)
class Parity:
    requests: int
    errors: int
    changed_texts: int
    max_log_probability_shift: float

    @property
    def passed(self) -> bool:
        close = self.max_log_probability_shift <= TOLERANCE
        return close and not self.errors and not self.changed_texts


def requests() -> list[Request]:
    """Options and text: with an image, without one, and over two turns."""
    closed = Turn("user", "Is there a pleural effusion? Answer yes or no.")
    follow_up = (closed, Turn("assistant", "Yes."), Turn("user", "Are you sure? Explain why."))
    asked = [
        Request((closed,), _WIDE, NextToken(YES_NO)),
        Request((Turn("user", "Describe this image."),), _WIDE, Generate(24)),
        Request(follow_up, _TALL, NextToken(YES_NO)),
        Request(follow_up, _TALL, Generate(16)),
    ]
    return [*asked, *(replace(request, image=None) for request in asked)]


def images() -> Images:
    """Two drawn pictures, neither square, so that resizing and tiling are under test too."""
    drawn = {}
    for view, (width, height), lung in ((_WIDE, (701, 523), "black"), (_TALL, (411, 640), "navy")):
        ramp = np.add.outer(np.arange(height) // 4, np.arange(width) // 9 % 32) + 40
        image = Image.fromarray(ramp.astype(np.uint8)).convert("RGB")
        pen = ImageDraw.Draw(image)
        pen.rectangle((width // 8, height // 6, width * 3 // 7, height * 4 // 5), fill=lung)
        pen.rectangle((width * 4 // 7, height // 6, width * 7 // 8, height * 3 // 5), fill=lung)
        drawn[view] = image
    return drawn


def compare(source: Sequence[Reply], converted: Sequence[Reply]) -> Parity:
    pairs = list(zip(source, converted, strict=True))
    sound = [(a, b) for a, b in pairs if not b.failed and np.isfinite(a.scores).all()]
    shifts = [abs(x - y) for a, b in sound for x, y in zip(a.scores, b.scores, strict=True)]
    return Parity(
        requests=len(pairs),
        errors=len(pairs) - len(sound),
        changed_texts=sum((a.text, a.finish) != (b.text, b.finish) for a, b in sound),
        max_log_probability_shift=max(shifts, default=0.0),
    )
