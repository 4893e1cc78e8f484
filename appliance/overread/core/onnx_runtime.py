"""Which ONNX Runtime is installed, and the one way to import it."""

import os
from importlib import metadata
from typing import Any

from overread.core.errors import ModelError

CPU_BUILD, GPU_BUILD = "onnxruntime", "onnxruntime-gpu"


def builds() -> dict[str, str]:
    """Return the version of each ONNX Runtime build that is installed."""
    return {
        d.name: d.version for n in (CPU_BUILD, GPU_BUILD) for d in metadata.distributions(name=n)
    }


def build() -> tuple[str, str]:
    """Return the name and version of the installed build. There must be exactly one."""
    if not (found := builds()):
        raise ModelError(
            "ONNX Runtime is not installed.",
            remedy="Install overread with its `cpu` or its `gpu` extra.",
        )
    if len(found) > 1:
        raise ModelError(
            "onnxruntime and onnxruntime-gpu are both installed, and overwrite each other.",
            remedy="Uninstall both, then install overread with its `cpu` or its `gpu` extra.",
        )
    return found.popitem()


def library() -> Any:
    """Import and return `onnxruntime`, with its telemetry and its log turned off."""
    build()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.set_default_logger_severity(4)
    return onnxruntime
