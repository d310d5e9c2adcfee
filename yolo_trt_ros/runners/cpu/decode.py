"""Output tensors become candidates, as the layout says."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from yolo_trt_ros.core.compat import zip_equal
from yolo_trt_ros.core.errors import non_finite_output
from yolo_trt_ros.models.layout import ORIENTED, VARIABLE_ROWS, Field, Grid, Head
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


@dataclass
class Candidates:
    """In the order of the rows, in network pixels."""

    boxes: np.ndarray  # corners; cx, cy, w, h for oriented boxes
    scores: np.ndarray
    class_ids: np.ndarray
    extras: np.ndarray


class ImageOutputs:
    """One image's part of a batch's outputs."""

    def __init__(self, model: Model, outputs: dict[str, np.ndarray], image: int) -> None:
        self._model, self._outputs, self.image = model, outputs, image

    def row_count(self, head: Head) -> int:
        if head.rows == VARIABLE_ROWS:
            return len(self._outputs[head.box.tensor])
        if head.valid_rows:
            return int(np.clip(self.read(head.valid_rows, 1, 1)[0, 0], 0, head.rows))
        return head.rows

    def read(
        self, field: Field, rows: int, columns: int, chosen: np.ndarray | None = None
    ) -> np.ndarray:
        """Real values, rows by columns; only the `chosen` rows are converted."""
        tensor = self._outputs[field.tensor]
        if not rows or not columns:
            return np.zeros((rows if chosen is None else len(chosen), columns), np.float32)
        own = slice(None) if self._model.layout.mixes_images else slice(self.image, self.image + 1)
        flat = tensor[own].ravel()
        size = flat.itemsize
        strides = (field.row_step * size, field.column_step * size)
        view = np.ndarray((rows, columns), flat.dtype, flat, field.offset * size, strides)
        return self._model.outputs[field.tensor].real(view if chosen is None else view[chosen])


def finite(values: np.ndarray) -> np.ndarray:
    if not np.isfinite(values).all():
        raise non_finite_output()
    return values


def decode(model: Model, outputs: ImageOutputs, floors: np.ndarray) -> Candidates:
    """Every row whose best class scores above that class's floor."""
    with np.errstate(over="ignore", invalid="ignore"):
        parts = [_decode_head(model, outputs, head, floors) for head in model.layout.heads]
    return Candidates(*(np.concatenate(arrays) for arrays in zip_equal(*parts)))


def _scores(outputs: ImageOutputs, head: Head, lowest: float) -> tuple[np.ndarray, ...]:
    """The rows that may score above `lowest`, their scores, and their best columns."""
    count = outputs.row_count(head)
    width = head.softmax_columns or head.score_columns

    def probability(values: np.ndarray) -> np.ndarray:
        return sigmoid(finite(values)) if head.logits else finite(values)

    def best_of(columns: np.ndarray) -> np.ndarray:
        best = columns[:, : head.score_columns].max(1)
        if head.softmax_columns:
            return 1 / np.exp(columns - finite(best)[:, None]).sum(1)
        return probability(best) ** (1 - power) if power else probability(best)

    power = np.float32(head.objectness_power)
    if head.objectness:
        objectness = probability(outputs.read(head.objectness, count, 1)[:, 0])
        objectness = objectness**power if power else objectness
        rows = np.flatnonzero(objectness > lowest)
        columns = finite(outputs.read(head.scores, count, width, rows))
        scores = best_of(columns) * objectness[rows]
    else:
        columns = outputs.read(head.scores, count, width)
        finite(columns.min(initial=0))
        scores = best_of(columns)
        rows = np.flatnonzero(scores > lowest)
        columns, scores = columns[rows], scores[rows]
    return rows, scores, columns[:, : head.score_columns].argmax(1)


def _decode_head(
    model: Model, outputs: ImageOutputs, head: Head, floors: np.ndarray
) -> tuple[np.ndarray, ...]:
    count, layout = outputs.row_count(head), model.layout
    rows, scores, class_ids = _scores(outputs, head, floors.min())
    if head.class_id:
        class_ids = finite(outputs.read(head.class_id, count, 1, rows))[:, 0].round().astype(int)
    elif head.rows_per_box > 1:
        (rows, class_ids), count = np.divmod(rows, head.rows_per_box), count // head.rows_per_box
    wanted = (class_ids >= 0) & (scores > floors.take(class_ids, mode="clip"))
    if head.image_index:
        wanted &= outputs.read(head.image_index, count, 1, rows)[:, 0] == outputs.image
    rows = rows[wanted]
    values = finite(outputs.read(head.box, count, 4 * (head.grid.bins if head.grid else 1), rows))
    extras = outputs.read(head.extras or head.box, count, layout.extra_columns, rows)
    if head.grid and layout.keypoints[0]:
        extras = keypoints_on_grid(head.grid, extras, rows, layout.keypoints)
    return (
        finite(decode_boxes(model, head, values, rows)),
        scores[wanted],
        class_ids[wanted],
        extras,
    )
