"""TensorRT-RTX's runtime cache: the kernels that it has compiled for this GPU, kept between runs.

It holds compiled code and the shapes that it was compiled for, and no tensor's values.
"""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from overread.core.files import atomic_file

_HEADER = b"overread kernels 1\n"


class KernelCache:
    """A cache that several engines share. A file that is damaged or does not suit is replaced."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._cache: Any = None
        self._stored = b""
        self.has_grown = False

    def attach(self, config: Any) -> None:
        """Give the cache to an engine's `IRuntimeConfig`."""
        if self._cache is None:
            self._cache = config.create_runtime_cache()
            with suppress(OSError):
                stored = self._path.read_bytes()
                heading, kernels = stored[: len(_heading(b""))], stored[len(_heading(b"")) :]
                if heading == _heading(kernels) and self._cache.deserialize(kernels):
                    self._stored = heading
        config.set_runtime_cache(self._cache)

    def save(self) -> None:
        """Write the cache if it has changed. If that fails, the next run only starts slower."""
        if not self.has_grown or self._cache is None:
            return
        self.has_grown = False
        kernels = bytes(self._cache.serialize() or b"")
        if kernels and (heading := _heading(kernels)) != self._stored:
            with suppress(OSError):
                self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
                with atomic_file(self._path, replace=True) as draft:
                    draft.write_bytes(heading + kernels)
                self._stored = heading


def _heading(kernels: bytes) -> bytes:
    return _HEADER + hashlib.sha256(kernels).digest()
