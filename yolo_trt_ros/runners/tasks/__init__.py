"""What a model finds. Each task has a class here, and its name in models/layout.py."""

from __future__ import annotations

from yolo_trt_ros.models.layout import DETECT, ORIENTED, POSE, SEGMENT
from yolo_trt_ros.models.model import Model
from yolo_trt_ros.runners.tasks import boxes
from yolo_trt_ros.runners.tasks.task import Task

TASK_CLASSES: dict[str, type[Task]] = {
    DETECT: boxes.Detect,
    SEGMENT: boxes.Segment,
    POSE: boxes.Pose,
    ORIENTED: boxes.Oriented,
}


def task_of(model: Model, max_detections: int) -> Task:
    return TASK_CLASSES[model.layout.task](model, max_detections)
