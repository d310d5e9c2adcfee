"""EfficientNMS and BatchedNMS: a count, corners, scores and classes, under any names."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from yolo_trt_ros.models.layout import Field, Head, Layout
from yolo_trt_ros.models.probed_outputs import ProbedOutputs, Reading, are_scores, are_whole
from yolo_trt_ros.models.tasks import DETECT

_WHICH_IS_WHICH = (
    "nothing tells the scores from the classes; give the outputs names that hold "
    "'score' and 'class'"
)


def _score_likeness(name: str, values: np.ndarray, is_integer: bool) -> tuple[int, ...]:
    """Sorts the scores after the classes: by type, then by name, then by the probe's values."""
    name = name.lower()
    by_name = any(word in name for word in ("score", "conf", "nms_2")) - any(
        word in name for word in ("class", "label", "nms_3")
    )
    return (not is_integer, by_name, not are_whole(values), are_scores(values))


def readings(probed: ProbedOutputs) -> Iterator[Reading]:
    batch = probed.geometry.batch
    boxes = [name for name, values in probed.per_image(3).items() if values.shape[1] == 4]
    if len(probed.outputs) != 4 or len(boxes) != 1:
        return
    corners = probed.outputs[boxes[0]][0]
    others = {name: values for name, values in probed.outputs.items() if name != boxes[0]}
    counts = [n for n, values in others.items() if values.size == batch and n in probed.integers]
    lists = [n for n, v in others.items() if n not in counts[:1] and v.size == batch * len(corners)]
    if not counts or len(lists) != 2:
        return
    likeness = {
        name: _score_likeness(name, others[name], name in probed.integers) for name in lists
    }
    classes, scores = sorted(lists, key=likeness.__getitem__)
    name = "efficient_nms" if classes in probed.integers else "batched_nms"
    if probed.description.layout in ("efficient_nms", "batched_nms"):
        name = probed.description.layout
    is_tao = boxes[0].startswith("BatchedNMS")
    head = Head(
        len(corners),
        valid_rows=Field(counts[0], 0, 0),
        box=Field(boxes[0], 0, 4),
        box_format="corners",
        box_scale=probed.box_scale(corners, usually_normalized=is_tao),
        scores=Field(scores, 0, 1),
        class_id=Field(classes, 0, 1),
    )
    evidence = f"count '{counts[0]}', boxes '{boxes[0]}', scores '{scores}', classes '{classes}'"
    question = _WHICH_IS_WHICH if likeness[classes] == likeness[scores] else ""
    units_are_open = probed.description.normalized is None and probed.box_units(corners) == "blank"
    if name == "batched_nms" and not is_tao and units_are_open:
        question = "BatchedNMS gives boxes in pixels or in 0..1; set `normalized: true` or `false`"
    preprocessing = "tao" if is_tao else "ultralytics"
    yield Reading(
        Layout(name, (head,), None, evidence, DETECT, preprocessing, needs_nms=False),
        question=question,
    )
