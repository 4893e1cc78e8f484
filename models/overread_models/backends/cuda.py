"""Device memory on one CUDA stream. Every call is queued in order, so only a download waits."""

import math
import weakref
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from overread_models.backends import GraphFailure
from overread_models.backends.failures import MissingLibrary, OutOfMemory

IDLE_BYTES = 2**30
"""The most unused memory that is kept when more is asked of the driver."""

_SMALLEST_STEP, _LARGEST_STEP = 2**9, 2**21
_NO_DRIVER = {
    "cudaErrorInsufficientDriver",
    "cudaErrorStubLibrary",
    "cudaErrorSystemDriverMismatch",
}


@dataclass(eq=False)
class DeviceTensor:
    """A tensor on the GPU. Its memory is used again, in stream order, once no reference is left."""

    address: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    whole: "DeviceTensor | None" = None

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __getitem__(self, rows: slice) -> "DeviceTensor":
        """Return a view of part of the first axis."""
        start, stop, _ = rows.indices(self.shape[0])
        address = self.address + self.nbytes // self.shape[0] * start
        return DeviceTensor(address, (stop - start, *self.shape[1:]), self.dtype, self)


class Stream:
    """It keeps its own unused blocks, since a time-sliced vGPU has none of CUDA's memory pools."""

    def __init__(self) -> None:
        self._cudart = import_module("cuda.bindings.runtime")
        [self._stream] = self._call("cudaStreamCreate")
        self.handle = int(self._stream)
        self._idle: OrderedDict[int, set[int]] = OrderedDict()  # by size, the least recent first
        weakref.finalize(self, _free, self._cudart, self._idle, 0).atexit = False

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> DeviceTensor:
        size = _block_size(math.prod(shape) * dtype.itemsize)
        idle = self._idle.setdefault(size, set())
        self._idle.move_to_end(size)
        # Taking the lowest gives equal passes equal addresses, which a CUDA graph needs.
        address = min(idle) if idle else self._allocate(size)
        idle.discard(address)
        tensor = DeviceTensor(address, shape, dtype)
        weakref.finalize(tensor, self._keep, address, size).atexit = False
        return tensor

    def zeros(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> DeviceTensor:
        tensor = self.empty(shape, dtype)
        self._call("cudaMemsetAsync", tensor.address, 0, tensor.nbytes, self._stream)
        return tensor

    def upload(self, array: NDArray[Any]) -> DeviceTensor:
        """Copy an array to the GPU. It is pageable, so CUDA has read it before this returns."""
        array = np.ascontiguousarray(array)
        tensor = self.empty(array.shape, array.dtype)
        self._copy(tensor.address, array.ctypes.data, array.nbytes, "cudaMemcpyHostToDevice")
        return tensor

    def download(self, tensors: Mapping[str, DeviceTensor]) -> dict[str, NDArray[Any]]:
        """Copy tensors to the host, with one wait for them all."""
        arrays = {name: np.empty(tensor.shape, tensor.dtype) for name, tensor in tensors.items()}
        for array, tensor in zip(arrays.values(), tensors.values(), strict=True):
            self._copy(array.ctypes.data, tensor.address, array.nbytes, "cudaMemcpyDeviceToHost")
        self.wait()
        return arrays

    def wait(self) -> None:
        self._call("cudaStreamSynchronize", self._stream)

    def trim(self) -> None:
        """Give all unused memory back to the driver."""
        self.wait()
        _free(self._cudart, self._idle, 0)

    def _keep(self, address: int, size: int) -> None:
        self._idle[size].add(address)

    def _allocate(self, size: int) -> int:
        if _bytes(self._idle) > IDLE_BYTES:
            self.wait()
            _free(self._cudart, self._idle, IDLE_BYTES // 2)
        try:
            [address] = self._call("cudaMalloc", size)
        except OutOfMemory:
            self.trim()
            [address] = self._call("cudaMalloc", size)
        return int(address)

    def _copy(self, to: int, source: int, size: int, kind: str) -> None:
        direction = getattr(self._cudart.cudaMemcpyKind, kind)
        self._call("cudaMemcpyAsync", to, source, size, direction, self._stream)

    def _call(self, function: str, *arguments: Any) -> list[Any]:
        status, *results = getattr(self._cudart, function)(*arguments)
        if status.name == "cudaSuccess":
            return list(results)
        self._cudart.cudaGetLastError()  # or the next caller to ask would take it for its own
        if status.name == "cudaErrorMemoryAllocation":
            raise OutOfMemory("TensorRT", on_gpu=True)
        if status.name in _NO_DRIVER:
            raise MissingLibrary("TensorRT", "an NVIDIA driver for CUDA 13")
        raise GraphFailure(f"CUDA failed in {function} ({status.name}).")


def _block_size(size: int) -> int:
    """Round up by at most an eighth, so that a block also serves tensors of nearly its size.

    TensorRT wants an address of its own even for a tensor with no elements.
    """
    step = min(max(1 << size.bit_length() >> 4, _SMALLEST_STEP), _LARGEST_STEP)
    return max(-(-size // step), 1) * step


def _bytes(idle: Mapping[int, set[int]]) -> int:
    return sum(size * len(addresses) for size, addresses in idle.items())


def _free(cudart: Any, idle: Mapping[int, set[int]], keep: int) -> None:
    held = _bytes(idle)
    for size, addresses in idle.items():
        while addresses and held > keep:
            cudart.cudaFree(addresses.pop())
            held -= size
