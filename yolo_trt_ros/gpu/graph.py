"""CUDA graphs, which pycuda lacks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from yolo_trt_ros.core.errors import DeviceError
from yolo_trt_ros.gpu.bindings import cuda_module, graph_instantiator
from yolo_trt_ros.gpu.context import the_gpu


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
