"""The ONNX Runtime backend, on the CPU or on CUDA."""

import ctypes
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from overread.core import onnx_runtime
from overread.core.errors import ModelError
from overread_models.backends import NOWHERE, READ_ON_HOST, Tensor, failures
from overread_models.backends.ort_memory import ONNX_TYPES, CudaStream, CudaTensor, cuda_stream
from overread_models.capacity import ARENA_BYTES

_NAME = "ONNX Runtime"
_PROVIDERS: Mapping[str, tuple[str, dict[str, str]]] = {
    "cpu": ("CPUExecutionProvider", {}),
    "cuda": ("CUDAExecutionProvider", {"use_tf32": "0"}),
}
_NUMPY_TYPES = {"float": np.float32, "float16": np.float16}


class OrtGraph:
    """A graph on ONNX Runtime. It uses I/O binding, so the KV cache is updated where it lies."""

    def __init__(self, path: Path, device: str) -> None:
        ort = onnx_runtime.library()
        if device == "cuda":
            with redirect_stdout(sys.stderr):
                ort.preload_dlls()  # finds CUDA and cuDNN among the installed wheels too
        options = ort.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = len(os.sched_getaffinity(0))
        # Each graph has its own threads, and those of an idle one would spin on the same cores.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # By default an idle thread spins for many milliseconds, which a busy machine cannot spare.
        options.add_session_config_entry("session.intra_op.spin_duration_us", "300")
        provider = _PROVIDERS[device]
        self._stream = _stream(ort, path) if device == "cuda" else None
        if self._stream:
            provider = provider[0], provider[1] | {"user_compute_stream": str(self._stream.handle)}
        try:
            if self._stream:
                _share_memory(ort, options)
            # With fallback on, it would also print to standard output.
            self._session = ort.InferenceSession(path, options, [provider], enable_fallback=False)
        except Exception as error:  # ONNX Runtime's errors share no base class
            failures.refuse_if_explained(_NAME, error, on_gpu=device == "cuda")
            if self._stream:
                _require_cuda_libraries(ort)
            raise _cannot_run(path, device, str(error)) from error
        # Even so, a provider that cannot start is only logged, and the CPU takes its place.
        if self._session.get_providers()[0] != provider[0]:
            _require_cuda_libraries(ort)
            raise _cannot_run(path, device, f"{provider[0]} did not start")
        self._device = device
        self._inputs = [feed.name for feed in self._session.get_inputs()]
        self._outputs = [output.name for output in self._session.get_outputs()]
        self._floats = {
            feed.name: (feed.shape, feed.type.removeprefix("tensor(").removesuffix(")"))
            for feed in self._session.get_inputs()
            if "float" in feed.type
        }
        self._uploaded: dict[str, CudaTensor] = {}
        self._empty: Mapping[str, Tensor] = {}
        self._run_options = ort.RunOptions()
        self._run_options.add_run_config_entry("disable_synchronize_execution_providers", "1")

    def run(
        self, feeds: Mapping[str, Tensor], into: Mapping[str, Tensor] = NOWHERE
    ) -> Mapping[str, Tensor]:
        if not self._empty and any(name not in feeds for name in self._inputs):
            self._empty = self.allocate(1, 0)
        inputs = {
            name: feeds[name] if name in feeds else self._empty[name] for name in self._inputs
        }
        inputs |= self.upload({n: t for n, t in inputs.items() if isinstance(t, np.ndarray)})
        binding = self._session.io_binding()
        with self._explaining():
            for name, tensor in inputs.items():
                if isinstance(tensor, np.ndarray):
                    binding.bind_cpu_input(name, tensor)
                elif isinstance(tensor, CudaTensor):
                    binding.bind_input(name, *_place(tensor))
                else:
                    binding.bind_ortvalue_input(name, tensor)
            for name in self._outputs:
                binding.bind_output(name, *(_place(into[name]) if name in into else [self._device]))
            self._session.run_with_iobinding(binding, self._run_options)
            outputs = zip(self._outputs, binding.get_outputs(), strict=True)
            return {
                n: self._read(t) if n in READ_ON_HOST else t for n, t in outputs if n not in into
            }

    def upload(self, feeds: Mapping[str, NDArray[Any]]) -> Mapping[str, Tensor]:
        if not self._stream:
            return feeds
        with self._explaining():
            for name, array in feeds.items():
                self._uploaded[name] = self._stream.upload(array, self._uploaded.get(name))
        return {name: self._uploaded[name] for name in feeds}

    def allocate(self, slots: int, capacity: int) -> Mapping[str, Tensor]:
        zeros: dict[str, Tensor] = {}
        for element in {element for _, element in self._floats.values()}:
            shapes = {
                name: (slots, *(n if isinstance(n, int) else capacity for n in shape[1:]))
                for name, (shape, own) in self._floats.items()
                if own == element
            }
            with self._explaining():
                zeros |= zip(shapes, self._zeros(list(shapes.values()), element), strict=True)
        return zeros

    def _zeros(self, shapes: list[tuple[int, ...]], element: str) -> list[Tensor]:
        if self._stream:
            return self._stream.zeros(shapes, element)
        return [np.zeros(shape, _NUMPY_TYPES[element]) for shape in shapes]

    def _read(self, value: Any) -> Tensor:
        if self._stream:
            return self._stream.download(value.data_ptr(), value.shape())
        return value.numpy().copy()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise failures.explained(_NAME, error, on_gpu=self._device == "cuda") from error


