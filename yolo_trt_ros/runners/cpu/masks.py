"""Mask logits on the prototype grid become masks in the source image."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import copy
from typing import NamedTuple, Tuple

import numpy as np

from yolo_trt_ros.core.compat import zip_equal
from yolo_trt_ros.models.preprocessing import CellAxis

Axes = Tuple[CellAxis, CellAxis]


class Patch(NamedTuple):
    """Logits over the prototype cells that a box samples. An object on a seam has several."""

    owner: int  # the Result's row
    logits: np.ndarray
    first_cell: tuple[int, int]
    bounds: Sequence[int]
    axes: Axes


def pixel_bounds(boxes: np.ndarray) -> np.ndarray:
    """A mask keeps the pixels with x1 <= x < x2."""
    return np.ceil(boxes).astype(int)


def logit_patches(
    prototypes: np.ndarray, coefficients: np.ndarray, boxes: np.ndarray, axes: Axes
) -> list[Patch]:
    """`prototypes` is channels x height x width, turned as the frame is."""
    bounds = pixel_bounds(boxes)
    columns = axes[0].cells(bounds[:, ::2] - (0, 1)).astype(int).tolist()
    rows = axes[1].cells(bounds[:, 1::2] - (0, 1)).astype(int).tolist()
    patches = []
    for owner, (weights, (x0, x1), (y0, y1)) in enumerate(zip_equal(coefficients, columns, rows)):
        # einsum, because BLAS would wake threads that fight the network's.
        logits = np.einsum("k,kyx->yx", weights, prototypes[:, y0 : y1 + 2, x0 : x1 + 2])
        patches.append(Patch(owner, logits, (x0, y0), bounds[owner].tolist(), axes))
    return patches


def with_owners(patches: Sequence[Patch], owners: np.ndarray) -> list[Patch]:
    """Those whose owner is -1 are left out."""
    return [p._replace(owner=k) for p, k in zip_equal(patches, owners.tolist()) if k >= 0]


def _inside(patch: Patch) -> np.ndarray:
    left, top, right, bottom = patch.bounds
    x_weights, x_cells = np.modf(patch.axes[0].cells(np.arange(left, right)))
    y_weights, y_cells = np.modf(patch.axes[1].cells(np.arange(top, bottom)))
    xs, ys = x_cells.astype(int) - patch.first_cell[0], y_cells.astype(int) - patch.first_cell[1]
    wide = patch.logits.take(xs, 1, mode="clip")
    wide += (patch.logits.take(xs + 1, 1, mode="clip") - wide) * x_weights
    fall = np.zeros_like(wide)
    np.subtract(wide[:-1], wide[1:], out=fall[:-1])
    drop = fall.take(ys, 0, mode="clip")
    drop *= y_weights[:, None]
    return np.asarray(wide.take(ys, 0, mode="clip") > drop)


class PatchMasks:
    """Upsamples the logits bilinearly, keeps what is above 0, and crops to the box."""

    def __init__(self, patches: Sequence[Patch], frame_size: tuple[int, int]) -> None:
        self._patches = sorted(patches, key=lambda patch: -patch.owner)  # the worst first
        self._shape = frame_size[::-1]

    def of_rows(self, rows: Sequence[int]) -> PatchMasks:
        places: dict[int, list[int]] = defaultdict(list)
        for place, row in enumerate(rows):
            places[row].insert(0, place)
        chosen = copy(self)
        chosen._patches = [p._replace(owner=k) for p in self._patches for k in places[p.owner]]
        return chosen

    def _worst_first(self) -> Iterator[tuple[int, tuple[slice, slice], np.ndarray]]:
        for patch in self._patches:
            left, top, right, bottom = patch.bounds
            if left < right and top < bottom:
                yield patch.owner, (slice(top, bottom), slice(left, right)), _inside(patch)

    def label_image(self) -> np.ndarray:
        labels = np.zeros(self._shape, np.uint16)
        for owner, window, inside in self._worst_first():
            np.copyto(labels[window], np.uint16(owner + 1), where=inside)
        return labels

    def whole_masks(self, count: int) -> np.ndarray:
        masks = np.zeros((count, *self._shape), bool)
        for owner, window, inside in self._worst_first():
            masks[owner][window] |= inside
        return masks
