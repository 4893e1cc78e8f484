"""CUDA and TensorRT's runtime, played by host memory and ONNX Runtime.

It tests the runner's bookkeeping and the rewritten graphs, and says nothing of a real GPU. Every
object is specced on the real class, so a name that the library lacks is an error here too. Like a
time-sliced vGPU, it has no memory pools.
"""

import ctypes
import itertools
import json
import math
from collections import Counter
from functools import cache
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import tensorrt_rtx as trt
from cuda.bindings import runtime as cudart

from overread_models.backends import trt_builder, trt_graphs

_TYPES = {
    "tensor(float)": ("f4", trt.float32),
    "tensor(float16)": ("f2", trt.float16),
    "tensor(int64)": ("i8", trt.int64),
}
_BLOCK = 1 << 32
_names_of = cache(lambda real: set(dir(real)))


def like(real, **members):
    """Only these members, each of which the real thing has. No other can be set."""
    assert members.keys() <= _names_of(real), members.keys() - _names_of(real)
    made = type("Like", (), {"__slots__": tuple(members)})()
    for name, member in members.items():
        setattr(made, name, member)
    return made


class Cuda:
    """`counts` holds waits, allocations and bytes moved. `free` is the memory that is left."""

    def __init__(self):
        self.memory, self.counts, self.free = {}, Counter(), math.inf
        self._addresses = itertools.count(1 << 60, _BLOCK)  # the host can read none of them
        ok = cudart.cudaError_t.cudaSuccess
        self.module = like(
            cudart,
            cudaMemcpyKind=cudart.cudaMemcpyKind,
            cudaGetLastError=lambda: (ok,),
            cudaStreamCreate=lambda: (ok, cudart.cudaStream_t(7)),
            cudaStreamSynchronize=lambda stream: (ok, self._wait())[:1],
            cudaMalloc=self._allocate,
            cudaFree=lambda address: (ok, self._free(address))[:1],
            cudaMemsetAsync=lambda at, byte, size, stream: (ok, self.at(at, size).fill(byte))[:1],
            cudaMemcpyAsync=lambda *arguments: (ok, self._copy(*arguments))[:1],
        )

    def at(self, address, size):
        """It raises for memory that was freed, or is too small."""
        block, offset = self.memory[address - address % _BLOCK], address % _BLOCK
        assert offset + size <= len(block)
        return block[offset : offset + size]

    def _wait(self):
        self.counts["waits"] += 1

    def _allocate(self, size):
        assert size > 0
        if size > self.free:
            return cudart.cudaError_t.cudaErrorMemoryAllocation, None
        self.free -= size
        self.counts["allocations"] += 1
        self.memory[address := next(self._addresses)] = np.full(size, 0xFF, np.uint8)
        return cudart.cudaError_t.cudaSuccess, address

    def _free(self, address):
        self.free += len(self.memory.pop(address))

    def _copy(self, to, source, size, kind, stream):
        if kind == cudart.cudaMemcpyKind.cudaMemcpyHostToDevice:
            self.at(to, size)[:] = np.frombuffer(ctypes.string_at(source, size), np.uint8)
            self.counts["uploaded"] += size
        else:
            assert kind == cudart.cudaMemcpyKind.cudaMemcpyDeviceToHost
            ctypes.memmove(to, self.at(source, size).ctypes.data, size)
            self.counts["downloaded"] += size