def _place(tensor: Tensor) -> tuple[str, int, Any, tuple[int, ...], int]:
    """Return the arguments that bind a tensor where it lies."""
    if isinstance(tensor, CudaTensor):
        return "cuda", 0, ONNX_TYPES[tensor.element][0], tensor.shape, tensor.address
    return "cpu", 0, tensor.dtype, tensor.shape, tensor.ctypes.data


def _stream(ort: Any, path: Path) -> CudaStream:
    try:
        return cuda_stream(ort.cuda_version)
    except (OSError, RuntimeError) as error:
        failures.refuse_if_explained(_NAME, error, on_gpu=True)
        _require_cuda_libraries(ort)
        raise _cannot_run(path, "cuda", str(error)) from error


def _share_memory(ort: Any, options: Any) -> None:
    """Give a session its scratch memory from the one arena, since graphs only ever run in turn."""
    _register_arena(ort)
    options.add_session_config_entry("session.use_env_allocators", "1")
    # Weights are allocated at their exact size, and are freed with their session.
    options.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
    # A memory pattern is one more block for all of a pass, from the second pass of each shape on.
    options.enable_mem_pattern = False
    # Its planner would hold a layer's buffers for the next layer of that kind, through all between.
    options.enable_mem_reuse = False


@cache
def _register_arena(ort: Any) -> None:
    gpu = ort.OrtMemoryInfo(
        "Cuda", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT
    )
    arena = ort.OrtArenaCfg({"initial_chunk_size_bytes": ARENA_BYTES})
    ort.create_and_register_allocator_v2("CUDAExecutionProvider", gpu, {}, arena)


def _require_cuda_libraries(ort: Any) -> None:
    """Name the library that the CUDA provider lacks, which ONNX Runtime itself only logs."""
    cuda = ort.cuda_version.partition(".")[0]
    versioned = (f"lib{name}.so.{cuda}" for name in ("cudart", "cublasLt", "cublas"))
    for name in ("libcuda.so.1", *versioned, "libcurand.so.10"):
        try:
            ctypes.CDLL(name)
        except OSError as error:
            failures.refuse_if_explained(_NAME, error, on_gpu=True)


def _cannot_run(path: Path, device: str, why: str) -> ModelError:
    return ModelError(
        f"ONNX Runtime cannot run {path.name} on {device.upper()}: {why.strip()[:300]}.",
        remedy="`overread doctor` checks the driver and the runtimes. "
        "overread never falls back to the CPU unless you give --device cpu.",
    )
