"""The survivors of NMS become a Result, alike on the CPU and the GPU."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from yolo_trt_ros.core.errors import FrameError
from yolo_trt_ros.core.result import MaskSource, Result
from yolo_trt_ros.models.model import Model
from yolo_trt_ros.models.preprocessing import Placement
from yolo_trt_ros.models.row_values import SCORE_SLACK


@dataclass
class Kept:
    """The survivors of NMS, strong ones first, each group best first."""

    boxes: np.ndarray  # source corners, clipped; for oriented boxes, network cx, cy, w, h
    scores: np.ndarray
    class_ids: np.ndarray
    extras: np.ndarray  # mask coefficients, keypoints or the angle, as the network gave them
    strong_count: int
    truncated: bool


def make_result(model: Model, at: Placement, kept: Kept, masks: MaskSource | None) -> Result:
    scores = kept.scores
    if len(scores) and (best := scores.max()) > 1:
        if best > 1 + SCORE_SLACK:
            raise FrameError(
                f"the model gave a score of {best:.4g}, so its output is read wrongly; check "
                "`layout` and `logits`, or run `yolo_trt describe`",
                "score above 1",
            )
        scores = scores.clip(max=1)
    return Result(
        *at.view.frame_size,
        scores=scores,
        class_ids=kept.class_ids,
        labels=_labels(kept.class_ids, model.names),
        truncated=kept.truncated,
        mask_source=masks,
        **model.layout.task.geometry(kept.boxes, kept.extras, model.layout, at),
    )


def _labels(class_ids: np.ndarray, names: tuple[str, ...]) -> list[str]:
    try:
        return [names[index] for index in class_ids.tolist()]
    except IndexError:
        raise FrameError(
            f"the model gave class {class_ids.max()} but there are {len(names)} class names; "
            "give one name for each class with `labels`",
            "class without a name",
        ) from None
