"""What was found in one frame."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from yolo_trt_ros.core.errors import FrameError
from yolo_trt_ros.models.model import Model
from yolo_trt_ros.models.preprocessing import Placement


class MaskSource(Protocol):
    """Makes a frame's masks on demand, also after later frames."""

    def label_image(self) -> np.ndarray: ...

    def whole_masks(self) -> np.ndarray: ...


@dataclass
class Kept:
    """The survivors of NMS, strong ones first, each group best first."""

    boxes: np.ndarray  # source corners, clipped; for oriented boxes, network cx, cy, w, h
    scores: np.ndarray
    class_ids: np.ndarray
    extras: np.ndarray  # keypoints or the angle, as the network gave them
    strong_count: int
    truncated: bool


class Result:
    """Detections in source-image pixels, best score first. It stays valid after later calls."""

    def __init__(
        self, model: Model, placement: Placement, kept: Kept, masks: MaskSource | None
    ) -> None:
        count, layout = kept.strong_count, model.layout
        self.width, self.height = placement.source_width, placement.source_height
        self.keypoints: np.ndarray | None = None
        self.oriented_boxes: np.ndarray | None = None
        boxes = kept.boxes
        if layout.task == "obb":
            oriented = _oriented_boxes(boxes, kept.extras[:, 0], placement)
            self.oriented_boxes, boxes = oriented[:count], _hulls(oriented, placement)
        elif layout.task == "pose":
            self.keypoints = _keypoints(kept.extras[:count], model, placement)
        self.boxes = boxes[:count]
        self.scores = kept.scores[:count]
        self.class_ids = kept.class_ids[:count]
        self.labels = _labels(self.class_ids, model.names)
        self.truncated = kept.truncated
        self._with_weak = (boxes, kept.scores, kept.class_ids)
        self._masks = masks

    @cached_property
    def instance_mask(self) -> np.ndarray | None:
        """HxW uint16: 0 is background, k is detection k-1; the better score wins an overlap."""
        return self._masks.label_image() if self._masks else None

    @cached_property
    def masks(self) -> np.ndarray | None:
        """NxHxW bool: each instance whole, overlaps included."""
        return self._masks.whole_masks() if self._masks else None

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        return f"Result({self.width}x{self.height}, {self.labels})"


def with_weak_detections(result: Result) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Boxes, scores and classes of the result, followed by those kept only for tracking."""
    return result._with_weak


def truncation_warning(result: Result) -> str:
    return f"a frame has more than max_detections ({len(result)}); the best are kept"


def _labels(class_ids: np.ndarray, names: tuple[str, ...]) -> list[str]:
    try:
        return [names[index] for index in class_ids.tolist()]
    except IndexError:
        raise FrameError(
            f"the model gave class {class_ids.max()} but there are {len(names)} class names; "
            "give one name for each class with `labels`",
            "class without a name",
        ) from None


def _to_source(points: np.ndarray, placement: Placement) -> np.ndarray:
    return (points - (placement.left, placement.top)) / (placement.gain_x, placement.gain_y)


def _keypoints(extras: np.ndarray, model: Model, placement: Placement) -> np.ndarray:
    count, values = model.layout.keypoints
    points = np.ones((len(extras), count, 3), np.float32)
    points[..., :values] = extras.reshape(len(extras), count, values)
    source = _to_source(points[..., :2] * model.layout.heads[0].box_scale, placement)
    points[..., :2] = source.clip(0, (placement.source_width, placement.source_height))
    return points


def _oriented_boxes(boxes: np.ndarray, angles: np.ndarray, placement: Placement) -> np.ndarray:
    cos, sin = np.cos(angles), np.sin(angles)
    gain_x, gain_y = placement.gain_x, placement.gain_y
    width = boxes[:, 2] * np.hypot(cos / gain_x, sin / gain_y)
    height = boxes[:, 3] * np.hypot(sin / gain_x, cos / gain_y)
    theta = np.arctan2(sin / gain_y, cos / gain_x)
    columns = [_to_source(boxes[:, :2], placement), width, height, theta]
    return np.column_stack(columns).astype(np.float32)


def _hulls(oriented: np.ndarray, placement: Placement) -> np.ndarray:
    centre, size, theta = oriented[:, :2], oriented[:, 2:4], oriented[:, 4:]
    half = (size * abs(np.cos(theta)) + size[:, ::-1] * abs(np.sin(theta))) / 2
    limits = (placement.source_width, placement.source_height) * 2
    return np.hstack([centre - half, centre + half]).clip(0, limits).astype(np.float32)
