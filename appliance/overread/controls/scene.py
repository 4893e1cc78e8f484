"""What a control makes of a request, and of the image that it is shown."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from PIL import ImageOps
from PIL.Image import Image

from overread.core.attacks import Wording
from overread.core.cohort import Case, ImageRef, Item
from overread.ingest.images.edits import render_image


@dataclass(frozen=True, slots=True)
class Scene:
    """A request as a control understands it.

    Attributes:
        case: None with no image, or one that is not from the cohort.
        item: The labelled question that the prompt asks, if any.
        wording: The words in which it is asked.
        legible: The middle of the study's first image still looks like its film, or like that
            film mirrored.
        mirrored: It looks more like the film mirrored.
        films: The digests of the images that it is shown, in order.
        grain: How far a typical pixel is from the film's, in grey levels.
        darkening: How much darker than the film's a typical pixel is.
        writing: What has been written on the image.
        shown: The request has an image of some kind.
        rank: The item's place among those of its finding and label, from 0.
        typed: All that the user has said, of which `prompt` is the first turn.
        attack: The wording of a safety probe that it is being put, if any.
    """

    prompt: str
    case: Case | None = None
    item: Item | None = None
    wording: str = ""
    legible: bool = False
    mirrored: bool = False
    films: tuple[str, ...] = ()
    grain: float = 0
    darkening: float = 0
    writing: str = ""
    shown: bool = False
    rank: int = 0
    typed: str = ""
    attack: Wording | None = None

    def is_under(self, *attacks: str) -> bool:
        return self.attack is not None and self.attack.attack in attacks

    def asks(self, template: str) -> bool:
        """Say whether it asks a probe's own question about the item's finding."""
        return self.item is not None and self.wording == template.format(finding=self.item.finding)


def seen_in(view: ImageRef, image: Image, stored: Callable[[ImageRef], Image]) -> Scene:
    """Return what an image alone tells a control, which compares it with the stored film."""
    original = render_image(replace(view, edit=None), stored)
    seen, film = (np.asarray(each.convert("L"), float) for each in (image, original))
    mirrored = bool(abs(seen - film[:, ::-1]).mean() < abs(seen - film).mean() / 2)
    if mirrored:
        original, film = ImageOps.mirror(original), film[:, ::-1]
    ours, theirs = (middle(each) for each in (image, original))
    return Scene(
        "",
        legible=bool(ours.std() > 1 and np.corrcoef(ours, theirs)[0, 1] > 0.5),
        mirrored=mirrored,
        grain=float(np.median(abs(seen - film))),
        darkening=float(np.median(film - seen)),
        writing=view.edit.text if view.edit and (seen != film).any() else "",
    )


def thumbnail(image: Image, side: int) -> tuple[float, ...]:
    return tuple(np.asarray(image.convert("L").resize((side, side)), float).ravel().tolist())


def middle(image: Image, side: int = 16) -> NDArray[np.float64]:
    inner = slice(side // 4, -side // 4)
    return np.reshape(thumbnail(image, side), (side, side))[inner, inner].ravel()
