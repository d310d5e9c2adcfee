"""The buffers of one submission. Several slots let one frame's copies overlap another's engine."""

from __future__ import annotations

from yolo_trt_ros.gpu.bindings import Graph
from yolo_trt_ros.gpu.context import the_gpu
from yolo_trt_ros.runners.cuda.buffers.frame_buffers import FrameBuffers, OneViewBuffers, Shared
from yolo_trt_ros.runners.cuda.buffers.tiled_buffers import TiledBuffers


class Slot:
    def __init__(self, shared: Shared) -> None:
        self._shared, driver, batch = shared, the_gpu().driver, shared.task.model.geometry.batch
        self.jobs = shared.kernels.new_jobs(shared.memory, batch)
        self.places = [OneViewBuffers(shared, self.jobs.array[k : k + 1]) for k in range(batch)]
        self._tiled: TiledBuffers | None = None
        self.graphs: dict[int, Graph] = {}
        flags = driver.event_flags
        self.uploaded, self.computed, self.spinning_done = (
            driver.Event(flags.DISABLE_TIMING) for _ in range(3)
        )
        self.sleeping_done = driver.Event(flags.DISABLE_TIMING | flags.BLOCKING_SYNC)

    def tiled(self) -> TiledBuffers:
        self._tiled = self._tiled or TiledBuffers(self._shared, may_capture=bool(self.graphs))
        return self._tiled

    def all_buffers(self) -> list[FrameBuffers]:
        return [*self.places, self._tiled] if self._tiled else [*self.places]

    def enqueue(self, batch: int) -> None:
        """Everything between the uploads and the downloads, on the engine's stream."""
        self._shared.kernels.enqueue(self.jobs, 0, batch, self._shared.kernels.after_engine)

    def launch(self, batch: int) -> None:
        if batch in self.graphs:
            self.graphs[batch].launch()
        else:
            self.enqueue(batch)

    def close(self) -> None:
        for buffers in self.all_buffers():
            buffers.close()
        for graph in self.graphs.values():
            graph.close()
        self.uploaded = self.computed = self.spinning_done = self.sleeping_done = None
