"""The TensorRT backend. It works with `tensorrt` or `tensorrt_rtx`, which share a runtime API."""

import mmap
from collections.abc import Mapping
from enum import Enum, auto
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from overread.core.errors import ModelError
from overread_models.backends import NOWHERE, READ_ON_HOST, GraphFailure, Tensor, failures
from overread_models.backends.cuda import DeviceTensor, Stream
from overread_models.backends.trt_kernels import KernelCache

_BYTE = np.dtype(np.uint8)
_DTYPES = {"FLOAT": np.float32, "HALF": np.float16, "INT32": np.int32, "INT64": np.int64}


class Shapes(Enum):
    """How an engine's inputs vary, which decides what TensorRT-RTX compiles for it."""

    MANY = auto()
    """One set of kernels serves every shape."""
    FEW = auto()
    """Each shape gets kernels of its own, before its first run."""
    STEADY = auto()
    """So it does here, where addresses repeat too, so that a CUDA graph can replay a run."""


class TrtRuntime:
    """What the engines of one model share. `kernels` is the folder of their runtime caches."""

    def __init__(self, trt: Any, stream: Stream, kernels: Path) -> None:
        self.trt, self.stream = trt, stream
        self._log = error_log(trt.ILogger)
        self._runtime = trt.Runtime(self._log)
        self.kernels = dict.fromkeys(Shapes, KernelCache(kernels / "specialised"))
        self.kernels[Shapes.MANY] = KernelCache(kernels / "general")
        self._steady_bytes = 0

    @cached_property
    def steady_scratch(self) -> DeviceTensor:
        """Scratch memory for all steady engines. It never moves, as a CUDA graph holds its address.

        They are all loaded before the first of them runs.
        """
        return self.stream.empty((self._steady_bytes,), _BYTE)

    def load(self, path: Path, shapes: Shapes) -> tuple[Any, Any, Any]:
        """Return an engine, its `IRuntimeConfig` and its execution context."""
        self._log.errors.clear()
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as plan:
            engine = self._runtime.deserialize_cuda_engine(plan)
        if engine is not None:
            config = self._configure(engine.create_runtime_config(), shapes)
            if (context := engine.create_execution_context(config)) is not None:
                if shapes is Shapes.STEADY:
                    self._steady_bytes = max(self._steady_bytes, engine.device_memory_size_v2)
                return engine, config, context
        self._raise_logged_cause()
        raise ModelError(
            f"TensorRT cannot load {path.name} on this GPU.",
            remedy="`overread doctor` says whether the model fits. If it does, delete the "
            "model's `engines` folder, and the next audit builds them again.",
        )

    def check(self, succeeded: bool, otherwise: str) -> None:
        if not succeeded:
            self._raise_logged_cause()
            raise GraphFailure(f"TensorRT failed: {otherwise}.")

    def _raise_logged_cause(self) -> None:
        """Raise an error if the log shows a want of memory or of a library."""
        found = failures.explained("TensorRT", Exception(*self._log.errors), on_gpu=True)
        self._log.errors.clear()
        if isinstance(found, failures.OutOfMemory):
            self.stream.trim()
        if isinstance(found, failures.OutOfMemory | failures.MissingLibrary):
            raise found

    def _configure(self, config: Any, shapes: Shapes) -> Any:
        trt = self.trt
        # Otherwise every engine would reserve scratch memory for its largest shapes.
        strategy = trt.ExecutionContextAllocationStrategy.USER_MANAGED
        config.set_execution_context_allocation_strategy(strategy)
        if hasattr(config, "create_runtime_cache"):  # only TensorRT-RTX compiles as it runs
            # The default, LAZY, swaps kernels whenever a background thread has compiled them,
            # so rounding would depend on timing.
            kernels = trt.DynamicShapesKernelSpecializationStrategy
            config.dynamic_shapes_kernel_specialization_strategy = (
                kernels.NONE if shapes is Shapes.MANY else kernels.EAGER
            )
            if shapes is Shapes.STEADY:
                config.cuda_graph_strategy = trt.CudaGraphStrategy.WHOLE_GRAPH_CAPTURE
            self.kernels[shapes].attach(config)
        return config


