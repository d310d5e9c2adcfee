"""Whether this machine has an NVIDIA GPU, found out without TensorRT or pycuda."""

from __future__ import annotations

import ctypes
import os
from pathlib import Path

_DEVICE_FILES = ("nvidia[0-9]*", "nvgpu", "nvhost-gpu")
TEGRA_RELEASE = Path("/etc/nv_tegra_release")


def driver_sees_gpu() -> bool:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int(0)
    failed = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    return not failed and count.value > 0


def has_nvidia_gpu() -> bool:
    """True also where the hardware is there but its driver is broken or out of reach."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    has_device_file = any(any(Path("/dev").glob(pattern)) for pattern in _DEVICE_FILES)
    return has_device_file or TEGRA_RELEASE.exists() or driver_sees_gpu()
