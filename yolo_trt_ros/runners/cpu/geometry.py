"""A row's raw values become a box and keypoints, in the network's pixels."""

from __future__ import annotations

import numpy as np

from yolo_trt_ros.models.layout import ORIENTED, Grid, Head
from yolo_trt_ros.models.model import Model


def sigmoid(values: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-values))


def _cells(grid: Grid, rows: np.ndarray) -> np.ndarray:
    return np.column_stack([rows % grid.columns, rows // grid.columns]).astype(np.float32)


def _corners_from_distances(grid: Grid, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    distances = values
    if grid.bins > 1:
        bins = values.reshape(len(rows), 4, grid.bins)
        weights = np.exp(bins - bins.max(2, keepdims=True))
        distances = weights @ np.arange(grid.bins, dtype=np.float32) / weights.sum(2)
    points = _cells(grid, rows) + np.float32(grid.origin)
    corners = np.hstack([points - distances[:, :2], points + distances[:, 2:]])
    return corners * np.array(grid.stride * 2, np.float32)


def _centres_and_sizes(
    grid: Grid, logits: bool, position: np.ndarray, size: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    if grid.coding == "tanh":
        position, size = np.tanh(position), sigmoid(size)
    else:
        position = sigmoid(position) if logits else position
        position = position * np.float32(grid.xy_scale) - np.float32((grid.xy_scale - 1) / 2)
        if grid.coding == "squared":
            size = 4 * np.square(sigmoid(size) if logits else size)
        else:
            size = np.exp(size)
    position = (position + _cells(grid, rows)) * np.array(grid.stride, np.float32)
    return position, size * np.array(grid.anchor, np.float32)


def decode_boxes(model: Model, head: Head, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Corners; cx, cy, w, h for oriented boxes."""
    if (grid := head.grid) and grid.coding == "distances":
        corners = _corners_from_distances(grid, values, rows)
        return (
            corners.clip(0, np.array(model.input_size * 2, np.float32)) if grid.clips else corners
        )
    scale = np.array(head.box_scale, np.float32)
    if head.box_format == "corners_yx":
        return values[:, [1, 0, 3, 2]] * np.tile(scale, 2)
    position, size = values[:, :2] * scale, values[:, 2:] * scale
    if grid:
        position, size = _centres_and_sizes(grid, head.logits, position, size, rows)
    if head.box_format == "corners" or model.layout.task == ORIENTED:
        return np.hstack([position, size])
    if head.box_format == "top_left":
        return np.hstack([position, position + size])
    return np.hstack([position - size / 2, position + size / 2])


def keypoints_on_grid(
    grid: Grid, values: np.ndarray, rows: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    points = values.reshape(len(rows), *shape)
    if grid.keypoints_by_anchor:
        corners = _cells(grid, rows)[:, None] * np.array(grid.stride, np.float32)
        return (points * np.array(grid.anchor, np.float32) + corners).reshape(values.shape)
    cells = _cells(grid, rows)[:, None] - np.float32((grid.xy_scale - 1) / 2)
    places = (2 * points[..., :2] + cells) * np.array(grid.stride, np.float32)
    return np.concatenate([places, sigmoid(points[..., 2:])], 2).reshape(values.shape)
