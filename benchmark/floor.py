"""The least that a frame can cost: the bare engine as a CUDA graph, plus the unavoidable copies."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from yolo_trt_ros.backends.tensorrt.engine_file import read_engine
from yolo_trt_ros.backends.tensorrt.network import TensorRtNetwork
from yolo_trt_ros.gpu.bindings import capture
from yolo_trt_ros.gpu.context import the_gpu
from yolo_trt_ros.gpu.memory import DeviceBuffer, PinnedBuffer
from yolo_trt_ros.models.tensors import image_input


class Floor:
    """The CUDA context must be current."""

    def __init__(
        self, engine: Path, picture: np.ndarray, masks: bool = True, batch: int = 1
    ) -> None:
        self._network = network = TensorRtNetwork(read_engine(engine), batch=batch)
        image = image_input(network.inputs)
        network.run({image.name: np.random.default_rng(0).random(image.shape).astype(image.dtype)})
        network.save_kernels()
        self._graph = capture(network.stream, lambda: network.enqueue(batch))
        network.enqueue(network.batch_sizes[0])
        self._lone = capture(network.stream, lambda: network.enqueue(network.batch_sizes[0]))
        self._batch = batch
        self._picture, self._pixels = picture, DeviceBuffer(picture.nbytes)
        self._staging = PinnedBuffer(picture.nbytes).bytes.reshape(picture.shape)
        self._mask = PinnedBuffer(picture.nbytes * 2 // 3 if masks else 4096).bytes

    def engine(self, launches: int = 1) -> None:
        for _ in range(launches):
            self._graph.launch()
        self._network.stream.synchronize()

    def copy_to_pinned(self) -> None:
        np.copyto(self._staging, self._picture)

    def frame(self, views: int = 1) -> None:
        driver, stream = the_gpu().driver, self._network.stream
        self.copy_to_pinned()
        driver.memcpy_htod_async(self._pixels.address, self._staging, stream)
        for first in range(0, views, self._batch):
            (self._lone if views - first == 1 else self._graph).launch()
        driver.memcpy_dtoh_async(self._mask, self._pixels.address, stream)
        stream.synchronize()

    def close(self) -> None:
        self._graph.close()
        self._lone.close()
        self._network.close()
