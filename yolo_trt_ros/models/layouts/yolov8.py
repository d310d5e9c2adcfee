"""YOLOv8, 9, 11, 12 and 26: for each cell cx, cy, w, h, classes, extras. No objectness."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from yolo_trt_ros.models.layout import Head, Layout
from yolo_trt_ros.models.probed_outputs import ProbedOutputs, Reading, Table, are_scores
from yolo_trt_ros.models.tasks import DETECT

_WHICH_TASK = (
    "the values after the box are not all class scores, which fits pose and oriented boxes; set "
    "`task: pose` with `keypoints: [17, 3]`, or `task: obb` (`task: detect` if they are scores)"
)


def readings(probed: ProbedOutputs) -> Iterator[Reading]:
    for table in probed.tables():
        yield from _reading(probed, table.transposed())
        yield from _reading(probed, table)


def _ends_in_angle(scores: np.ndarray) -> bool:
    """Class scores are near 0 in most cells; an angle is not."""
    if not 1 < scores.shape[1] < len(scores):
        return False
    typical = np.median(abs(scores), axis=0)
    return bool(typical[-1] > 0.05 > 10 * typical[:-1].max())


def _reading(probed: ProbedOutputs, table: Table) -> Iterator[Reading]:
    task, extras, prototypes = probed.extras()
    classes = table.columns - 4 - extras
    if classes < 1:
        return
    strides = probed.strides_for(table.rows)
    boxes, scores = table.values[:, :4], table.values[:, 4 : 4 + classes]
    head = Head(
        table.rows,
        box=table.first,
        box_format=probed.description.box_format or "centre",
        box_scale=probed.box_scale(boxes),
        scores=table.first.column(4),
        score_columns=classes,
        extras=table.first.column(4 + classes),
    )
    evidence = f"{table}" + (f", 1 for each cell of strides {strides}" if strides else "")
    keypoints = probed.description.keypoints or (0, 0)
    layout = Layout(
        "yolov8", (head,), classes, evidence, task, prototypes=prototypes, keypoints=keypoints
    )
    task_is_open = task is DETECT and probed.description.task is None and strides is not None
    has_more = not are_scores(scores) or (probed.class_count != classes and _ends_in_angle(scores))
    if task_is_open and table.first.row_step == 1 and has_more:
        yield Reading(layout, question=_WHICH_TASK)
        return
    yield Reading(layout, strides is not None, probed.objection_to_decoded(boxes, scores))
