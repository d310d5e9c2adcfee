"""Frames through the kernels and the engine: one graph launch and one synchronisation."""

from __future__ import annotations

import functools
import logging
import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from yolo_trt_ros.backends.tensorrt.network import TensorRtNetwork
from yolo_trt_ros.core.compat import zip_equal
from yolo_trt_ros.core.errors import DeviceError, InputError
from yolo_trt_ros.core.frame import Frame, plain_memory
from yolo_trt_ros.gpu.context import in_context, the_gpu
from yolo_trt_ros.gpu.graph import capture
from yolo_trt_ros.gpu.memory import Memory
from yolo_trt_ros.gpu.pinned_pool import PinnedPool
from yolo_trt_ros.models.model import Model
from yolo_trt_ros.models.selection import Selection
from yolo_trt_ros.runners.cuda.frame_buffers import FrameBuffers
from yolo_trt_ros.runners.cuda.slot import Slot
from yolo_trt_ros.runners.cuda.stages import Stages
from yolo_trt_ros.runners.runner import Finished

log = logging.getLogger(__name__)
# Waking from sleep costs tens of microseconds; spinning through a long wait costs a core.
SLEEP_IF_LONGER_SECONDS = 0.002
MAX_PINNED_FRAME_BYTES = 128 << 20
# For each image of the batch. A caller that keeps more label images gets copies.
MAX_LENT_LABELS = 3
COPY_THREADS = min(7, max(1, (os.cpu_count() or 2) // 2))


@dataclass
class Submission:
    slot: Slot
    frame_count: int
    done: Any
    started: float
    submitted: float


class CudaRunner:
    # One submission is being copied in, one runs, and one is being copied out.
    depth = 3

    @in_context
    def __init__(
        self,
        model: Model,
        network: TensorRtNetwork,
        max_detections: int,
        cache_dir: Path,
        mapped: bool,
    ) -> None:
        gpu = the_gpu()
        self.batch, self.network, self.mapped = model.geometry.batch, network, mapped
        self._memory, self._label_pool, self._frame_pool = Memory(), PinnedPool(), PinnedPool()
        self._upload_stream, self._download_stream = gpu.new_stream(), gpu.new_stream()
        self._logits_stream = gpu.new_stream()  # so that whole masks wait for no other frame
        self._copiers = ThreadPoolExecutor(COPY_THREADS, "copy")
        self._last_wait = 0.0
        self.slots: list[Slot] = []
        self.stages: Any = None
        try:
            self.stages = Stages(model, max_detections, network.stream, self._memory, cache_dir)
            shared = (network, self.stages, self._memory, self._label_pool, mapped)
            self.slots.extend(Slot(model, max_detections, *shared) for _ in range(self.depth))
            self._capture()
            network.save_kernels()
        except BaseException:
            self.close()
            raise
        # A stack: frames that do not overlap reuse one slot, whose buffers are still in the cache.
        self._free = list(self.slots)

    def _capture(self) -> None:
        stream = self.network.stream
        for slot in self.slots:
            slot.upload_jobs(stream)
            for batch in self.network.batch_sizes:
                # TensorRT finishes its set-up in the first run, which must not be captured.
                slot.enqueue(batch)
                stream.synchronize()
                graph = None
                if self.network.can_be_captured:
                    graph = capture(stream, functools.partial(slot.enqueue, batch))
                if graph is None:
                    log.info("this engine cannot be captured in a CUDA graph; it runs plainly")
                    return
                slot.graphs[batch] = graph

    def frame_memory(self, size: int) -> np.ndarray:
        if size + self._frame_pool.loans().size <= MAX_PINNED_FRAME_BYTES:
            # Plain memory serves too, and `submit` is where a failing GPU gets reported.
            with suppress(InputError, DeviceError):
                return self._frame_pool.lend(size)
        return plain_memory(size)

    @in_context
    def submit(self, frames: Sequence[Frame], selection: Selection, masks: bool) -> Submission:
        started = time.perf_counter()
        slot, stream = self._free[-1], self.network.stream
        batch = next(size for size in self.network.batch_sizes if size >= len(frames))
        # Side streams pay only when there is other work to overlap with.
        overlap = len(self._free) < self.depth or len(frames) > 1
        upload = self._upload_stream if overlap else stream
        used = slot.frame_buffers[: len(frames)]
        unpinned = []
        for buffers, frame in zip_equal(used, frames):
            pinned_at = self._frame_pool.device_address(frame.rows)
            buffers.prepare(frame, selection, masks, pinned_at)
            if pinned_at:
                buffers.upload(upload)
            else:
                unpinned.append((buffers, frame))
        if unpinned:
            self._copy_and_upload(unpinned, upload)
        for buffers in used:
            buffers.evict_masks()  # here, where it hides behind the upload
        for buffers in slot.frame_buffers[len(frames) : batch]:
            buffers.stay_idle()
        slot.upload_jobs(upload)
        if overlap:
            stream.wait_for_event(slot.uploaded.record(upload))
        if batch in slot.graphs:
            slot.graphs[batch].launch()
        else:
            slot.enqueue(batch)
        if overlap:
            self._download_stream.wait_for_event(slot.computed.record(stream))
            stream = self._download_stream
        for buffers in used:
            buffers.download(stream)
        sleeps = self._last_wait > SLEEP_IF_LONGER_SECONDS
        done = (slot.sleeping_done if sleeps else slot.spinning_done).record(stream)
        return Submission(self._free.pop(), len(frames), done, started, time.perf_counter())

    def _copy_and_upload(self, unpinned: list[tuple[FrameBuffers, Frame]], stream: Any) -> None:
        """One core copies a batch more slowly than a large GPU runs it, so helpers take the
        rest."""
        (first_buffers, first_frame), *others = unpinned
        copies = [(buffers, self._copiers.submit(buffers.copy, frame)) for buffers, frame in others]
        first_buffers.copy(first_frame)
        first_buffers.upload(stream)
        for buffers, copy in copies:
            copy.result()
            buffers.upload(stream)

    @in_context
    def collect(self, submission: Submission) -> Finished:
        waiting, used = time.perf_counter(), submission.slot.frame_buffers[: submission.frame_count]
        submission.done.synchronize()
        self._free.append(submission.slot)
        finished = time.perf_counter()
        self._last_wait = finished - waiting
        in_flight = (self.depth - len(self._free)) * self.batch
        copy_labels = self._label_pool.loans().buffers - in_flight > MAX_LENT_LABELS * self.batch
        outcomes = [buffers.outcome(self._logits_stream, copy_labels) for buffers in used]
        seconds = {
            "copy and launch": submission.submitted - submission.started,
            "GPU": finished - submission.submitted,
            "result": time.perf_counter() - finished,
        }
        return Finished(outcomes, seconds)

    def _wait_for_streams(self) -> None:
        for stream in (self._upload_stream, self.network.stream, self._download_stream):
            stream.synchronize()

    @in_context
    def abandon(self) -> None:
        self._copiers.shutdown()
        self._copiers = ThreadPoolExecutor(COPY_THREADS, "copy")
        self._free = list(self.slots)
        self._wait_for_streams()
        self.stages.reset()
        for slot in self.slots:
            for buffers in slot.frame_buffers:
                buffers.release()

    @in_context
    def close(self) -> None:
        self._copiers.shutdown()
        self._wait_for_streams()
        self._free = []
        while self.slots:
            self.slots.pop().close()
        if self.stages:
            self.stages.close()
        self._label_pool.close()
        self._frame_pool.close()
        self._memory.close()
        self._upload_stream = self._download_stream = self._logits_stream = None
        self.network.close()
