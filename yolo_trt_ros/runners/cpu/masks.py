"""Mask logits on the prototype grid become masks in the source image."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Tuple

import numpy as np

from yolo_trt_ros.core.compat import zip_equal
from yolo_trt_ros.models.preprocessing import CellAxis, Placement

Axes = Tuple[CellAxis, CellAxis]


@dataclass(frozen=True)
class Patch:
    """One detection's logits over the prototype cells that its box samples."""

    logits: np.ndarray
    left: int
    top: int


def pixel_bounds(boxes: np.ndarray) -> np.ndarray:
    """A mask keeps the pixels with x1 <= x < x2."""
    return np.ceil(boxes).astype(int)


def logit_patches(
    prototypes: np.ndarray, coefficients: np.ndarray, boxes: np.ndarray, axes: Axes
) -> list[Patch]:
    """`prototypes` is channels x height x width."""
    ends = pixel_bounds(boxes) - (0, 0, 1, 1)
    columns = axes[0].cells(ends[:, ::2]).astype(int).tolist()
    rows = axes[1].cells(ends[:, 1::2]).astype(int).tolist()
    return [
        # einsum, because BLAS would wake threads that fight the network's.
        Patch(np.einsum("k,kyx->yx", weights, prototypes[:, y0 : y1 + 2, x0 : x1 + 2]), x0, y0)
        for weights, (x0, x1), (y0, y1) in zip_equal(coefficients, columns, rows)
    ]


class PatchMasks:
    """Upsamples the logits bilinearly, keeps what is above 0, and crops to the box."""

    def __init__(
        self, patches: list[Patch], boxes: np.ndarray, axes: Axes, placement: Placement
    ) -> None:
        self._patches, self._bounds, self._axes = patches, pixel_bounds(boxes).tolist(), axes
        self._shape = (placement.source_height, placement.source_width)

    def _worst_first(self) -> Iterator[tuple[int, tuple[slice, slice], np.ndarray]]:
        x_weights, x_cells = np.modf(self._axes[0].cells(np.arange(self._shape[1])))
        y_weights, y_cells = np.modf(self._axes[1].cells(np.arange(self._shape[0])))
        x_cells, y_cells = x_cells.astype(int), y_cells.astype(int)
        for index in reversed(range(len(self._patches))):
            patch, (left, top, right, bottom) = self._patches[index], self._bounds[index]
            if right <= left or bottom <= top:
                continue
            xs, ys = x_cells[left:right] - patch.left, y_cells[top:bottom] - patch.top
            wide = patch.logits.take(xs, 1, mode="clip")
            wide += (patch.logits.take(xs + 1, 1, mode="clip") - wide) * x_weights[left:right]
            fall = np.zeros_like(wide)
            np.subtract(wide[:-1], wide[1:], out=fall[:-1])
            drop = fall.take(ys, 0, mode="clip")
            drop *= y_weights[top:bottom, None]
            inside = wide.take(ys, 0, mode="clip") > drop
            yield index, (slice(top, bottom), slice(left, right)), inside

    def label_image(self) -> np.ndarray:
        labels = np.zeros(self._shape, np.uint16)
        for index, window, inside in self._worst_first():
            np.copyto(labels[window], np.uint16(index + 1), where=inside)
        return labels

    def whole_masks(self, count: int) -> np.ndarray:
        masks = np.zeros((count, *self._shape), bool)
        for index, window, inside in self._worst_first():
            masks[index][window] = inside
        return masks
