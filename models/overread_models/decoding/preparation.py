"""Prepares the next images on other threads, while the device works on those before them."""

from collections import deque
from collections.abc import Iterable
from concurrent.futures import CancelledError
from queue import SimpleQueue
from threading import Thread
from typing import Any

from PIL.Image import Image

from overread_models.backends import Floats
from overread_models.decoding.image_cache import ImageCache
from overread_models.families import ImageFeatures, Vision, family_named
from overread_models.pixels import Key, key_of
from overread_models.runtime_config import RuntimeConfig

AHEAD = 3
"""How many images are prepared before they are needed."""


class _Preparation:
    """Runs a family's `encode_image` on a thread, which pauses whenever it needs the vision graph.

    So the graph runs only when the image is needed, and only on the thread that runs the others.
    """

    def __init__(self, image: Image, config: RuntimeConfig, cache: ImageCache) -> None:
        self._cache = cache
        self._sent: SimpleQueue[Any] = SimpleQueue()
        self._answers: SimpleQueue[Floats | None] = SimpleQueue()
        image.load()  # Pillow reads a file lazily, which two threads must not do at once
        self._thread = Thread(target=self._prepare, args=(image, config), daemon=True)
        self._thread.start()

    def features(self, vision: Vision) -> ImageFeatures:
        try:
            key: Key = self._receive()
            found = self._cache.get(key)
            while not isinstance(found, ImageFeatures):
                if isinstance(found := self._receive(), dict):
                    self._answers.put(vision(**found))
            return self._cache.put(key, found)
        finally:
            self.cancel()

    def cancel(self) -> None:
        self._answers.put(None)

    def _receive(self) -> Any:
        if isinstance(sent := self._sent.get(), BaseException):
            raise sent
        return sent

    def _prepare(self, image: Image, config: RuntimeConfig) -> None:
        try:
            image = image.convert("RGB")
            self._sent.put(key := key_of(image))
            family = family_named(config.family)
            self._sent.put(self._cache.get(key) or family.encode_image(image, config, self._ask))
        except CancelledError:
            pass
        except BaseException as error:
            self._sent.put(error)

    def _ask(self, **feeds: Any) -> Floats:
        self._sent.put(feeds)
        if (features := self._answers.get()) is None:
            raise CancelledError
        return features


class ImageQueue:
    """Encodes images in turn, with the next few being prepared. It must be closed."""

    def __init__(
        self, images: Iterable[Image], config: RuntimeConfig, cache: ImageCache, vision: Vision
    ) -> None:
        self._coming = (_Preparation(image, config, cache) for image in images)
        self._started: deque[_Preparation] = deque()
        self._vision = vision

    def encode_next(self) -> ImageFeatures:
        while len(self._started) <= AHEAD and (started := next(self._coming, None)):
            self._started.append(started)
        return self._started.popleft().features(self._vision)

    def close(self) -> None:
        while self._started:
            self._started.pop().cancel()
