"""The ways in which a runtime fails that a user can mend, each with its cause and its remedy.

A runtime's own message may quote shapes or token ids. It is only searched, and never repeated.
"""

import re

from overread.core.errors import ModelError
from overread_models.backends import GraphFailure

_NO_MEMORY = re.compile(
    r"out of memory|failed to allocate memory|can(?:no|')t allocate memory|bad_alloc"
    r"|is smaller than requested bytes|_ALLOC(?:ATION)?_FAILED|cudaErrorMemoryAllocation"
    r"|OutOfMemory|bytes\) could not be allocated",
    re.IGNORECASE,
)
_NOT_LOADED = re.compile(
    r"cannot open shared object|dlopen|unable to load|failed to (?:load|open) (?:library|lib)"
    r"|SUBLIBRARY_(?:LOADING_FAILED|VERSION_MISMATCH)|cu(?:DNN|FFT) is unavailable",
    re.IGNORECASE,
)
_LIBRARIES = {
    "cudnn": "cuDNN",
    "cublas": "cuBLAS",
    "curand": "cuRAND",
    "cufft": "cuFFT",
    "nvrtc": "NVRTC",
    "libcudart": "the CUDA runtime",
    "libcuda.so": "the NVIDIA driver",
    "nvinfer": "TensorRT",
}


class OutOfMemory(GraphFailure):
    """A pass needed more memory than was free. A smaller batch may fit."""

    def __init__(self, runtime: str, *, on_gpu: bool) -> None:
        place = "the GPU" if on_gpu else "this machine"
        super().__init__(
            f"{runtime} ran out of memory on {place}. Close other programs that use {place}, or "
            "show smaller or fewer images, with `max_pixels` or `show` in a profile. "
            "`overread doctor` says what the model needs."
        )


class ContextOverflow(GraphFailure):
    """A request has more tokens than the model takes."""

    def __init__(self, context: int) -> None:
        super().__init__(
            f"The prompt and its reply are longer than the model's context of {context:,} tokens. "
            "Show smaller or fewer images, with `max_pixels` or `show` in a profile, "
            "or allow shorter replies."
        )


class NotFinite(GraphFailure):
    """A pass gave NaN or infinity, as a model does when it overflows its precision."""

    def __init__(self, what: str) -> None:
        super().__init__(f"The {what} are not finite: use a wider precision, bf16 or fp32.")


class MissingLibrary(ModelError):
    """A library of the GPU cannot be loaded. No retry helps, so this ends the command."""

    def __init__(self, runtime: str, library: str) -> None:
        super().__init__(
            f"{runtime} cannot load {library}: it is missing, or of another version.",
            remedy="Install it as the manual's page on installing says, then run the command "
            "again, or resume the audit. overread never falls back to the CPU unless you give "
            "--device cpu.",
        )


def explained(runtime: str, error: BaseException, *, on_gpu: bool) -> GraphFailure | MissingLibrary:
    """Return what to raise for a runtime's error."""
    text = str(error)
    if _NOT_LOADED.search(text):
        named = (name for mark, name in _LIBRARIES.items() if mark in text.lower())
        return MissingLibrary(runtime, next(named, "a library of CUDA"))
    if isinstance(error, MemoryError) or _NO_MEMORY.search(text):
        on_host = isinstance(error, MemoryError) or "bad_alloc" in text or "CPUAllocator" in text
        return OutOfMemory(runtime, on_gpu=on_gpu and not on_host)
    return GraphFailure(f"{runtime} failed ({type(error).__name__}).")


def refuse_if_explained(runtime: str, error: BaseException, *, on_gpu: bool) -> None:
    """Raise a `ModelError` if a model failed to load for want of memory or of a library."""
    found = explained(runtime, error, on_gpu=on_gpu)
    if isinstance(found, MissingLibrary):
        raise found from error
    if isinstance(found, OutOfMemory):
        place = "the GPU" if on_gpu else "this machine"
        raise ModelError(
            f"{runtime} ran out of memory while it loaded the model on {place}.",
            remedy=f"Close other programs that use {place}, or use a smaller model or precision. "
            "`overread doctor` says what the model needs.",
        ) from error
