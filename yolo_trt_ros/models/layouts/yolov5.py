"""YOLOv5, and YOLOv7 with --grid: rows of cx, cy, w, h, objectness, classes, coefficients."""

from __future__ import annotations

from collections.abc import Iterator

from yolo_trt_ros.models.layout import Head, Layout
from yolo_trt_ros.models.probed_outputs import ProbedOutputs, Reading
from yolo_trt_ros.models.tasks import DETECT, SEGMENT

ANCHORS_PER_CELL = 3


def readings(probed: ProbedOutputs) -> Iterator[Reading]:
    task, extras, prototypes = probed.extras()
    for table in probed.tables():
        classes = table.columns - 5 - extras
        if classes < 1 or task not in (DETECT, SEGMENT):
            continue
        strides = probed.strides_for(table.rows / ANCHORS_PER_CELL)
        evidence = f"{table}" + (f", 3 for each cell of strides {strides}" if strides else "")
        objectness_only = probed.description.objectness_only
        if objectness_only is None:
            # YOLOv7, which names its output so, never trains the class score of a lone class.
            objectness_only = table.first.tensor == "output"
        objectness_only = objectness_only and classes == 1
        if objectness_only:
            evidence += "; one class, scored by objectness alone as YOLOv7 does"
        head = Head(
            table.rows,
            box=table.first,
            box_scale=probed.box_scale(table.values[:, :4]),
            objectness=None if objectness_only else table.first.column(4),
            scores=table.first.column(4 if objectness_only else 5),
            score_columns=classes,
            extras=table.first.column(5 + classes),
        )
        yield Reading(
            Layout("yolov5", (head,), classes, evidence, task, prototypes=prototypes),
            usual_rows=strides is not None,
            objection=probed.objection_to_decoded(
                table.values[:, :4], table.values[:, 4 : 5 + classes]
            ),
        )
