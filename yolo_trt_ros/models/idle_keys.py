"""The keys of a description that change nothing for the model that it was given with."""

from __future__ import annotations

from collections.abc import Iterator

from yolo_trt_ros.models.description import Description
from yolo_trt_ros.models.model import Model

_RAW = ("darknet", "yolov2", "yolov5_raw")
_WITH_BINS = ("distance_bins", "nanodet", "nanodet_plus", "picodet")
_LAYOUTS_OF_KEY = {
    "anchors": (*_RAW, "yolov5_lite", "fastest_v2"),
    "scale_x_y": _RAW,
    "new_coords": ("darknet",),
    "logits": (*_RAW, *_WITH_BINS, "yolov5_lite", "boxes_and_scores"),
    "box_format": ("yolov8", "boxes_and_scores", "tensorrtx"),
    "objectness_only": (*_RAW, "yolov5"),
}


def idle_keys(description: Description, model: Model) -> Iterator[str]:
    """A warning for each."""
    layout, said = model.layout, description.said()
    reasons = {
        key: f"it is for {', '.join(names)}, and this model is read as {layout.name}"
        for key, names in _LAYOUTS_OF_KEY.items()
        if layout.name not in names
    }
    if layout.class_count != 1:
        reasons.setdefault("objectness_only", "it is for models with one class")
    if not layout.keypoints[0]:
        reasons["keypoints"] = f"this model's task is {layout.task.name}"
    if layout.heads[0].grid or layout.name in ("tensorrt_demos", "tensorrtx"):
        reasons["normalized"] = f"the {layout.name} layout fixes the unit of its boxes"
    if not layout.needs_nms:
        reasons["nms_iou"] = reasons["class_agnostic"] = "this model's rows need no NMS"
    if model.preprocessing.resize == "stretch":
        reasons["pad"] = "a stretched picture has no padding"
    if model.geometry.channels == 1:
        reasons["color"] = "this model takes grey pictures"
    for key in sorted(said.keys() & reasons.keys()):
        yield f"the description's `{key}` has no effect: {reasons[key]}; remove it"
