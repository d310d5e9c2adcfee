"""Two runs' outputs as rows that can be compared, whatever their scores."""

from __future__ import annotations

from typing import Dict

import numpy as np

from yolo_trt_ros.models.layout import ORIENTED
from yolo_trt_ros.models.model import Model
from yolo_trt_ros.runners.cpu.decode import Candidates, ImageOutputs, decode

Outputs = Dict[str, np.ndarray]


def every_row(model: Model, outputs: Outputs) -> Candidates:
    return decode(model, ImageOutputs(model, outputs, 0), np.array([-1], np.float32))


def best_scores(rows: Candidates, count: int) -> np.ndarray:
    """In rising order, padded with zeros."""
    return np.sort(np.append(rows.scores, [0] * count))[-count:]


def box_sizes(model: Model, boxes: np.ndarray) -> np.ndarray:
    return boxes[:, 2:] if model.layout.task == ORIENTED else boxes[:, 2:] - boxes[:, :2]
