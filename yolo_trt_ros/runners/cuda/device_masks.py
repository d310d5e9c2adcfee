"""The masks of a frame that the GPU processed."""

from __future__ import annotations

import threading
from typing import Any

import numpy as np

from yolo_trt_ros.gpu.context import in_context, the_gpu
from yolo_trt_ros.models.model import Model
from yolo_trt_ros.models.preprocessing import Placement
from yolo_trt_ros.runners.cpu.masks import Axes, Patch, PatchMasks


class DeviceMasks:
    """The label image is on the host already. The logits, which give whole masks, stay on the
    device until they are asked for or their slot is needed again while this object lives."""

    def __init__(
        self,
        model: Model,
        placement: Placement,
        labels: np.ndarray,
        records: np.ndarray,
        logits_address: int,
        stream: Any,
    ) -> None:
        self._model, self._placement = model, placement
        self._labels, self._records = labels, records
        self._address, self._stream = logits_address, stream
        self._logits = np.zeros(0, np.float16)
        self._lock = threading.Lock()

    def label_image(self) -> np.ndarray:
        return self._labels

    def leave_device(self) -> None:
        with self._lock:
            if self._stream is not None:
                self._download()

    @in_context
    def _download(self) -> None:
        cells = self._records[:, 8:10].astype(int)
        self._logits = np.empty(cells.prod(1).sum(), np.float16)
        if self._logits.size:
            the_gpu().driver.memcpy_dtoh_async(self._logits, self._address, self._stream)
            self._stream.synchronize()
        self._stream = None

    def whole_masks(self, count: int) -> np.ndarray:
        return PatchMasks(*self._on_host()).whole_masks(count)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copied or pickled Result needs no GPU."""
        return PatchMasks, self._on_host()

    def _on_host(self) -> tuple[list[Patch], np.ndarray, Axes, Placement]:
        self.leave_device()
        logits, patches, start = self._logits.astype(np.float32), [], 0
        for left, top, columns, rows in self._records[:, 6:10].astype(int).tolist():
            patches.append(
                Patch(logits[start : start + columns * rows].reshape(rows, columns), left, top)
            )
            start += columns * rows
        axes = self._model.cell_axes(self._placement)
        return patches, self._records[:, :4], axes, self._placement
