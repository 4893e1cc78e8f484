"""A runtime's failure is told by its cause, and its own words are never repeated."""

import pytest

from overread.core.errors import ModelError
from overread_models.backends import GraphFailure, failures

SECRET = "idx=31337"


@pytest.mark.parametrize(
    ("said", "place"),
    [
        ("Failed to allocate memory for requested buffer of size 13421772800", "the GPU"),
        ("Available memory of 12 is smaller than requested bytes of 2048", "the GPU"),
        ("CUDA failure 2: out of memory ; GPU=0", "the GPU"),
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", "the GPU"),
        ("CUDA out of memory. Tried to allocate 6.25 GiB", "the GPU"),
        ("DefaultCPUAllocator: can't allocate memory: you tried to allocate", "this machine"),
        ("Status Message: std::bad_alloc", "this machine"),
    ],
)
def test_out_of_memory_says_so_and_can_be_halved(said, place):
    found = failures.explained("torch", RuntimeError(f"{said} {SECRET}"), on_gpu=True)
    assert isinstance(found, GraphFailure)
    assert str(found).startswith(f"torch ran out of memory on {place}. Close other programs")
    assert SECRET not in str(found)
    with pytest.raises(ModelError, match="ran out of memory while it loaded"):
        failures.refuse_if_explained("torch", RuntimeError(said), on_gpu=True)


@pytest.mark.parametrize(
    ("said", "library"),
    [
        ("cuDNN is unavailable or disabled for CUDA Execution Provider: dlopen failed", "cuDNN"),
        ("cuDNN error: CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED", "cuDNN"),
        ("libcublasLt.so.13: cannot open shared object file: No such file", "cuBLAS"),
        ("libcuda.so.1: cannot open shared object file: No such file", "the NVIDIA driver"),
        ("nvrtc: error: failed to open libnvrtc-builtins.so.13.0.", "NVRTC"),
    ],
)
def test_a_missing_library_is_named_and_is_never_halved(said, library):
    found = failures.explained("torch", RuntimeError(f"{said} {SECRET}"), on_gpu=True)
    assert isinstance(found, ModelError)
    assert not isinstance(found, GraphFailure)
    assert found.cause == f"torch cannot load {library}: it is missing, or of another version."


def test_any_other_failure_gives_only_its_type():
    error = ValueError(f"indices element out of data bounds, {SECRET}")
    assert str(failures.explained("torch", error, on_gpu=False)) == "torch failed (ValueError)."
