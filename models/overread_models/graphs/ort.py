"""ONNX Runtime."""

import os
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from overread.core.errors import ModelError
from overread_models.graphs import GraphFailure, Tensor

_BUILDS = ("onnxruntime", "onnxruntime-gpu")


def version() -> str:
    """The version of the one build that is installed."""
    installed = [dist for name in _BUILDS for dist in metadata.distributions(name=name)]
    if not installed:
        raise ModelError(
            "ONNX Runtime is not installed.",
            remedy="Install overread with its `cpu` or its `gpu` extra.",
        )
    if len({dist.name for dist in installed}) > 1:
        raise ModelError(
            "onnxruntime and onnxruntime-gpu are both installed, and overwrite each other.",
            remedy="Uninstall both, then install overread with its `cpu` or its `gpu` extra.",
        )
    return installed[0].version


def _library() -> Any:
    version()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    return onnxruntime


class OrtGraph:
    def __init__(self, path: Path) -> None:
        ort = _library()
        options = ort.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = len(os.sched_getaffinity(0))
        # Each graph has its own threads, and those of an idle one would spin on the same cores.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        self._outputs = [output.name for output in self._session.get_outputs()]
        self._empty = {
            feed.name: np.empty([n if isinstance(n, int) else 0 for n in feed.shape], np.float32)
            for feed in self._session.get_inputs()
            if feed.name.startswith("past")
        }

    def run(self, feeds: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        try:
            outputs = self._session.run(None, {**self._empty, **feeds})
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise GraphFailure(f"ONNX Runtime failed ({type(error).__name__}).") from error
        return dict(zip(self._outputs, outputs, strict=True))
