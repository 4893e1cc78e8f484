"""This module shows the images that may hold identifiers, and releases, masks or discards them."""

from collections.abc import Sequence
from dataclasses import replace

from PIL import Image, ImageOps

from overread.analysis.cases.case_list import SHORT
from overread.core.cohort import ImageRef
from overread.core.errors import OverreadError
from overread.core.instance import Instance, QuarantineReason
from overread.core.records import Record
from overread.ingest.burned_in.lettering import Box, lines_of
from overread.ingest.images.render import Picture
from overread.services.cohorts import held_volumes
from overread.services.cohorts.linking import relink
from overread.vault.store import Vault

WHY = {
    QuarantineReason.DECLARED: "its header declares burned-in annotation",
    QuarantineReason.ULTRASOUND: "ultrasound usually shows the patient's name",
    QuarantineReason.SCREEN_CAPTURE: "it is a screen capture or a scanned page",
    QuarantineReason.MARKS: "its header hints at results drawn on it; look for names too",
    QuarantineReason.TEXT: "it shows more writing than a marker would",
}
_EACH_SLICE = "; it is a volume, and a mask covers every slice"


class HeldImage(Record):
    """An image that waits for a decision. `why` says in words what `hold` says in a code."""

    id: str
    hold: QuarantineReason
    why: str
    modality: str


def list_held(vault: Vault, cohort: str) -> list[HeldImage]:
    """Return the cohort's images that wait for a decision."""
    return [
        HeldImage(
            id=instance.id[:SHORT],
            hold=instance.hold,
            why=WHY[instance.hold] + (_EACH_SLICE if instance.case.volume else ""),
            modality=instance.case.modality,
        )
        for instance in _held(vault, cohort)
        if instance.hold
    ]


def view_image(vault: Vault, cohort: str, name: str) -> tuple[Image.Image, list[Box]]:
    """Return the image, and boxes around the writing found in it. The view is logged."""
    [instance] = _find_held(vault, cohort, [name])
    vault.log.record("image.view", cohort=cohort, member=instance.id)
    image = _shown(vault, cohort, instance)
    return image, [_add_margin(line.box, image) for line in lines_of(image)]


def release(vault: Vault, cohort: str, names: Sequence[str]) -> None:
    """Make these images cases, unchanged."""
    with vault.cohorts.transaction():
        for instance in _find_held(vault, cohort, names):
            if instance.place.is_volume:
                held_volumes.clear(vault, cohort, instance, "image.release")
            else:
                vault.cohorts.save(cohort, replace(instance, hold=None), "image.release")
        relink(vault, cohort)


def mask(vault: Vault, cohort: str, name: str, boxes: Sequence[Box]) -> Picture:
    """Black out these boxes, make the image a case, and erase its unmasked pixels."""
    with vault.cohorts.transaction():
        [instance] = _find_held(vault, cohort, [name])
        picture = apply_mask(_shown(vault, cohort, instance), boxes)
        if instance.place.is_volume:
            left = apply_mask(Image.new("L", picture.image.size, "white"), boxes).image
            held_volumes.clear(vault, cohort, instance, "image.mask", ImageOps.invert(left))
        else:
            shown = replace(instance.revised(image=picture.view()), hold=None)
            vault.cohorts.revise(cohort, instance, shown, "image.mask", picture.png())
        relink(vault, cohort)
    return picture


def apply_mask(image: Image.Image, boxes: Sequence[Box]) -> Picture:
    inside = (
        0 <= b.left < min(b.right, image.width) and 0 <= b.top < min(b.bottom, image.height)
        for b in boxes
    )
    if not boxes or not all(inside):
        raise OverreadError(
            f"A mask needs boxes that begin inside the image: {image.width} x {image.height}.",
            remedy="Give each as --box LEFT,TOP,RIGHT,BOTTOM, in pixels from the top left.",
        )
    covered = image.copy()
    for box in boxes:
        covered.paste(
            "black", (box.left, box.top, min(box.right, image.width), min(box.bottom, image.height))
        )
    return Picture(covered)


def discard(vault: Vault, cohort: str, names: Sequence[str]) -> None:
    """Erase these images. Ingesting them again does not bring them back.

    A whole study's main image takes its further films, or its slices, with it.
    """
    cohorts = vault.cohorts
    with cohorts.transaction():
        for found in _find_held(vault, cohort, names):
            study = cohorts.instances(cohort, "study", found.identity.study)
            for each in study:
                if each.id == found.id or (found.picked and each.kept):
                    discarded = replace(each, hold=QuarantineReason.DISCARDED)
                    cohorts.save(cohort, discarded, "image.discard")
            if found.place.is_volume:
                cohorts.slices.discard(cohort, found.identity.study)
            for digest in {digest for each in study for digest in each.case.digests}:
                cohorts.erase_if_unused(ImageRef(digest))
        relink(vault, cohort)


def _shown(vault: Vault, cohort: str, instance: Instance) -> Image.Image:
    if instance.place.is_volume:
        return held_volumes.overlay(vault, cohort, instance)
    return vault.cohorts.image(instance.case.image)


def _add_margin(box: Box, image: Image.Image) -> Box:
    """Widen a box to cover descenders, and a letter that was missed at either end."""
    height = box.bottom - box.top
    return Box(
        max(box.left - 2 * height, 0),
        max(box.top - height // 2, 0),
        min(box.right + 2 * height, image.width),
        min(box.bottom + height // 2, image.height),
    )


def _held(vault: Vault, cohort: str) -> list[Instance]:
    vault.cohorts.require(cohort)
    return [
        instance
        for instance in vault.cohorts.instances(cohort)
        if (instance.picked or instance.kept) and instance.hold in WHY
    ]


def _find_held(vault: Vault, cohort: str, names: Sequence[str]) -> list[Instance]:
    held, found = _held(vault, cohort), []
    for name in dict.fromkeys(names):
        fitting = [
            instance for instance in held if len(name) >= SHORT and instance.id.startswith(name)
        ]
        if len(fitting) != 1:
            raise OverreadError(
                f"{name} is not the id of one held image in cohort {cohort}.",
                remedy=f"`overread held list --cohort {cohort}` gives the ids.",
            )
        found += fitting
    return found