class Engine:
    """An engine and its context. The "plan" is an ONNX graph, with its name and its profile."""

    def __init__(self, plan, machine):
        model = onnx.load_from_string(bytes(plan))
        self.name, self._profile = json.loads(model.doc_string)
        self._machine, self._cuda = machine, machine.cuda
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        self._session = onnxruntime.InferenceSession(bytes(plan), options)
        self._inputs = {tensor.name: tensor for tensor in self._session.get_inputs()}
        self._tensors = self._inputs | {each.name: each for each in self._session.get_outputs()}
        scatters = (node for node in model.graph.node if node.op_type == "TensorScatter")
        self._aliases = {node.output[0]: node.input[0] for node in scatters}
        self._shapes, self._addresses, self._scratch, self._inferred = {}, {}, None, {}
        self.config = like(
            trt.IRuntimeConfig,
            set_execution_context_allocation_strategy=lambda strategy: None,
            dynamic_shapes_kernel_specialization_strategy=(
                trt.DynamicShapesKernelSpecializationStrategy.LAZY
            ),
            cuda_graph_strategy=trt.CudaGraphStrategy.DISABLED,
            create_runtime_cache=self._create_cache,
            set_runtime_cache=lambda cache: setattr(self, "_kernels", cache.serialize.kernels),
        )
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
            create_runtime_config=lambda: self.config,
            create_execution_context=lambda config: {id(self.config): context}[id(config)],
        )

    @staticmethod
    def _create_cache():
        """A kernel is a line of text: an engine's name, and the shapes that it is for."""
        kernels = set()

        def serialize():
            return memoryview("\n".join(sorted(kernels)).encode())

        def deserialize(blob):
            return kernels.update(blob.decode().splitlines()) is None

        serialize.kernels = kernels
        return like(trt.IRuntimeCache, serialize=serialize, deserialize=deserialize)

    def _set_shape(self, name, shape):
        self._shapes[name] = tuple(trt.Dims(shape))
        ranges = (self._profile.get(axis, (axis,) * 3) for axis in self._inputs[name].shape)
        return all(low <= n <= high for n, (low, _, high) in zip(shape, ranges, strict=True))

    def _output_shapes(self):
        if (key := tuple(self._shapes.values())) not in self._inferred:
            zeros = {n: np.zeros(shape, self._dtype(n)) for n, shape in self._shapes.items()}
            self._inferred[key] = {name: array.shape for name, array in self._run(zeros).items()}
        return self._inferred[key]

    def _dtype(self, name):
        return np.dtype(_TYPES[self._tensors[name].type][0])

    def _run(self, feeds):
        names = [tensor.name for tensor in self._session.get_outputs()]
        return dict(zip(names, self._session.run(None, feeds), strict=True))

    def _view(self, name, shape):
        size = math.prod(shape) * self._dtype(name).itemsize
        return self._cuda.at(self._addresses[name], size).view(self._dtype(name)).reshape(shape)

    def _execute(self, stream):
        machine, addresses = self._machine, self._addresses
        if machine.fails_with:
            return machine.fail()
        assert (stream, self._scratch[1] >= 1000) == (7, True)
        assert all(addresses[output] == addresses[past] for output, past in self._aliases.items())
        made = self._tensors.keys() - self._inputs.keys() - self._aliases.keys()
        written = {self._scratch[0], *(addresses[name] for name in made)}
        assert len(written - {addresses[name] for name in self._inputs}) == 1 + len(made)
        self._cuda.at(*self._scratch).fill(0xFF)
        feeds = {name: self._view(name, self._shapes[name]) for name in self._inputs}
        for name, array in self._run(feeds).items():
            self._view(name, array.shape)[...] = array
        is_general = self.config.dynamic_shapes_kernel_specialization_strategy.name == "NONE"
        if (kernel := f"{self.name} {is_general or self._shapes}") not in self._kernels:
            self._kernels.add(kernel)
            self._cuda.counts["compiled"] += 1
        bindings = (*self._shapes.values(), *addresses.values(), self._scratch)
        machine.runs.append(SimpleNamespace(name=self.name, bindings=bindings))
        return True


class Machine:
    """`runs` lists what was queued. While `fails_with` is set, TensorRT logs it and fails."""

    def __init__(self):
        self.cuda, self.engines, self.runs, self.fails_with = Cuda(), {}, [], None
        names = (
            "CudaGraphStrategy",
            "DynamicShapesKernelSpecializationStrategy",
            "ExecutionContextAllocationStrategy",
            "ILogger",
            "TensorIOMode",
        )
        self.trt = like(trt, Runtime=self._runtime, **{n: getattr(trt, n) for n in names})

    def fail(self):
        self._logger.log(trt.ILogger.ERROR, self.fails_with)
        return False

    def _runtime(self, logger):
        self._logger = logger
        return like(trt.Runtime, deserialize_cuda_engine=self._load)

    def _load(self, plan):
        if self.fails_with:
            return self.fail() or None
        loaded = Engine(plan, self)
        self.engines[loaded.name] = loaded
        return loaded.engine


def build(target, name, job, folder):
    for source in trt_builder.sources(**job):
        model = trt_graphs.accumulating_in_fp32(source.models[0])
        onnx.load_external_data_for_model(model, str(source.path.parent))
        model.doc_string = json.dumps([source.name, source.profile])
        (folder / f"{source.name}.engine").write_bytes(model.SerializeToString())
