"""This module renders the images of cases for people to look at, a few at a time."""

from collections.abc import Iterable

from PIL import Image

from overread.core.cohort import ImageRef
from overread.ingest.images import edits
from overread.vault.store import Vault


def load_image(vault: Vault, ref: ImageRef) -> Image.Image | None:
    """Return an image as the model saw it, or None if it has been erased.

    The caller has checked the user's roles, and logs the view.
    """
    if ref.digest and not vault.cohorts.has_image(ref.digest):
        return None
    image = edits.render_image(ref, vault.cohorts.image)
    image.load()
    return image


def load_images(vault: Vault, refs: Iterable[ImageRef]) -> dict[ImageRef, Image.Image | None]:
    """Return these images of a case that is open, and whose view has been logged."""
    vault.require("case.view")
    return {ref: load_image(vault, ref) for ref in dict.fromkeys(refs)}
