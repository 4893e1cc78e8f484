"""The image cache. It keeps the latest images' features, for later turns and for pairs."""

import hashlib

from PIL.Image import Image

from overread_models.families import ImageFeatures, Vision, family_named
from overread_models.runtime_config import RuntimeConfig

MAX_BYTES = 128 * 2**20


class ImageCache:
    def __init__(self, config: RuntimeConfig, vision: Vision) -> None:
        self._config = config
        self._vision = vision
        self._entries: dict[tuple[tuple[int, int], bytes], ImageFeatures] = {}
        """Features, oldest first. The key is the pixels, since blanked images are often equal."""

    def of(self, image: Image) -> ImageFeatures:
        """Return an image's features, encoding it unless they are cached."""
        image = image.convert("RGB")
        key = image.size, hashlib.sha256(image.tobytes()).digest()
        family = family_named(self._config.family)
        features = self._entries.pop(key, None) or family.encode_image(
            image, self._config, self._vision
        )
        held = sum(each.features.nbytes for each in self._entries.values())
        while held > MAX_BYTES:
            held -= self._entries.pop(next(iter(self._entries))).features.nbytes
        self._entries[key] = features
        return features
