"""YOLOv7 with --end2end --max-wh: a varying number of rows of image, corners, class, score."""

from __future__ import annotations

from collections.abc import Iterator

from yolo_trt_ros.models.layout import VARIABLE_ROWS, Field, Head, Layout
from yolo_trt_ros.models.probed_outputs import ProbedOutputs, Reading, are_scores, are_whole


def readings(probed: ProbedOutputs) -> Iterator[Reading]:
    for name, values in probed.outputs.items():
        if values.ndim != 2 or values.shape[1] != 7:
            continue
        first = Field(name, 0, 7)
        head = Head(
            VARIABLE_ROWS,
            image_index=first,
            box=first.column(1),
            box_format="corners",
            box_scale=probed.box_scale(values[:, 1:5]),
            class_id=first.column(5),
            scores=first.column(6),
        )
        evidence = f"'{name}' has rows of 7 values and no batch axis"
        plausible = are_whole(values[:, [0, 5]]) and are_scores(values[:, 6])
        yield Reading(
            Layout("yolov7_end_to_end", (head,), None, evidence, needs_nms=False),
            objection="" if plausible else "its values are not image, box, class and score",
        )
