"""A model's outputs for a test picture, and the pieces that the layouts read them with."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from yolo_trt_ros.models.description import Description
from yolo_trt_ros.models.layout import Field, Layout, Prototypes
from yolo_trt_ros.models.tasks import Task, choose_task
from yolo_trt_ros.models.tensors import InputGeometry

STRIDE_SETS = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32), (4, 8, 16, 32, 64))
# Quantised scores overshoot 0..1 by a step or two.
SCORE_SLACK = 0.1


@dataclass(frozen=True)
class Reading:
    """One way to read the outputs."""

    layout: Layout
    usual_rows: bool = True  # the row count is what this layout gives at this input size
    objection: str = ""  # why the probe's values speak against it
    question: str = ""  # what the user must say before it can be used


@dataclass(frozen=True)
class Table:
    """One image's part of an output, as rows and columns, with the probe's values."""

    first: Field
    values: np.ndarray

    @property
    def rows(self) -> int:
        return self.values.shape[0]

    @property
    def columns(self) -> int:
        return self.values.shape[1]

    def transposed(self) -> Table:
        first = self.first
        return Table(Field(first.tensor, 0, first.column_step, first.row_step), self.values.T)

    def __str__(self) -> str:
        return f"'{self.first.tensor}' has {self.rows} rows of {self.columns} values"


@dataclass(frozen=True)
class ProbedOutputs:
    geometry: InputGeometry
    outputs: dict[str, np.ndarray]  # real values for a probe picture, whole batch
    integers: frozenset[str]  # the outputs that are stored as plain integers
    description: Description

    @property
    def class_count(self) -> int | None:
        return len(self.description.names) if self.description.names else None

    def per_image(self, rank: int) -> dict[str, np.ndarray]:
        """The first image's part of each output of that rank."""
        return {
            name: values[0]
            for name, values in sorted(self.outputs.items())
            if values.ndim == rank and len(values) == self.geometry.batch
        }

    def tables(self) -> Iterator[Table]:
        """Each three-dimensional output, with its last axis as the columns."""
        for name, values in self.per_image(3).items():
            yield Table(Field(name, 0, values.shape[1]), values)

    def grid_sizes(self, strides: tuple[int, ...]) -> list[tuple[int, int]]:
        return [(-(-self.geometry.width // s), -(-self.geometry.height // s)) for s in strides]

    def strides_for(self, cells: float) -> tuple[int, ...] | None:
        for strides in STRIDE_SETS:
            if cells == sum(width * height for width, height in self.grid_sizes(strides)):
                return strides
        return None

    def prototypes(self) -> Prototypes | None:
        """The mask prototypes: a lone feature map with the input's proportions."""
        maps = self.per_image(4)
        if len(maps) != 1:
            return None
        ((name, values),) = maps.items()
        first, second, third = values.shape
        options = [
            Prototypes(Field(name, 0, 1, second * third), first, third, second),
            Prototypes(Field(name, 0, third, 1), third, second, first),
        ]
        width, height = self.geometry.width, self.geometry.height
        return next((p for p in options if p.width * height == p.height * width), None)

    def extras(self) -> tuple[Task, int, Prototypes | None]:
        """The task, how many values a row has beyond box and scores, and the prototypes."""
        prototypes = self.prototypes()
        task = choose_task(self.description, prototypes)
        columns = task.extra_columns(self.description.keypoints or (0, 0), prototypes)
        return task, columns, prototypes if task.has_masks else None

    def box_units(self, boxes: np.ndarray) -> str:
        """Whether the probe's boxes look like "pixels", "normalized", "offsets" or are "blank"."""
        boxes = boxes[np.isfinite(boxes).all(1) & boxes.any(1)]
        if not len(boxes):
            return "blank"
        if boxes[:, :2].max() > max(8, min(self.geometry.width, self.geometry.height) / 16):
            return "pixels"
        low, high = np.percentile(boxes, (2, 98))
        if low > -0.2 and high < 1.5:
            return "normalized"
        return "pixels" if np.median(boxes[:, 2:]) > 8 else "offsets"

    def box_scale(self, boxes: np.ndarray, usually_normalized: bool = False) -> tuple[float, float]:
        normalized = self.description.normalized
        if normalized is None:
            units = self.box_units(boxes)
            normalized = usually_normalized if units == "blank" else units == "normalized"
        return (self.geometry.width, self.geometry.height) if normalized else (1.0, 1.0)

    def objection_to_decoded(self, boxes: np.ndarray, scores: np.ndarray) -> str:
        if not are_scores(scores):
            return "its scores would lie outside 0..1"
        if self.description.normalized is None and self.box_units(boxes) == "offsets":
            return "its boxes stay near 0 instead of spanning the input"
        return ""


def are_scores(values: np.ndarray) -> bool:
    values = values[np.isfinite(values)]
    return not ((values < -SCORE_SLACK) | (values > 1 + SCORE_SLACK)).any()


def are_whole(values: np.ndarray) -> bool:
    values = values[np.isfinite(values)]
    return bool((abs(values - values.round()) < 1e-3).all())
