"""The GPU check's requests. Every image is noise."""

from collections.abc import Sequence

from PIL import Image

from overread.core.cohort import YES_NO, ImageRef
from overread.core.errors import OverreadError
from overread.core.messages import Generate, Images, Model, NextToken, Reply, Request, Turn

_FINDINGS = (
    *("a mass", "a nodule", "edema", "pneumonia"),
    *("an effusion", "a fracture", "a pneumothorax"),
)
_WORDINGS = (
    *("Is there", "Can you see", "Does it show"),
    *("Would you report", "Is that", "Did you find"),
)
_QUESTIONS = [
    f"Answer the question with yes or no.\n{wording} {finding}?"
    for finding in _FINDINGS
    for wording in _WORDINGS
]


def closed(study: int, images: int = 1) -> tuple[list[Request], Images]:
    """Return 42 closed questions about one study."""
    shown = {ImageRef(f"{study}-{n}"): _noise(1024, study + n) for n in range(images)}
    return [Request((Turn("user", *shown, text),), NextToken(YES_NO)) for text in _QUESTIONS], shown


def drafts(lengths: Sequence[int], side: int = 1024) -> tuple[list[Request], Images]:
    """Return a request for a draft of each length, each of another study."""
    shown = {ImageRef(f"draft-{n}"): _noise(side, n) for n in range(len(lengths))}
    turns = (Turn("user", image, "Write the findings and the impression.") for image in shown)
    return [Request((t,), Generate(n)) for t, n in zip(turns, lengths, strict=True)], shown


def answered(model: Model, requests: Sequence[Request], images: Images) -> Sequence[Reply]:
    """Return the replies, or raise the cause of the first that failed."""
    replies = model.answer(requests, images)
    if failed := next((reply for reply in replies if reply.failed), None):
        raise OverreadError(failed.text, remedy="")
    return replies


def _noise(side: int, number: int) -> Image.Image:
    return Image.effect_noise((side, side), 40 + number)
