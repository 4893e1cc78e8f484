"""Estimates whether a model fits on disk, in memory and on a GPU, by calculation alone."""

import math
import shutil
from pathlib import Path
from typing import NamedTuple

from overread.core.errors import ModelError
from overread_models.decoding import buckets
from overread_models.decoding.earlier_formats import MAX_JOINT
from overread_models.dimensions import Dimensions
from overread_models.runtime_config import PACK, PRECISIONS

GB = 10**9
GRAPH_BYTES = 1 * GB
"""The size of each part of the decoder. TensorRT needs four times a graph's size to build it."""

ARENA_BYTES = 2**31 - 2**21
"""The scratch memory that ONNX Runtime takes at first on a GPU: one block, so that gaps merge.

Its option is a 32-bit integer.
"""

PICTURES, TEXT_TOKENS = 3, 1600
"""The usual promise covers requests of this many of the largest pictures, and this much text."""

_PIXELS = 100_000_000
_CUDA_ITSELF = 600_000_000
"""An allowance, not measured, for CUDA's context, its loaded kernels and cuBLAS's workspaces."""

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


class Promise(NamedTuple):
    """The bytes of GPU memory that a model needs, by what holds them."""

    weights: int
    caches: int
    scratch: int
    cuda: int = _CUDA_ITSELF

    @property
    def total(self) -> int:
        return sum(self)


def usual_tokens(model: Dimensions) -> int:
    """Return the length of the longest request, with its reply, that `doctor` plans for."""
    return min(PICTURES * model.picture_tokens + TEXT_TOKENS, model.context)


def on_gpu(model: Dimensions, runtime: str, tokens: int) -> Promise:
    """Return the most GPU memory that any audit needs, if no request is longer than `tokens`.

    `runtime` is `onnx`, `tensorrt` or `torch`.
    """
    columns = buckets.rounded_up(tokens + PACK + buckets.PADDING, on_gpu=True)
    columns = min(columns, model.context + PACK + buckets.PADDING)
    return Promise(
        _weights(model, runtime), _caches(model, columns), _scratch(model, runtime, columns)
    )


def in_words(model: Dimensions, runtime: str) -> str:
    """Say what a model needs for usual requests, and for those that fill its context."""
    tokens = usual_tokens(model)
    usual, most = (math.ceil(on_gpu(model, runtime, n).total / GB) for n in (tokens, model.context))
    longest = f" ({most} GB for {model.context:,})" if most > usual else ""
    return f"needs {usual} GB on a GPU for requests of up to {tokens:,} tokens{longest}"


def _weights(model: Dimensions, runtime: str) -> int:
    head, held = model.vocabulary * model.width, model.parameters * model.itemsize
    if runtime == "torch":
        return held
    # A graph has its own copy of a tied head, and from format 3 a runtime may widen that to fp32.
    widened = 0 if model.appends else head * (4 - model.itemsize)
    return held + (head * model.itemsize if model.is_tied else 0) + widened


def _caches(model: Dimensions, columns: int) -> int:
    """Count the cache for generation, two kept prefixes, and one more that is being copied."""
    token = model.cached * model.itemsize
    one = columns * token
    if model.appends:
        # Every pass copies its cache at a new length, which leaves gaps in the arena.
        return (2 * max(MAX_JOINT * token, one) + 3 * one) * 5 // 4
    # While the cache grows, the old one and the new are together within the limit.
    return max(min(buckets.CACHE_BYTES, 2 * buckets.MAX_SLOTS * one), one) + 3 * one


def _scratch(model: Dimensions, runtime: str, columns: int) -> int:
    """Reckon from the largest tensor, of which a pass holds a few at once."""
    seen = max(columns, MAX_JOINT) if model.appends else columns
    scores, logits = model.heads * PACK * seen * model.itemsize, PACK * model.vocabulary * 4
    largest = max(model.picture_scores, scores, logits)
    inputs = _PIXELS + 2 * PACK * seen * 4  # two masks, in fp32
    if runtime == "torch":  # its softmax holds two copies in fp32
        return inputs + 6 * largest
    if 3.5 * largest <= ARENA_BYTES:
        return inputs + ARENA_BYTES
    # The arena grows in powers of two. TensorRT fuses attention, and needs less.
    return inputs + ARENA_BYTES + 3 * (1 << largest.bit_length())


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
