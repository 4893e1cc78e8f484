"""This module writes a request out as text, with a mark where each image was."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from overread.core.cohort import ImageRef
from overread.core.messages import Speaker, Turn


class Message(NamedTuple):
    speaker: Speaker
    text: str


class ImageRun(NamedTuple):
    """A film, or slices of one volume that were sent in a row, and the words just before."""

    before: str
    images: tuple[ImageRef, ...]


def image_runs(turns: Sequence[Turn]) -> list[ImageRun]:
    runs: list[tuple[str, list[ImageRef]]] = []
    before = ""
    for part in (part for turn in turns for part in turn.parts):
        if isinstance(part, str):
            before = part
            continue
        if runs and _follows(part, runs[-1][1][-1]):
            runs[-1][1].append(part)
        else:
            runs.append((before, [part]))
        before = ""
    return [ImageRun(before, tuple(images)) for before, images in runs]


def transcript(turns: Sequence[Turn]) -> list[Message]:
    """Return each turn's text. A film that is the only image needs no mark.

    A volume's first and last slices are written out. Those between have the same words, but for
    their number, so they are only counted.
    """
    runs = image_runs(turns)
    if len(runs) == 1 and not runs[0].images[0].slice:
        return [Message(turn.speaker, turn.text) for turn in turns]
    marks = _marks(runs)
    messages = []
    for turn in turns:
        words, is_omitted = [], False
        for part in turn.parts:
            if not isinstance(part, str):
                mark, is_omitted = next(marks)
                words.append(mark)
            elif not is_omitted:
                words.append(part)
        messages.append(Message(turn.speaker, " ".join(filter(None, words))))
    return messages


def _marks(runs: Sequence[ImageRun]) -> Iterator[tuple[str, bool]]:
    """Yield each image's mark, and whether the words after it are left out."""
    for number, run in enumerate(runs, start=1):
        count, of = len(run.images), f"image {number}, " if len(runs) > 1 else ""
        for place, image in enumerate(run.images, start=1):
            if not image.slice:
                yield f"[image {number}]", False
            elif place in (1, count) or count <= 3:
                yield f"[{of}slice {place}]", False
            else:
                yield f"[slices 2 to {count - 1}, likewise]" if place == 2 else "", True


def _follows(image: ImageRef, last: ImageRef) -> bool:
    if not (image.slice and last.slice):
        return False
    return image.digest == last.digest and image.slice.index > last.slice.index
