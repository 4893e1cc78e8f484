"""Encodes images, and remembers the latest, since a later turn or a pair asks about them again."""

import hashlib

from PIL.Image import Image

from overread_models.families import ImageFeatures, Vision, family_named
from overread_models.runtime_config import RuntimeConfig

KEPT_BYTES = 128 * 2**20


class ImageCache:
    def __init__(self, recipe: RuntimeConfig, vision: Vision) -> None:
        self._recipe = recipe
        self._vision = vision
        self._kept: dict[tuple[tuple[int, int], bytes], ImageFeatures] = {}
        """By their pixels, for the blanks of two films are often the same. The oldest is first."""

    def of(self, image: Image) -> ImageFeatures:
        image = image.convert("RGB")
        key = image.size, hashlib.sha256(image.tobytes()).digest()
        family = family_named(self._recipe.family)
        features = self._kept.pop(key, None) or family.encode_image(
            image, self._recipe, self._vision
        )
        held = sum(each.features.nbytes for each in self._kept.values())
        while held > KEPT_BYTES:
            held -= self._kept.pop(next(iter(self._kept))).features.nbytes
        self._kept[key] = features
        return features
