"""Device memory on one CUDA stream. Every call is queued in order, so only a download waits."""

import weakref
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from overread_models.backends import GraphFailure


@dataclass(eq=False)
class DeviceTensor:
    """A tensor on the GPU. Its memory is freed, in stream order, when the last reference goes."""

    address: int
    shape: tuple[int, ...]


class Stream:
    def __init__(self) -> None:
        cudart, driver = (import_module(f"cuda.bindings.{api}") for api in ("runtime", "driver"))
        self._cudart = cudart
        [self._stream] = self._call("cudaStreamCreate")
        self.handle = int(self._stream)
        # By default the pool frees its memory at each wait, and must then ask the driver again.
        [pool] = self._call("cudaDeviceGetDefaultMemPool", 0)
        keep = cudart.cudaMemPoolAttr.cudaMemPoolAttrReleaseThreshold
        self._call("cudaMemPoolSetAttribute", pool, keep, driver.cuuint64_t(2**63))
        weakref.finalize(self, cudart.cudaMemPoolTrimTo, pool, 0).atexit = False

    def empty(self, shape: tuple[int, ...], itemsize: int) -> DeviceTensor:
        # TensorRT wants an address of its own even for a tensor with no elements.
        size = max(int(np.prod(shape)) * itemsize, 1)
        [address] = self._call("cudaMallocAsync", size, self._stream)
        tensor = DeviceTensor(int(address), shape)
        weakref.finalize(tensor, self._cudart.cudaFreeAsync, address, self._stream).atexit = False
        return tensor

    def upload(self, array: NDArray[Any]) -> DeviceTensor:
        """Copy an array to the GPU. It is pageable, so CUDA has read it before this returns."""
        array = np.ascontiguousarray(array)
        tensor = self.empty(array.shape, array.itemsize)
        self._copy(tensor.address, array.ctypes.data, array.nbytes, "cudaMemcpyHostToDevice")
        return tensor

    def download(self, tensor: DeviceTensor) -> NDArray[np.float32]:
        array = np.empty(tensor.shape, np.float32)
        self._copy(array.ctypes.data, tensor.address, array.nbytes, "cudaMemcpyDeviceToHost")
        self.wait()
        return array

    def wait(self) -> None:
        self._call("cudaStreamSynchronize", self._stream)

    def _copy(self, to: int, source: int, size: int, kind: str) -> None:
        direction = getattr(self._cudart.cudaMemcpyKind, kind)
        self._call("cudaMemcpyAsync", to, source, size, direction, self._stream)

    def _call(self, function: str, *arguments: Any) -> list[Any]:
        status, *results = getattr(self._cudart, function)(*arguments)
        if status != self._cudart.cudaError_t.cudaSuccess:
            raise GraphFailure(f"CUDA failed in {function} ({status.name}).")
        return list(results)
