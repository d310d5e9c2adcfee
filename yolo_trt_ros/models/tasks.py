"""What a model finds besides scores and classes. Each task is one object in TASKS."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from yolo_trt_ros.models.preprocessing import Placement

if TYPE_CHECKING:
    from yolo_trt_ros.models.description import Description
    from yolo_trt_ros.models.layout import Layout, Prototypes


class Task:
    """Upright boxes. The other tasks override what differs."""

    name = "detect"
    topics: tuple[str, ...] = ("detections",)
    has_masks = False
    # Oriented boxes stay cx, cy, w, h in the network's pixels through NMS, which compares them so.
    is_oriented = False
    # What to tell a user who names this task for outputs that do not show it.
    advice = "correct `task`"

    def applies(self, description: Description, prototypes: Prototypes | None) -> bool:
        return True

    def extra_columns(self, keypoints: tuple[int, int], prototypes: Prototypes | None) -> int:
        """How many values a row has beyond its box and its scores."""
        return prototypes.channels if prototypes else 0

    def geometry(
        self, boxes: np.ndarray, extras: np.ndarray, layout: Layout, at: Placement
    ) -> dict[str, Any]:
        """The Result's fields that say where things are, in the source's pixels."""
        return {"boxes": boxes}


class Segment(Task):
    name = "segment"
    topics = ("detections", "instance_mask", "class_mask")
    has_masks = True

    def applies(self, description: Description, prototypes: Prototypes | None) -> bool:
        return prototypes is not None and description.task != Task.name


class Pose(Task):
    name = "pose"
    topics = ("detections", "keypoints")
    advice = "set `keypoints`, such as [17, 3]"

    def applies(self, description: Description, prototypes: Prototypes | None) -> bool:
        return prototypes is None and description.keypoints is not None

    def extra_columns(self, keypoints: tuple[int, int], prototypes: Prototypes | None) -> int:
        return keypoints[0] * keypoints[1]

    def geometry(
        self, boxes: np.ndarray, extras: np.ndarray, layout: Layout, at: Placement
    ) -> dict[str, Any]:
        count, values = layout.keypoints
        points = np.ones((len(extras), count, 3), np.float32)
        points[..., :values] = extras.reshape(len(extras), count, values)
        in_frame = _to_frame(points[..., :2] * layout.keypoint_scale, at)
        points[..., :2] = in_frame.clip(at.view.region[:2], at.view.region[2:])
        return {"boxes": boxes, "keypoints": points}


class OrientedBoxes(Task):
    name = "obb"
    is_oriented = True

    def applies(self, description: Description, prototypes: Prototypes | None) -> bool:
        return prototypes is None and description.task == self.name

    def extra_columns(self, keypoints: tuple[int, int], prototypes: Prototypes | None) -> int:
        return 1

    def geometry(
        self, boxes: np.ndarray, extras: np.ndarray, layout: Layout, at: Placement
    ) -> dict[str, Any]:
        cos, sin = np.cos(extras[:, 0]), np.sin(extras[:, 0])
        width = boxes[:, 2] * np.hypot(cos / at.gain_x, sin / at.gain_y)
        height = boxes[:, 3] * np.hypot(sin / at.gain_x, cos / at.gain_y)
        theta = np.arctan2(sin / at.gain_y, cos / at.gain_x)
        if at.view.turns:
            theta = (theta - at.view.turns * np.pi / 2) % np.pi
        columns = [_to_frame(boxes[:, :2], at), width, height, theta]
        oriented = np.column_stack(columns).astype(np.float32)
        return {"boxes": _hulls(oriented, at), "oriented_boxes": oriented}


CLASSIFY = "classify"  # the task of a classifier, which has no Task
DETECT, SEGMENT = Task(), Segment()
# From the plainest to the most particular: a model's task is the last that applies.
TASKS = {task.name: task for task in (DETECT, SEGMENT, Pose(), OrientedBoxes())}


def choose_task(description: Description, prototypes: Prototypes | None) -> Task:
    return next(task for task in reversed(TASKS.values()) if task.applies(description, prototypes))


def _to_frame(points: np.ndarray, at: Placement) -> np.ndarray:
    return at.view.points_in_frame((points - (at.left, at.top)) / (at.gain_x, at.gain_y))


def _hulls(oriented: np.ndarray, at: Placement) -> np.ndarray:
    centre, size, theta = oriented[:, :2], oriented[:, 2:4], oriented[:, 4:]
    half = (size * abs(np.cos(theta)) + size[:, ::-1] * abs(np.sin(theta))) / 2
    low, high = at.view.region[:2] * 2, at.view.region[2:] * 2
    return np.hstack([centre - half, centre + half]).clip(low, high).astype(np.float32)
