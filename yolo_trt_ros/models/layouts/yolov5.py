"""YOLOv5, and YOLOv7 with --grid: rows of cx, cy, w, h, objectness, classes, extras."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from yolo_trt_ros.models.layout import ORIENTED, Head, Layout
from yolo_trt_ros.models.probed_outputs import Guess, ProbedOutputs, Table
from yolo_trt_ros.models.row_values import (
    are_scores,
    keypoints_in,
    stay_within_their_cells,
)

ANCHORS_PER_CELL = 3


def guesses(probed: ProbedOutputs) -> Iterator[Guess]:
    for table in probed.tables():
        if probed.strides_for(table.rows / ANCHORS_PER_CELL):
            found = probed.with_keypoints_of(table.values[:, :4], table.values[:, 6:])
            yield from _guess(found, table)
            # YOLOv5-face has its keypoints before its one class.
            shape = keypoints_in(table.values[:, :4], table.values[:, 5:-1])
            is_open = probed.description.keypoints in (None, shape)
            if is_open and shape == ((table.columns - 6) / 2, 2):
                faces = replace(probed, description=replace(probed.description, keypoints=shape))
                yield from _guess(faces, table, keypoints_first=True)
        else:
            yield from _guess(probed, table)


def _guess(probed: ProbedOutputs, table: Table, keypoints_first: bool = False) -> Iterator[Guess]:
    description, (task, extras, prototypes) = probed.description, probed.extras()
    classes, boxes = table.columns - 5 - extras, table.values[:, :4]
    if classes < 1 or task == ORIENTED:
        return
    strides = probed.strides_for(table.rows / ANCHORS_PER_CELL)
    evidence = f"{table}" + (f", 3 for each cell of strides {strides}" if strides else "")
    objectness_only = description.objectness_only
    if objectness_only is None:
        # YOLOv7, which names its output so, never trains the class score of a lone class.
        objectness_only = table.first.tensor == "output" and not description.keypoints
    objectness_only = objectness_only and classes == 1
    if objectness_only:
        evidence += "; one class, scored by objectness alone as YOLOv7 does"
    first_class = 5 + extras * keypoints_first
    head = Head(
        table.rows,
        box=table.first,
        box_scale=probed.box_scale(boxes),
        objectness=None if objectness_only else table.first.column(4),
        scores=table.first.column(4 if objectness_only else first_class),
        score_columns=classes,
        extras=table.first.column(5 if keypoints_first else 5 + classes),
    )
    scores = table.values[:, [4, *range(first_class, first_class + classes)]]
    objection = probed.objection_to_decoded(boxes, scores)
    if strides and are_scores(boxes) and stay_within_their_cells(boxes):
        objection = "its boxes are relative to their cells"
    layout = Layout("yolov5", (head,), classes, evidence, task, prototypes=prototypes)
    guess = Guess(layout, strides is not None, objection)
    yield probed.with_keypoint_columns(guess, table.between(0, -1) if keypoints_first else table)
