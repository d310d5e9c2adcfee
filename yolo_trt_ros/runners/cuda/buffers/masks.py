"""The masks of a frame that the GPU processed."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from yolo_trt_ros.core.compat import zip_equal
from yolo_trt_ros.gpu.context import in_context, the_gpu
from yolo_trt_ros.gpu.memory import Memory
from yolo_trt_ros.gpu.pinned_pool import PinnedPool
from yolo_trt_ros.models.model import Model
from yolo_trt_ros.models.preprocessing import Placement
from yolo_trt_ros.runners.cpu.masks import Patch, PatchMasks, pixel_bounds, with_owners
from yolo_trt_ros.runners.merge import owners_in


class StoredLogits(NamedTuple):
    """One view's, end to end in the order of its records."""

    placement: Placement
    records: np.ndarray
    address: int
    tile: tuple[np.ndarray, int] | None  # the frame's members, and this view's number


class DeviceMasks:
    """The label image is on the host already. The logits, which give whole masks, stay on the
    device until they are asked for or their slot is needed again while this object lives."""

    def __init__(
        self, model: Model, labels: np.ndarray, stored: Sequence[StoredLogits], stream: Any
    ) -> None:
        self._model, self._labels, self._stored, self._stream = model, labels, stored, stream
        self._logits: list[np.ndarray] = []
        self._lock = threading.Lock()

    def label_image(self) -> np.ndarray:
        return self._labels

    def leave_device(self) -> None:
        with self._lock:
            if self._stream is not None:
                self._download()

    @in_context
    def _download(self) -> None:
        sizes = (view.records[:, 8:10].astype(int).prod(1).sum() for view in self._stored)
        self._logits = [np.empty(size, np.float16) for size in sizes]
        for logits, view in zip_equal(self._logits, self._stored):
            if logits.size:
                the_gpu().driver.memcpy_dtoh_async(logits, view.address, self._stream)
        self._stream.synchronize()
        self._stream = None

    def whole_masks(self, count: int) -> np.ndarray:
        return PatchMasks(*self._on_host()).whole_masks(count)

    def of_rows(self, rows: Sequence[int]) -> PatchMasks:
        return PatchMasks(*self._on_host()).of_rows(rows)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copied or pickled Result needs no GPU."""
        return PatchMasks, self._on_host()

    def _on_host(self) -> tuple[list[Patch], tuple[int, int]]:
        self.leave_device()
        pairs = zip_equal(self._stored, self._logits)
        patches = [patch for pair in pairs for patch in self._patches(*pair)]
        return patches, self._stored[0].placement.view.frame_size

    def _patches(self, view: StoredLogits, halves: np.ndarray) -> list[Patch]:
        logits, axes = halves.astype(np.float32), self._model.cell_axes(view.placement)
        bounds, patches, start = pixel_bounds(view.records[:, :4]).tolist(), [], 0
        for row, (left, top, columns, rows) in enumerate(
            view.records[:, 6:10].astype(int).tolist()
        ):
            own = logits[start : start + columns * rows].reshape(rows, columns)
            patches.append(Patch(row, own, (left, top), bounds[row], axes))
            start += own.size
        return with_owners(patches, owners_in(*view.tile, len(patches))) if view.tile else patches


class LabelImage:
    """With `mapped`, kernels write host memory, and nothing is downloaded."""

    def __init__(self, memory: Memory, pool: PinnedPool, mapped: bool) -> None:
        self._memory, self._pool, self._mapped = memory, pool, mapped
        self._device, self._driver = memory.device(0), the_gpu().driver
        self._height = self._bytes = 0
        self._lent: np.ndarray | None = None  # from the pool, until the Result has it

    def plan(self, width: int, height: int, is_wanted: bool) -> None:
        self._height, self._bytes = height, 2 * width * height * is_wanted
        if not self._mapped:
            self._device = self._memory.at_least(self._device, self._bytes)

    def _borrowed(self) -> np.ndarray:
        if self._lent is None:
            self._lent = self._pool.lend(self._bytes).view(np.uint16).reshape(self._height, -1)
        return self._lent

    def address(self) -> int:
        """0 if no labels are wanted."""
        if self._bytes and self._mapped:
            return self._pool.device_address(self._borrowed()) or 0
        return self._device.address if self._bytes else 0

    def download(self, stream: Any) -> None:
        """It borrows the host's memory only now, when the GPU is at work already."""
        if self._bytes and not self._mapped:
            self._driver.memcpy_dtoh_async(self._borrowed(), self._device.address, stream)

    def take(self) -> np.ndarray | None:
        labels, self._lent = self._lent, None
        return labels
