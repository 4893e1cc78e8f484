"""CUDA and TensorRT's runtime, played by host memory and ONNX Runtime.

It tests the runner's bookkeeping, and says nothing of a real GPU. Every object is specced on the
real class, so a name that the library lacks is an error here too.
"""

import ctypes
import itertools
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import NonCallableMock

import numpy as np
import onnx
import onnxruntime
import tensorrt_rtx as trt
from cuda.bindings import runtime as cudart

from overread_models import engines

_TYPES = {
    "tensor(float)": ("f4", trt.float32),
    "tensor(float16)": ("f2", trt.float16),
    "tensor(int64)": ("i8", trt.int64),
}


def like(real, **members):
    """Only these members, each of which the real thing has."""
    NonCallableMock(spec_set=real, **members)
    return SimpleNamespace(**members)


class Cuda:
    def __init__(self):
        self.memory, self.uploaded, self.downloaded = {}, [], []
        self._addresses = itertools.count(1 << 60, 1 << 32)  # the host can read none of them
        ok = cudart.cudaError_t.cudaSuccess
        names = ("cudaError_t", "cudaMemcpyKind", "cudaMemPoolAttr")
        self.module = like(
            cudart,
            **{name: getattr(cudart, name) for name in names},
            cudaStreamCreate=lambda: (ok, cudart.cudaStream_t(7)),
            cudaStreamSynchronize=lambda stream: (ok,),
            cudaDeviceGetDefaultMemPool=lambda device: (ok, cudart.cudaMemPool_t(9)),
            cudaMemPoolSetAttribute=lambda pool, attribute, value: (ok,),
            cudaMemPoolTrimTo=lambda pool, keep: (ok,),
            cudaMallocAsync=lambda size, stream: (ok, self._allocate(size)),
            cudaFreeAsync=lambda address, stream: (ok, self.memory.pop(address))[:1],
            cudaMemcpyAsync=lambda *arguments: (ok, self._copy(*arguments))[:1],
        )

    def _allocate(self, size):
        assert size > 0
        self.memory[address := next(self._addresses)] = np.full(size, 0xFF, np.uint8)
        return address

    def _copy(self, to, source, size, kind, stream):
        if kind == cudart.cudaMemcpyKind.cudaMemcpyHostToDevice:
            self.memory[to][:size] = np.frombuffer(ctypes.string_at(source, size), np.uint8)
            self.uploaded.append(to)
        else:
            assert size <= len(self.memory[source])
            ctypes.memmove(to, self.memory[source].ctypes.data, size)
            self.downloaded.append(source)


class Engine:
    """An engine and its context. The "plan" is the path of an ONNX graph."""

    def __init__(self, plan, cuda, profile, bound):
        self._cuda, self._profile, self._bound = cuda, profile, bound
        self._session = onnxruntime.InferenceSession(Path(bytes(plan).decode()))
        self._inputs = {tensor.name: tensor for tensor in self._session.get_inputs()}
        self._tensors = self._inputs | {
            tensor.name: tensor for tensor in self._session.get_outputs()
        }
        self._shapes, self._addresses, self._scratch = {}, {}, None
        context = like(
            trt.IExecutionContext,
            set_input_shape=self._set_shape,
            get_tensor_shape=lambda name: trt.Dims(self._output_shapes()[name]),
            set_tensor_address=lambda name, at: self._addresses.update({name: at}) is None,
            update_device_memory_size_for_shapes=lambda: 1000,
            set_device_memory=lambda address, size: setattr(self, "_scratch", (address, size)),
            execute_async_v3=self._execute,
        )
        modes = trt.TensorIOMode
        self.engine = like(
            trt.ICudaEngine,
            device_memory_size_v2=5000,
            num_io_tensors=len(self._tensors),
            get_tensor_name=list(self._tensors).__getitem__,
            get_tensor_mode=lambda name: modes.INPUT if name in self._inputs else modes.OUTPUT,
            get_tensor_dtype=lambda name: _TYPES[self._tensors[name].type][1],
            get_tensor_shape=lambda name: trt.Dims(
                [n if isinstance(n, int) else -1 for n in self._tensors[name].shape]
            ),
            create_execution_context=lambda strategy: context,
        )

    def _set_shape(self, name, shape):
        self._shapes[name] = tuple(trt.Dims(shape))
        ranges = (self._profile.get(axis, (axis,) * 3) for axis in self._inputs[name].shape)
        return all(low <= n <= high for n, (low, _, high) in zip(shape, ranges, strict=True))

    def _output_shapes(self):
        if getattr(self, "_inferred_for", None) != self._shapes:
            self._inferred_for = dict(self._shapes)
            zeros = {n: np.zeros(shape, self._dtype(n)) for n, shape in self._shapes.items()}
            self._inferred = {name: array.shape for name, array in self._run(zeros).items()}
        return self._inferred

    def _dtype(self, name):
        return np.dtype(_TYPES[self._tensors[name].type][0])

    def _run(self, feeds):
        names = [tensor.name for tensor in self._session.get_outputs()]
        return dict(zip(names, self._session.run(None, feeds), strict=True))

    def _view(self, name, shape):
        """It raises for memory that was freed, or is too small."""
        size = int(np.prod(shape)) * self._dtype(name).itemsize
        return (
            self._cuda.memory[self._addresses[name]][:size].view(self._dtype(name)).reshape(shape)
        )

    def _execute(self, stream):
        assert (stream, len(self._cuda.memory[self._scratch[0]])) == (7, self._scratch[1])
        assert len(set(self._addresses.values())) == len(self._tensors)
        feeds = {name: self._view(name, self._shapes[name]) for name in self._inputs}
        for name, array in self._run(feeds).items():
            self._view(name, array.shape)[...] = array
        self._bound.update({address: name for name, address in self._addresses.items()})
        return True


class Machine:
    """`bound` tells which tensor each address has held."""

    def __init__(self, runtime_config):
        self.cuda, self.bound = Cuda(), {}
        profile = engines.profile(runtime_config)
        runtime = like(
            trt.Runtime,
            deserialize_cuda_engine=lambda plan: (
                Engine(plan, self.cuda, profile, self.bound).engine
            ),
        )
        names = ("ExecutionContextAllocationStrategy", "Logger", "TensorIOMode")
        self.trt = like(trt, Runtime=lambda logger: runtime, **{n: getattr(trt, n) for n in names})


def build(target, graph, engine, runtime_config):
    onnx.checker.check_model(graph)
    engine.write_text(str(graph))