class TrtGraph:
    """One engine. Its runs are ordered by the one stream, so it may be bound again at once."""

    def __init__(self, path: Path, runtime: TrtRuntime, shapes: Shapes) -> None:
        self._runtime, self._stream, self._shapes = runtime, runtime.stream, shapes
        self._engine, self._config, self._context = runtime.load(path, shapes)
        engine, given = self._engine, runtime.trt.TensorIOMode.INPUT
        names = list(map(engine.get_tensor_name, range(engine.num_io_tensors)))
        self._inputs = [name for name in names if engine.get_tensor_mode(name) == given]
        self._outputs = [name for name in names if name not in self._inputs]
        self._dtypes = {name: _numpy_dtype(engine.get_tensor_dtype(name)) for name in names}
        self._compiled: set[object] = set()
        self._shaped_for: object = None
        self._output_shapes: dict[str, tuple[int, ...]] = {}
        self._scratch_bytes = 0

    def __del__(self) -> None:
        # A context must go before its engine, and an engine before its runtime.
        for owner in ("_context", "_config", "_engine", "_runtime"):
            self.__dict__.pop(owner, None)

    def run(
        self, feeds: Mapping[str, Tensor], into: Mapping[str, Tensor] = NOWHERE
    ) -> Mapping[str, Tensor]:
        context, stream, check = self._context, self._stream, self._runtime.check
        bound = {name: self._on_device(name, feeds.get(name)) for name in self._inputs}
        self._set_shapes(tuple(tensor.shape for tensor in bound.values()))
        outputs = {}
        for name, shape in self._output_shapes.items():
            if name in into:
                check(into[name].shape == shape, f"{name} does not fit its place")
            else:
                outputs[name] = stream.empty(shape, self._dtypes[name])
            bound[name] = outputs.get(name) or into[name]
        for name, tensor in bound.items():
            # TensorRT sees only an address, so it would misread another type without a word.
            is_bound = tensor.dtype == self._dtypes[name]
            is_bound = is_bound and context.set_tensor_address(name, tensor.address)
            check(is_bound, f"{name} could not be bound")
        if self._shapes is Shapes.STEADY:
            scratch = self._runtime.steady_scratch
        else:
            scratch = stream.empty((self._scratch_bytes,), _BYTE)
        context.set_device_memory(scratch.address, scratch.nbytes)
        check(context.execute_async_v3(stream.handle), "the pass could not be queued")
        if (kind := self._shapes is Shapes.MANY or self._shaped_for) not in self._compiled:
            self._compiled.add(kind)
            self._runtime.kernels[self._shapes].has_grown = True
        if not (read := {name: outputs[name] for name in READ_ON_HOST & outputs.keys()}):
            return outputs
        arrays = stream.download(read)
        for kernels in self._runtime.kernels.values():
            kernels.save()
        return {**outputs, **arrays}

    def upload(self, feeds: Mapping[str, NDArray[Any]]) -> Mapping[str, Tensor]:
        return {name: self._stream.upload(array) for name, array in feeds.items()}

    def allocate(self, slots: int, capacity: int) -> Mapping[str, Tensor]:
        return {
            name: self._stream.zeros((slots, *self._shape(name, capacity)[1:]), self._dtypes[name])
            for name in self._inputs
            if self._dtypes[name].kind != "i"
        }

    def _set_shapes(self, shapes: tuple[tuple[int, ...], ...]) -> None:
        if shapes == self._shaped_for:
            return
        context, check, self._shaped_for = self._context, self._runtime.check, None
        for name, shape in zip(self._inputs, shapes, strict=True):
            check(context.set_input_shape(name, shape), f"{name} is outside its profile")
        for name in self._outputs:
            self._output_shapes[name] = shape = tuple(context.get_tensor_shape(name))
            check(min(shape) >= 0, f"the shape of {name} is not known")
        # TensorRT returns 0 if it cannot tell. The most that any shape needs is then a safe size.
        size = context.update_device_memory_size_for_shapes() or self._engine.device_memory_size_v2
        self._shaped_for, self._scratch_bytes = shapes, size

    def _on_device(self, name: str, tensor: Tensor | None) -> DeviceTensor:
        if tensor is None:  # no past yet
            return self._stream.empty(self._shape(name, 0), self._dtypes[name])
        return tensor if isinstance(tensor, DeviceTensor) else self._stream.upload(tensor)

    def _shape(self, name: str, varying: int) -> tuple[int, ...]:
        return tuple(varying if n < 0 else n for n in self._engine.get_tensor_shape(name))


@cache
def error_log(base: Any) -> Any:
    """Return an `ILogger` that keeps errors in `errors`. TensorRT gives their cause nowhere else.

    TensorRT holds on to the first logger that it is given, so there is one for the process.
    """

    def log(self: Any, severity: Any, message: str) -> None:
        if int(severity) <= int(base.ERROR):
            self.errors.append(message)

    return type("ErrorLog", (base,), {"log": log, "errors": []})()


def _numpy_dtype(dtype: Any) -> np.dtype[Any]:
    """NumPy has no bf16, which never leaves the GPU, so plain bytes stand for it."""
    return np.dtype(_DTYPES.get(dtype.name, f"V{dtype.itemsize}"))
