"""The TensorRT backend. It works with `tensorrt` or `tensorrt_rtx`, which share a runtime API."""

import mmap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from overread.core.errors import ModelError
from overread_models.backends import READ_ON_HOST, GraphFailure, Tensor
from overread_models.backends.cuda import DeviceTensor, Stream


class TrtGraph:
    def __init__(self, path: Path, trt: Any, runtime: Any, stream: Stream) -> None:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as plan:
            engine = runtime.deserialize_cuda_engine(plan)
        # Otherwise every engine would reserve scratch memory for its largest shapes.
        strategy = trt.ExecutionContextAllocationStrategy.USER_MANAGED
        context = None if engine is None else engine.create_execution_context(strategy)
        if context is None:
            raise ModelError(
                f"TensorRT cannot load {path.name} on this GPU.",
                remedy="`overread doctor` says whether the model fits. If it does, delete the "
                "model's `engines` folder, and the next audit builds them again.",
            )
        self._context, self._engine, self._runtime, self._stream = context, engine, runtime, stream
        names = map(engine.get_tensor_name, range(engine.num_io_tensors))
        modes = {name: engine.get_tensor_mode(name) for name in names}
        self._inputs = [name for name, mode in modes.items() if mode == trt.TensorIOMode.INPUT]
        self._outputs = [name for name, mode in modes.items() if mode == trt.TensorIOMode.OUTPUT]

    def __del__(self) -> None:
        # A context must go before its engine, and an engine before its runtime.
        for owner in ("_context", "_engine", "_runtime"):
            self.__dict__.pop(owner, None)

    def run(self, feeds: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        context = self._context
        inputs = {name: self._on_device(name, feeds.get(name)) for name in self._inputs}
        for name, tensor in inputs.items():
            _check(context.set_input_shape(name, tensor.shape), f"{name} is outside its profile")
        outputs = {n: self._empty(n, tuple(context.get_tensor_shape(n))) for n in self._outputs}
        for name, tensor in (inputs | outputs).items():
            _check(context.set_tensor_address(name, tensor.address), f"{name} could not be bound")
        # TensorRT returns 0 if it cannot tell. The most that any shape needs is then a safe size.
        size = context.update_device_memory_size_for_shapes() or self._engine.device_memory_size_v2
        scratch = self._stream.empty((size,), 1)
        context.set_device_memory(scratch.address, size)
        _check(context.execute_async_v3(self._stream.handle), "the pass could not be queued")
        # A context may not be given new shapes or addresses while its last pass is in flight.
        self._stream.wait()
        return {n: self._stream.download(t) if n in READ_ON_HOST else t for n, t in outputs.items()}

    def _on_device(self, name: str, tensor: Tensor | None) -> DeviceTensor:
        if tensor is None:  # no past yet; the axis that varies is -1
            return self._empty(name, tuple(max(n, 0) for n in self._engine.get_tensor_shape(name)))
        return tensor if isinstance(tensor, DeviceTensor) else self._stream.upload(tensor)

    def _empty(self, name: str, shape: tuple[int, ...]) -> DeviceTensor:
        _check(min(shape) >= 0, f"the shape of {name} is not known")
        return self._stream.empty(shape, self._engine.get_tensor_dtype(name).itemsize)


def _check(succeeded: bool, otherwise: str) -> None:
    if not succeeded:
        raise GraphFailure(f"TensorRT failed: {otherwise}.")
