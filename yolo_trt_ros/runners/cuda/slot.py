"""The buffers of one submission. Several slots let one frame's copies overlap another's engine."""

from __future__ import annotations

from typing import Any

import numpy as np

from yolo_trt_ros.backends.tensorrt.network import TensorRtNetwork
from yolo_trt_ros.core.compat import zip_equal
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.gpu.context import the_gpu
from yolo_trt_ros.gpu.graph import Graph
from yolo_trt_ros.gpu.memory import Memory
from yolo_trt_ros.gpu.pinned_pool import PinnedPool
from yolo_trt_ros.models.model import Model
from yolo_trt_ros.runners.cuda.frame_buffers import FrameBuffers
from yolo_trt_ros.runners.cuda.job import job_dtype
from yolo_trt_ros.runners.cuda.program import MAX_VARIABLE_ROWS
from yolo_trt_ros.runners.cuda.stages import Stages


class Slot:
    def __init__(
        self,
        model: Model,
        max_detections: int,
        network: TensorRtNetwork,
        stages: Stages,
        memory: Memory,
        label_pool: PinnedPool,
        mapped: bool,
    ) -> None:
        self._model, self._network, self._stages = model, network, stages
        self._driver = driver = the_gpu().driver
        self._jobs = np.zeros(model.geometry.batch, job_dtype(model))
        self._uploaded = b""
        self.jobs_address = memory.device(self._jobs.nbytes).address
        self.frame_buffers = [
            FrameBuffers(model, max_detections, job, memory, label_pool, mapped)
            for job in self._jobs
        ]
        for job, scratch in zip_equal(self._jobs, stages.scratch):
            for name, address in scratch.items():
                job[name] = address
        self._point_at_tensors()
        self.graphs: dict[int, Graph] = {}
        flags = driver.event_flags
        self.uploaded, self.computed, self.spinning_done = (
            driver.Event(flags.DISABLE_TIMING) for _ in range(3)
        )
        self.sleeping_done = driver.Event(flags.DISABLE_TIMING | flags.BLOCKING_SYNC)

    def _point_at_tensors(self) -> None:
        network, batch = self._network, len(self._jobs)
        head = self._model.layout.heads[0]
        for image, job in enumerate(self._jobs):
            job["input"] = (
                network.address(self._model.input.name) + self._model.input.nbytes // batch * image
            )
            job["outputs"] = [
                network.address(name) + (0 if head.image_index else tensor.nbytes // batch * image)
                for name, tensor in network.outputs.items()
            ]
        if head.image_index:
            rows = self._jobs["variable_rows"] = network.current_shape(head.box.tensor)[0]
            if rows > MAX_VARIABLE_ROWS:
                raise InputError(
                    f"the model gave {rows} detections, past the limit of {MAX_VARIABLE_ROWS}; "
                    "export it with a smaller --topk-all"
                )

    def upload_jobs(self, stream: Any) -> None:
        jobs = self._jobs.tobytes()
        if jobs != self._uploaded:
            self._driver.memcpy_htod_async(self.jobs_address, jobs, stream)
            self._uploaded = jobs

    def enqueue(self, batch: int) -> None:
        """Everything between the uploads and the downloads, on the engine's stream."""
        network, stages = self._network, self._stages
        stages.launch(stages.before_engine, self.jobs_address, batch)
        network.enqueue(batch)
        if network.has_varying_outputs:
            self._point_at_tensors()
            self.upload_jobs(network.stream)
        stages.launch(stages.after_engine, self.jobs_address, batch)

    def close(self) -> None:
        for buffers in self.frame_buffers:
            buffers.evict_masks()
            buffers.release()
        for graph in self.graphs.values():
            graph.close()
        self.uploaded = self.computed = self.spinning_done = self.sleeping_done = None
