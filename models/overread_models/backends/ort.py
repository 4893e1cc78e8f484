"""The ONNX Runtime backend, on the CPU or on CUDA."""

import ctypes
import os
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from overread.core import onnx_runtime
from overread.core.errors import ModelError
from overread_models.backends import READ_ON_HOST, Tensor, failures

_NAME = "ONNX Runtime"
_PROVIDERS: Mapping[str, tuple[str, dict[str, str]]] = {
    "cpu": ("CPUExecutionProvider", {}),
    # Each graph has an arena of its own, which would otherwise grow by doubling.
    "cuda": (
        "CUDAExecutionProvider",
        {"use_tf32": "0", "arena_extend_strategy": "kSameAsRequested"},
    ),
}
_ONNX_TYPES = {"tensor(float)": 1, "tensor(float16)": 10, "tensor(bfloat16)": 16}


class OrtGraph:
    """A graph on ONNX Runtime. It uses I/O binding, so the KV cache never leaves the device."""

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
        try:
            # With fallback on, it would also print to standard output.
            self._session = ort.InferenceSession(path, options, [provider], enable_fallback=False)
        except Exception as error:  # ONNX Runtime's errors share no base class
            failures.refuse_if_explained(_NAME, error, on_gpu=device == "cuda")
            raise _cannot_run(path, device, str(error)) from error
        # Even so, a provider that cannot start is only logged, and the CPU takes its place.
        if self._session.get_providers()[0] != provider[0]:
            _require_cuda_libraries(ort)
            raise _cannot_run(path, device, f"{provider[0]} did not start")
        self._device = device
        self._inputs = [feed.name for feed in self._session.get_inputs()]
        self._outputs = [output.name for output in self._session.get_outputs()]
        self._empty = {
            feed.name: ort.OrtValue.ortvalue_from_shape_and_type(
                [n if isinstance(n, int) else 0 for n in feed.shape], _ONNX_TYPES[feed.type], device
            )
            for feed in self._session.get_inputs()
            if feed.name.startswith("past")
        }

    def run(self, feeds: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        binding = self._session.io_binding()
        try:
            for name in self._inputs:
                tensor = feeds.get(name, self._empty.get(name))
                if isinstance(tensor, np.ndarray):
                    binding.bind_cpu_input(name, tensor)
                else:
                    binding.bind_ortvalue_input(name, tensor)
            for name in self._outputs:
                binding.bind_output(name, "cpu" if name in READ_ON_HOST else self._device)
            binding.synchronize_inputs()
            self._session.run_with_iobinding(binding)
            binding.synchronize_outputs()
        except Exception as error:
            raise failures.explained(_NAME, error, on_gpu=self._device == "cuda") from error
        outputs = zip(self._outputs, binding.get_outputs(), strict=True)
        return {name: t.numpy().copy() if name in READ_ON_HOST else t for name, t in outputs}


class HostJoin:
    """Stands in on the CPU for the `join` graph, which a model of format 1 lacks."""

    def run(self, feeds: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        given = (feeds[name] for name in ("past", "past_second") if name in feeds)
        both = np.concatenate([t if isinstance(t, np.ndarray) else t.numpy() for t in given], 2)
        return {"present": both.take(feeds["order"], axis=2)}


def _require_cuda_libraries(ort: Any) -> None:
    """Name the library that the CUDA provider lacks, which ONNX Runtime itself only logs."""
    cuda = ort.cuda_version.partition(".")[0]
    for name in ("libcuda.so.1", f"libcudart.so.{cuda}", f"libcublas.so.{cuda}", "libcurand.so.10"):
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
