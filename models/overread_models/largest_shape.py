"""Puts made-up requests of a run's largest shape to a model, before the run begins."""

from collections.abc import Iterator, Sequence
from typing import Protocol, runtime_checkable

import numpy as np
from PIL import Image

from overread.core.cohort import ImageRef
from overread.core.messages import Generate, Images, Model, Reply, Request, Turn
from overread.core.provenance import Shape
from overread_models.families import Size
from overread_models.prompt_size import Measuring, RequestShape

_LAST_TOKENS = 2
"""The first token of a reply comes with its prompt, and the second from a pass of the batch."""


@runtime_checkable
class Replicated(Protocol):
    """A model that may run in several workers."""

    def answer_everywhere(self, requests: Sequence[Request], images: Images) -> Sequence[Reply]:
        """Return the replies of one worker after another, with no retry."""


def answer_everywhere(model: Model, requests: Sequence[Request], images: Images) -> Sequence[Reply]:
    if isinstance(model, Replicated):
        return model.answer_everywhere(requests, images)
    return model.answer(requests, images)


def picture_tokens(model: Measuring, size: Size) -> int:
    """Return the tokens that a picture of this size adds to a prompt."""
    return _tokens(model, [size], 0) - _tokens(model, [], 0)


def calls_of(
    model: Measuring, shape: Shape, *, on_gpu: bool, has_seen_picture: bool
) -> Iterator[tuple[list[Request], Images]]:
    """Yield the calls that exercise a shape.

    A model may end a reply early, so one call has prompts that are as long as a prompt and its
    whole reply. On a GPU another generates the replies. A CPU is spared that, and its prompts share
    their pictures. If it has seen as large a picture, words take the place of a single one.
    """
    spared = not on_gpu and has_seen_picture and len(shape.pictures) == 1
    sizes = () if spared else shape.pictures
    if shape.largest_picture and shape.largest_picture not in sizes and not spared:
        yield _call([shape.largest_picture], 0, 1, 1, 1)
    studies = shape.studies if on_gpu else 1
    for budget in sorted({_LAST_TOKENS, *([shape.reply_tokens] if on_gpu else [])} - {0}):
        words = _words_to_fill(model, sizes, shape.tokens - budget, shape.replies)
        yield _call(sizes, words, budget, shape.replies, studies)


def _call(
    sizes: Sequence[Size], words: int, budget: int, replies: int, studies: int
) -> tuple[list[Request], Images]:
    requests = [_request(len(sizes), words, budget, n, n % studies) for n in range(replies)]
    shown = {ref: size for each in requests for ref, size in zip(each.images, sizes, strict=True)}
    return requests, {ref: _picture(size, n) for n, (ref, size) in enumerate(shown.items())}


def _request(images: int, words: int, budget: int, number: int, study: int = 0) -> Request:
    refs = (ImageRef(f"made-up-{study}-{place}") for place in range(images))
    text = f"Count on and on{' and' * words} from {number + 10}"
    return Request((Turn("user", *refs, text),), Generate(budget))


def _picture(size: Size, seed: int) -> Image.Image:
    levels = np.random.default_rng(seed).integers(0, 256, (16, 16), np.uint8)
    return Image.fromarray(levels).resize(size, Image.Resampling.BILINEAR)


def _tokens(model: Measuring, sizes: Sequence[Size], words: int, replies: int = 1) -> int:
    shapes = [RequestShape(_request(len(sizes), words, 1, n), tuple(sizes)) for n in range(replies)]
    return model.measure(shapes).prompt_tokens


def _words_to_fill(model: Measuring, sizes: Sequence[Size], tokens: int, replies: int) -> int:
    """Return the most words of filler with which no prompt is longer than this."""
    bare, with_one = (_tokens(model, sizes, words, replies) for words in (0, 1))
    return max(tokens - bare, 0) // max(with_one - bare, 1)
