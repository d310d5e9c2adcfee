"""What is seen in the detections of a model that is read or fed wrongly, and hardly ever else."""

from __future__ import annotations

import numpy as np

from yolo_trt_ros.core.result import Result
from yolo_trt_ros.runners.cpu.nms import pairwise_iou

BEST = 20
STREAK = 10


def symptom_of(result: Result, iou_threshold: float) -> str:
    """Nothing if the result is plausible."""
    if not len(result):
        return ""
    boxes, sizes = result.boxes[:BEST], result.boxes[:BEST, 2:] - result.boxes[:BEST, :2]
    if (sizes.min(1) < 1).mean() > 0.5:
        return "most of its boxes have no area, or lie outside the picture"
    if len(result) >= 100 and result.truncated and result.scores[-1] > 0.5:
        return "it is sure of more objects than max_detections"
    if len(result) >= BEST and result.scores[BEST - 1] > 0.999:
        return "its scores are saturated"
    if result.oriented_boxes is None and iou_threshold < 0.85:
        same_class = result.class_ids[1:BEST] == result.class_ids[0]
        if (same_class & (pairwise_iou(boxes[:1], boxes[1:])[0] > 0.9)).sum() >= 3:
            return "it gives each object several times"
    if result.keypoints is not None:
        points, centres = result.keypoints[:BEST], (boxes[:, :2] + boxes[:, 2:]) / 2
        is_far = np.hypot(*sizes.T)[:, None] < np.hypot(*(points[..., :2] - centres[:, None]).T).T
        if (sure := points[..., 2] > 0.5).any() and is_far[sure].mean() > 0.5:
            return "its keypoints lie far from their boxes"
    return ""


class Watch:
    """Notices a symptom that lasts. While all is well, it looks at one frame in STREAK."""

    def __init__(self) -> None:
        self._frames = self._streak = 0

    def lasting_symptom(self, result: Result, iou_threshold: float) -> str:
        self._frames += 1
        if not self._streak and self._frames % STREAK != 1:
            return ""
        symptom = symptom_of(result, iou_threshold)
        self._streak = self._streak + 1 if symptom else 0
        return symptom if self._streak >= STREAK else ""
