"""Output tensors become candidates, as the layout says."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from yolo_trt_ros.core.compat import zip_equal
from yolo_trt_ros.core.errors import non_finite_output
from yolo_trt_ros.models.layout import VARIABLE_ROWS, Field, Head
from yolo_trt_ros.models.model import Model
from yolo_trt_ros.models.tasks import Task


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
        mixes_images = self._model.layout.heads[0].image_index is not None
        flat = tensor.reshape(-1) if mixes_images else tensor[self.image : self.image + 1].ravel()
        size = flat.itemsize
        strides = (field.row_step * size, field.column_step * size)
        view = np.ndarray((rows, columns), flat.dtype, flat, field.offset * size, strides)
        return self._model.outputs[field.tensor].real(view if chosen is None else view[chosen])


def finite(values: np.ndarray) -> np.ndarray:
    if not np.isfinite(values).all():
        raise non_finite_output()
    return values


def _sigmoid(values: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-values))


def decode(model: Model, outputs: ImageOutputs, floors: np.ndarray) -> Candidates:
    """Every row whose best class scores above that class's floor."""
    with np.errstate(over="ignore", invalid="ignore"):
        parts = [_decode_head(model, outputs, head, floors) for head in model.layout.heads]
    return Candidates(*(np.concatenate(arrays) for arrays in zip_equal(*parts)))


def _decode_head(
    model: Model, outputs: ImageOutputs, head: Head, floors: np.ndarray
) -> tuple[np.ndarray, ...]:
    count, lowest = outputs.row_count(head), floors.min()

    def probability(values: np.ndarray) -> np.ndarray:
        return _sigmoid(finite(values)) if head.logits else finite(values)

    if head.objectness:
        objectness = probability(outputs.read(head.objectness, count, 1)[:, 0])
        rows = np.flatnonzero(objectness > lowest)
        columns = finite(outputs.read(head.scores, count, head.score_columns, rows))
        scores = probability(columns.max(1)) * objectness[rows]
    else:
        columns = outputs.read(head.scores, count, head.score_columns)
        finite(columns.min(initial=0))
        scores = probability(columns.max(1))
        rows = np.flatnonzero(scores > lowest)
        columns, scores = columns[rows], scores[rows]
    class_ids = columns.argmax(1)
    if head.class_id:
        class_ids = finite(outputs.read(head.class_id, count, 1, rows))[:, 0].round().astype(int)
    wanted = (class_ids >= 0) & (scores > floors.take(class_ids, mode="clip"))
    if head.image_index:
        wanted &= outputs.read(head.image_index, count, 1, rows)[:, 0] == outputs.image
    rows = rows[wanted]
    boxes = _boxes(head, finite(outputs.read(head.box, count, 4, rows)), rows, model.layout.task)
    extras = outputs.read(head.extras or head.box, count, model.layout.extra_columns, rows)
    return finite(boxes), scores[wanted], class_ids[wanted], extras


def _boxes(head: Head, values: np.ndarray, rows: np.ndarray, task: Task) -> np.ndarray:
    scale = np.array(head.box_scale, np.float32)
    position, size = values[:, :2] * scale, values[:, 2:] * scale
    if grid := head.grid:
        if head.logits:
            position = _sigmoid(position)
            size = _sigmoid(size) if grid.squared_size else size
        cells = np.column_stack([rows % grid.columns, rows // grid.columns]).astype(np.float32)
        position = position * np.float32(grid.xy_scale) - np.float32((grid.xy_scale - 1) / 2)
        position = (position + cells) * np.array(grid.stride, np.float32)
        size = 4 * size * size if grid.squared_size else np.exp(size)
        size = size * np.array(grid.anchor, np.float32)
    if head.box_format == "corners" or task.is_oriented:
        return np.hstack([position, size])
    if head.box_format == "top_left":
        return np.hstack([position, position + size])
    return np.hstack([position - size / 2, position + size / 2])
