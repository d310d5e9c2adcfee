"""One image's way through the GPU: its pixels in, its records and label image out."""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np

from yolo_trt_ros.core.errors import FrameError, non_finite_output
from yolo_trt_ros.core.frame import Frame
from yolo_trt_ros.gpu.context import the_gpu
from yolo_trt_ros.gpu.memory import DeviceBuffer, Memory
from yolo_trt_ros.gpu.pinned_pool import PinnedPool
from yolo_trt_ros.models.model import Model
from yolo_trt_ros.models.selection import Selection
from yolo_trt_ros.runners.cuda.device_masks import DeviceMasks
from yolo_trt_ros.runners.cuda.job import RECORD_EXTRAS, STRUCT_BYTES, describe_frame, record_floats
from yolo_trt_ros.runners.results import Kept, make_result
from yolo_trt_ros.runners.runner import Outcome


class FrameBuffers:
    """With `mapped`, kernels read the pixels and write the labels in host memory: no transfers."""

    def __init__(
        self,
        model: Model,
        max_detections: int,
        job: np.void,
        memory: Memory,
        label_pool: PinnedPool,
        mapped: bool,
    ) -> None:
        self._model, self._job, self._mapped = model, job, mapped
        self._memory, self._label_pool, self._driver = memory, label_pool, the_gpu().driver
        header_bytes, floats = STRUCT_BYTES["Report"], record_floats(model)
        report = memory.pinned(header_bytes + 4 * floats * max_detections)
        self._header = report.bytes[:header_bytes].view(np.int32)
        self._records = report.bytes[header_bytes:].view(np.float32).reshape(-1, floats)
        self._max_detections, job["report"] = max_detections, report.address
        self._logits: DeviceBuffer = memory.device(0)
        self._staging = memory.pinned(0)
        self._pixels: DeviceBuffer = memory.device(0)
        self._device_labels: DeviceBuffer = memory.device(0)
        self._labels: np.ndarray | None = None  # on loan from the pool, until the Result has them
        self._has_masks = False
        self._pinned_rows: np.ndarray | None = None
        self._described: tuple[Any, ...] = ()
        self._last_masks: weakref.ref[DeviceMasks] | None = None

    def evict_masks(self) -> None:
        """Before the logits of the previous frame are overwritten or freed."""
        masks = self._last_masks() if self._last_masks else None
        if masks:
            masks.leave_device()
        self._last_masks = None

    def release(self) -> None:
        """Let go of the frame's pixels and of its label image."""
        self._labels = self._pinned_rows = None

    def stay_idle(self) -> None:
        self._job["width"] = self._job["labels"] = 0
        self._described = ()

    def prepare(
        self, frame: Frame, selection: Selection, masks: bool, pinned_at: int | None
    ) -> None:
        """Unless the pixels are pinned already, `copy` must come before `upload`."""
        self.release()
        masks = masks and self._model.layout.prototypes is not None
        described = (frame.width, frame.height, frame.encoding, selection, masks)
        if described != self._described:
            self._described = ()
            self.evict_masks()
            self._describe(frame, selection, masks)
            self._described = described
        self._header[:] = 0
        self._pinned_rows = frame.rows if pinned_at else self._staging_for(frame)
        if self._mapped:
            self._job["pixels"] = pinned_at or self._staging.address
        if masks and self._mapped:
            self._job["labels"] = self._label_pool.device_address(self._borrow_labels()) or 0

    def _borrow_labels(self) -> np.ndarray:
        flat = self._label_pool.lend(self._label_bytes).view(np.uint16)
        self._labels = flat.reshape(self._placement.source_height, -1)
        return self._labels

    def _staging_for(self, frame: Frame) -> np.ndarray:
        if frame.rows.size > self._staging.size:
            outgrown, self._staging = self._staging, self._memory.pinned(frame.rows.size)
            self._memory.release(outgrown)
        return self._staging.bytes[: frame.rows.size].reshape(frame.rows.shape)

    def copy(self, frame: Frame) -> None:
        """This needs no CUDA context, so any thread may do it."""
        assert self._pinned_rows is not None
        self._pinned_rows[...] = frame.rows

    def upload(self, stream: Any) -> None:
        if not self._mapped:
            self._driver.memcpy_htod_async(self._pixels.address, self._pinned_rows, stream)

    def _describe(self, frame: Frame, selection: Selection, masks: bool) -> None:
        job = self._job
        self._placement = self._model.placement(frame.width, frame.height)
        self._label_bytes, self._has_masks = 2 * frame.width * frame.height, masks
        if not self._mapped:
            self._pixels = self._at_least(self._pixels, frame.rows.size)
            self._device_labels = self._at_least(self._device_labels, self._label_bytes * masks)
        if masks:
            # A mask spans at most the cells under the picture, and one more on each side.
            columns, rows = (
                int(axis.high - axis.low) + 3 for axis in self._model.cell_axes(self._placement)
            )
            self._logits = self._at_least(self._logits, 2 * columns * rows * self._max_detections)
            job["logits"] = self._logits.address
        describe_frame(job, self._model, frame, selection)
        job["pixels"] = self._pixels.address
        job["labels"] = self._device_labels.address if masks else 0

    def _at_least(self, buffer: DeviceBuffer, size: int) -> DeviceBuffer:
        if size <= buffer.size:
            return buffer
        larger = self._memory.device(size)
        self._memory.release(buffer)
        return larger

    def download(self, stream: Any) -> None:
        """It borrows the labels only now, when the GPU is at work already."""
        if self._has_masks and not self._mapped:
            labels = self._borrow_labels() if self._labels is None else self._labels
            self._driver.memcpy_dtoh_async(labels, self._device_labels.address, stream)

    def outcome(self, side_stream: Any, copy_labels: bool) -> Outcome:
        labels = self._labels
        self.release()
        count, strong_count, truncated, non_finite = self._header.tolist()
        if non_finite:
            return non_finite_output()
        records, at, masks = self._records[:count].copy(), self._placement, None
        if labels is not None:
            labels = labels.copy() if copy_labels else labels
            strong = records[:strong_count]
            masks = DeviceMasks(self._model, at, labels, strong, self._logits.address, side_stream)
            self._last_masks = weakref.ref(masks)
        kept = Kept(
            records[:, :4].copy(),
            records[:, 4].copy(),
            records[:, 5].astype(int),
            records[:, RECORD_EXTRAS : RECORD_EXTRAS + self._model.layout.extra_columns],
            strong_count,
            bool(truncated),
        )
        try:
            return make_result(self._model, at, kept, masks)
        except FrameError as error:
            return error
