"""Asks the driver for the GPU. Do so before using TensorRT, which can crash without one."""

import ctypes
from functools import cache

from overread.core.errors import ModelError
from overread.core.model_info import Gpu

_MAJOR, _MINOR = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_*


@cache
def find() -> Gpu | None:
    """Return the first GPU that CUDA_VISIBLE_DEVICES leaves visible, if any."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    device, major, minor, version = (ctypes.c_int() for _ in range(4))
    name, uuid = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
    memory = ctypes.c_size_t()
    failed = (
        driver.cuInit(0)
        or driver.cuDeviceGet(ctypes.byref(device), 0)
        or driver.cuDeviceGetName(name, len(name), device)
        or driver.cuDeviceGetUuid(uuid, device)
        or driver.cuDeviceGetAttribute(ctypes.byref(major), _MAJOR, device)
        or driver.cuDeviceGetAttribute(ctypes.byref(minor), _MINOR, device)
        or driver.cuDeviceTotalMem_v2(ctypes.byref(memory), device)
        or driver.cuDriverGetVersion(ctypes.byref(version))
    )
    if failed:
        return None
    cuda = f"{version.value // 1000}.{version.value % 1000 // 10}"
    return Gpu(
        name.value.decode(), uuid.raw.hex(), f"{major.value}.{minor.value}", memory.value, cuda
    )


def require(purpose: str) -> Gpu:
    if (found := find()) is None:
        raise ModelError(
            f"{purpose} needs an NVIDIA GPU, and this machine has none that its driver reports.",
            remedy="Run it on the GPU workstation; `overread doctor` checks the driver. "
            "overread never falls back to the CPU unless you give --device cpu.",
        )
    return found
