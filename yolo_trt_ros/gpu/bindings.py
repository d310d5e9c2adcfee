"""CUDA graphs, which pycuda lacks, through NVIDIA's own bindings."""

from __future__ import annotations

import importlib
import importlib.util
from collections.abc import Callable
from typing import Any

from yolo_trt_ros.core.errors import DeviceError
from yolo_trt_ros.gpu.context import the_gpu

_OLD_NAMES = {"driver": "cuda.cuda", "nvrtc": "cuda.nvrtc"}


def cuda_module(name: str) -> Any:
    """cuda-python up to 12.6.0, which many robots have, hides any cuda-bindings beside it."""
    is_old = not importlib.util.find_spec("cuda.bindings") and importlib.util.find_spec("cuda.cuda")
    return importlib.import_module(_OLD_NAMES[name] if is_old else f"cuda.bindings.{name}")


def graph_instantiator() -> Any:
    """It takes a graph and flags. CUDA 12 gave it the name that another function has in 11."""
    driver = cuda_module("driver")
    return getattr(driver, "cuGraphInstantiateWithFlags", driver.cuGraphInstantiate)


class Graph:
    def __init__(self, driver: Any, executable: Any, stream: Any) -> None:
        self._driver, self._executable, self._stream = driver, executable, stream

    def launch(self) -> None:
        (status,) = self._driver.cuGraphLaunch(self._executable, self._stream)
        if status:
            raise DeviceError(f"CUDA failed to launch the graph: {status.name}")

    def close(self) -> None:
        self._driver.cuGraphExecDestroy(self._executable)


def capture(stream: Any, enqueue: Callable[[], None]) -> Graph | None:
    """Record what `enqueue` puts on the pycuda stream; None if that cannot be captured."""
    driver = cuda_module("driver")
    handle = driver.CUstream(stream.handle)
    # Thread-local, so that another thread may load a model meanwhile.
    mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
    if driver.cuStreamBeginCapture(handle, mode)[0]:
        return None
    try:
        enqueue()
        enqueued = True
    except (DeviceError, the_gpu().driver.Error):
        enqueued = False
    finally:
        status, graph = driver.cuStreamEndCapture(handle)
    if status:
        return None
    status, executable = graph_instantiator()(graph, 0) if enqueued else (True, None)
    driver.cuGraphDestroy(graph)
    return None if status else Graph(driver, executable, handle)
