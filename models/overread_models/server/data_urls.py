"""Encodes each picture once, however many requests and calls show it."""

import base64
import io
import threading
from collections import OrderedDict

from PIL import Image

from overread_models.pixels import Key, key_of

_KEPT_BYTES = 256 * 2**20


class DataUrls:
    """The latest pictures as lossless data URLs, in memory. They are found by their pixels."""

    def __init__(self) -> None:
        self._kept: OrderedDict[Key, str] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def of(self, image: Image.Image) -> str:
        rgb = image if image.mode == "RGB" else image.convert("RGB")
        key = key_of(rgb)
        with self._lock:
            if (url := self._kept.get(key)) is not None:
                self._kept.move_to_end(key)
                return url
        url = _encoded(rgb)
        with self._lock:
            self._bytes += 0 if key in self._kept else len(url)
            self._kept[key] = url
            while self._bytes > _KEPT_BYTES:
                self._bytes -= len(self._kept.popitem(last=False)[1])
        return url

    def clear(self) -> None:
        with self._lock:
            self._kept.clear()
            self._bytes = 0


def _encoded(image: Image.Image) -> str:
    png = io.BytesIO()
    image.save(png, "PNG", compress_level=1)
    return "data:image/png;base64," + base64.b64encode(png.getbuffer()).decode()
