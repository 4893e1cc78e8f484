"""Puts drawings and filler in place of a patient's data, for requests made before a run.

Nothing of a patient leaves this machine until the run is locked.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle

from PIL import Image

from overread.battery.probe import Setup
from overread.core.cohort import ImageRef, Perturbation
from overread.core.messages import Images, Request, Turn
from overread.ingest.images.edits import render_image
from overread_models.families import Size

_FILLER = "A drawing of shapes, no. 12, for a test. "
_MOST_IN_COLOUR = 16_000_000
"""A drawing of more pixels is grey, as a film is, since colour takes four times the memory."""


def drawings(sizes: Sequence[Size]) -> Images:
    """Return a different drawing for each of these sizes."""
    refs = [ImageRef("", Perturbation("drawing", seed=n + 1)) for n in range(len(sizes))]
    return {ref: _drawn(ref, size) for ref, size in zip(refs, sizes, strict=True)}


def _drawn(ref: ImageRef, size: Size) -> Image.Image:
    stored: Images = {}
    drawing = render_image(ref, stored.__getitem__)
    return (drawing.convert("L") if math.prod(size) > _MOST_IN_COLOUR else drawing).resize(size)


def with_stand_ins(request: Request, images: Images, setup: Setup) -> Request:
    """Return a request with these images in turn for its own, and filler for any indication."""
    cases = (*setup.cohort.cases, *(setup.outside.cases if setup.outside else ()))
    indications = sorted({case.indication.strip() for case in cases} - {""}, key=len, reverse=True)
    refs = cycle(images)

    def masked(text: str) -> str:
        for indication in indications:
            text = text.replace(indication, "\0" * len(indication))
        letters = cycle(_FILLER)
        return "".join(next(letters) if letter == "\0" else letter for letter in text)

    turns = (
        Turn(turn.speaker, *(masked(p) if isinstance(p, str) else next(refs) for p in turn.parts))
        for turn in request.turns
    )
    return replace(request, turns=tuple(turns))
