"""Estimates whether a model fits on disk, in memory and on a GPU, by calculation alone."""

import shutil
from pathlib import Path

from overread.core.errors import ModelError
from overread_models.runtime_config import PRECISIONS

GB = 10**9
GRAPH_BYTES = 1 * GB
"""The size of each part of the decoder. TensorRT needs four times a graph's size to build it."""

# A tied head is stored a second time; in Gemma 3 4B that adds a sixth.
_STORED = 1.2


def check(folder: Path, parameters: int, precision: str, *, engines: bool) -> None:
    """Refuse a conversion that would run out of disk or memory hours in."""
    weights = parameters * PRECISIONS[precision]
    needs = (
        ("disk space", weights * _STORED * (2 if engines else 1), free_disk(folder)),
        ("memory", weights * _STORED + min(weights + GB, 5 * GB), free_memory()),
    )
    for what, needed, free in needs:
        if needed > free:
            smaller = ", or give --precision bf16" if precision == "fp32" else ""
            raise ModelError(
                f"This conversion needs about {needed / GB:.1f} GB of {what}, "
                f"and {free / GB:.1f} GB is free.",
                remedy=f"Free some{smaller}. OVERREAD_MODELS moves the models to another disk.",
            )


def on_gpu(weights: float) -> float:
    """Return the GPU memory for this many bytes of graphs, with KV cache and scratch space."""
    return weights * 1.1 + 2 * GB


def half_precision_graphs(parameters: float) -> float:
    return parameters * 2 * _STORED


def free_disk(folder: Path) -> int:
    there = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    return shutil.disk_usage(there).free


def free_memory() -> int:
    """Return the bytes of memory that are available, within any container's limit."""
    lines = (line.split() for line in Path("/proc/meminfo").read_text().splitlines())
    free = next(int(line[1]) * 1024 for line in lines if line[0] == "MemAvailable:")
    limit = Path("/sys/fs/cgroup/memory.max")
    stated = limit.read_text().strip() if limit.is_file() else "max"
    return min(free, int(stated)) if stated.isdigit() else free
