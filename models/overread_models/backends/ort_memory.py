"""The memory that ONNX Runtime's graphs are bound to: NumPy's on a CPU, and CUDA's on one stream.

ONNX Runtime's own copies each wait for the GPU, and its tensors have no views. So this calls the
CUDA runtime library that its provider has loaded.
"""

import ctypes
import math
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from overread_models.backends import Floats

_TO_DEVICE, _TO_HOST = 1, 2
_OUT_OF_MEMORY = 2
_ALIGNMENT = 256

ONNX_TYPES = {"float": (1, 4), "int64": (7, 8), "float16": (10, 2), "bfloat16": (16, 2)}
"""Each element type's number in ONNX, and its size."""


class _Block:
    """An allocation on the GPU. It is freed when the last reference goes."""

    def __init__(self, stream: "CudaStream", size: int) -> None:
        address = ctypes.c_void_p()
        stream.call("cudaMalloc", ctypes.byref(address), ctypes.c_size_t(max(size, 1)))
        self.address, self.size = address.value or 0, size
        weakref.finalize(self, stream.library.cudaFree, address).atexit = False


@dataclass(frozen=True, slots=True)
class CudaTensor:
    block: _Block
    address: int
    shape: tuple[int, ...]
    element: str

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * ONNX_TYPES[self.element][1]

    def __getitem__(self, slots: slice) -> "CudaTensor":
        address = self.address + slots.start * (self.nbytes // self.shape[0])
        return replace(self, address=address, shape=(slots.stop - slots.start, *self.shape[1:]))


class CudaStream:
    """The one stream of all sessions. Every call is queued in order, so only a download waits."""

    def __init__(self, cuda_version: str) -> None:
        self.library = ctypes.CDLL(f"libcudart.so.{cuda_version.partition('.')[0]}")
        self._stream = ctypes.c_void_p()
        self.call("cudaStreamCreate", ctypes.byref(self._stream))
        self.handle = self._stream.value or 0

    def zeros(self, shapes: Sequence[tuple[int, ...]], element: str) -> list[CudaTensor]:
        """Return tensors that share one allocation."""
        most = max(map(math.prod, shapes)) * ONNX_TYPES[element][1]
        each = -(-most // _ALIGNMENT) * _ALIGNMENT
        block = _Block(self, each * len(shapes))
        size = ctypes.c_size_t(block.size)
        self.call("cudaMemsetAsync", ctypes.c_void_p(block.address), 0, size, self._stream)
        places = enumerate(shapes)
        return [CudaTensor(block, block.address + n * each, shape, element) for n, shape in places]

    def upload(self, array: NDArray[Any], earlier: CudaTensor | None) -> CudaTensor:
        """Copy an array over an earlier one. It is pageable, so CUDA has read it on return."""
        array = np.ascontiguousarray(array)
        fits = earlier and earlier.block.size >= array.nbytes
        block = earlier.block if earlier and fits else _Block(self, array.nbytes)
        self._copy(block.address, array.ctypes.data, array.nbytes, _TO_DEVICE)
        return CudaTensor(block, block.address, array.shape, array.dtype.name.replace("t32", "t"))

    def download(self, address: int, shape: Sequence[int]) -> Floats:
        array = np.empty(shape, np.float32)
        self._copy(array.ctypes.data, address, array.nbytes, _TO_HOST)
        self.call("cudaStreamSynchronize", self._stream)
        return array

    def call(self, function: str, *arguments: Any) -> None:
        if status := getattr(self.library, function)(*arguments):
            self.library.cudaGetLastError()  # or the provider would report it as its own
            why = "out of memory" if status == _OUT_OF_MEMORY else f"error {status}"
            raise RuntimeError(f"CUDA failed in {function} ({why})")

    def _copy(self, to: int, source: int, size: int, direction: int) -> None:
        pointers = map(ctypes.c_void_p, (to, source))
        self.call("cudaMemcpyAsync", *pointers, ctypes.c_size_t(size), direction, self._stream)


cuda_stream = cache(CudaStream)
