"""The image cache. It keeps the latest images' features, for later turns and for pairs."""

from collections.abc import Iterable, Sequence

from PIL.Image import Image

from overread_models.families import ImageFeatures, Vision, family_named
from overread_models.pixels import Key, key_of
from overread_models.runtime_config import RuntimeConfig

MAX_BYTES = 128 * 2**20

SETS_KEPT = 6
"""The cache also holds this many times the largest request's images: a study and edited copies."""


class ImageCache:
    def __init__(self, config: RuntimeConfig, vision: Vision) -> None:
        self._config = config
        self._vision = vision
        self._entries: dict[Key, ImageFeatures] = {}
        """Features, oldest first."""
        self._largest_request = 0

    def of(self, image: Image) -> ImageFeatures:
        """Return an image's features, encoding it unless they are cached."""
        image = image.convert("RGB")
        key, family = key_of(image), family_named(self._config.family)
        found = self.get(key) or family.encode_image(image, self._config, self._vision)
        return self.put(key, found)

    def get(self, key: Key) -> ImageFeatures | None:
        """Return cached features. It changes nothing, so any thread may call it."""
        return self._entries.get(key)

    def put(self, key: Key, features: ImageFeatures) -> ImageFeatures:
        self._entries.pop(key, None)
        self._entries[key] = features
        return features

    def trim(self, shown: Iterable[Sequence[ImageFeatures]]) -> None:
        """Drop the oldest features past the limit, after requests that showed these sets."""
        sizes = (sum(image.features.nbytes for image in images) for images in shown)
        self._largest_request = max([self._largest_request, *sizes])
        held = sum(each.features.nbytes for each in self._entries.values())
        while len(self._entries) > 1 and held > max(MAX_BYTES, SETS_KEPT * self._largest_request):
            held -= self._entries.pop(next(iter(self._entries))).features.nbytes
