"""YOLOv5, and YOLOv7 with --grid: rows of cx, cy, w, h, objectness, classes, extras."""

from __future__ import annotations

from collections.abc import Iterator

from yolo_trt_ros.models.layout import Head, Layout
from yolo_trt_ros.models.probed_outputs import ProbedOutputs, Reading, Table
from yolo_trt_ros.models.row_values import (
    are_scores,
    stay_within_their_cells,
)

ANCHORS_PER_CELL = 3


def readings(probed: ProbedOutputs) -> Iterator[Reading]:
    for table in probed.tables():
        if probed.strides_for(table.rows / ANCHORS_PER_CELL):
            found = probed.with_keypoints_of(table.values[:, :4], table.values[:, 6:])
            yield from _reading(found, table)
        else:
            yield from _reading(probed, table)


def _reading(probed: ProbedOutputs, table: Table) -> Iterator[Reading]:
    said, (task, extras, prototypes) = probed.description, probed.extras()
    classes, boxes = table.columns - 5 - extras, table.values[:, :4]
    if classes < 1 or task.is_oriented:
        return
    strides = probed.strides_for(table.rows / ANCHORS_PER_CELL)
    evidence = f"{table}" + (f", 3 for each cell of strides {strides}" if strides else "")
    objectness_only = said.objectness_only
    if objectness_only is None:
        # YOLOv7, which names its output so, never trains the class score of a lone class.
        objectness_only = table.first.tensor == "output" and not said.keypoints
    objectness_only = objectness_only and classes == 1
    if objectness_only:
        evidence += "; one class, scored by objectness alone as YOLOv7 does"
    head = Head(
        table.rows,
        box=table.first,
        box_scale=probed.box_scale(boxes),
        objectness=None if objectness_only else table.first.column(4),
        scores=table.first.column(4 if objectness_only else 5),
        score_columns=classes,
        extras=table.first.column(5 + classes),
    )
    objection = probed.objection_to_decoded(boxes, table.values[:, 4 : 5 + classes])
    if strides and are_scores(boxes) and stay_within_their_cells(boxes):
        objection = "its boxes are relative to their cells"
    layout = Layout("yolov5", (head,), classes, evidence, task, prototypes=prototypes)
    yield probed.with_keypoint_columns(Reading(layout, strides is not None, objection), table)
