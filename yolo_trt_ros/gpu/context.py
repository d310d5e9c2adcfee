"""Whether there is an NVIDIA GPU, which needs no pycuda; and its primary context, which does."""

from __future__ import annotations

import ctypes
import functools
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from yolo_trt_ros.core.compat import cached
from yolo_trt_ros.core.errors import DeviceError, InputError, one_line
from yolo_trt_ros.system.extras import require

_DEVICE_FILES = ("nvidia[0-9]*", "nvgpu", "nvhost-gpu")
TEGRA_RELEASE = Path("/etc/nv_tegra_release")
if TYPE_CHECKING:
    from typing_extensions import ParamSpec

    P = ParamSpec("P")
T = TypeVar("T")
_STREAM_NON_BLOCKING = 1
_opening = threading.Lock()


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


@dataclass(frozen=True)
class Gpu:
    driver: Any
    context: Any
    name: str
    compute_capability: tuple[int, int]
    integrated: bool
    multiprocessors: int
    threads_per_multiprocessor: int

    def new_stream(self) -> Any:
        return self.driver.Stream(_STREAM_NON_BLOCKING)


@cached
def the_gpu() -> Gpu:
    driver = require("pycuda.driver", "the TensorRT back end")
    try:
        with _opening:
            driver.init()
            return _describe(driver)
    except driver.Error as error:
        raise InputError(
            f"CUDA cannot open a GPU ({one_line(error)}); check the NVIDIA driver and, on a "
            "Jetson, "
            "that you are in the groups video and render; in a container use --runtime nvidia"
        ) from error


@cached
def _describe(driver: Any) -> Gpu:
    device, attribute = driver.Device(0), driver.device_attribute
    return Gpu(
        driver,
        device.retain_primary_context(),
        device.name(),
        tuple(device.compute_capability()),
        bool(device.get_attribute(attribute.INTEGRATED)),
        device.get_attribute(attribute.MULTIPROCESSOR_COUNT),
        device.get_attribute(attribute.MAX_THREADS_PER_MULTIPROCESSOR),
    )


def in_context(function: Callable[P, T]) -> Callable[P, T]:
    """Make the context current for a call, on whatever thread.

    No context manager: Ctrl-C inside its __enter__ would leave the context pushed, and pycuda
    aborts the process when a thread ends that way.
    """

    @functools.wraps(function)
    def wrapper(*arguments: P.args, **options: P.kwargs) -> T:
        gpu = the_gpu()
        push, pop = gpu.context.push, gpu.context.pop
        try:
            try:
                push()
                return function(*arguments, **options)
            finally:
                pop()
        except gpu.driver.MemoryError as error:
            raise InputError(
                "the GPU is out of memory; close other programs, or use a smaller model or batch"
            ) from error
        except gpu.driver.Error as error:
            raise DeviceError(f"CUDA failed: {one_line(error)}") from error

    return wrapper
