"""A varying number of rows for the whole batch, after NMS: image, corners, class and score.

YOLOv7 with --end2end --max-wh has them in that order. YOLO-NAS has the score before the class.
"""

from __future__ import annotations

from collections.abc import Iterator

from yolo_trt_ros.models.layout import VARIABLE_ROWS, Field, Head, Layout
from yolo_trt_ros.models.probed_outputs import ProbedOutputs, Reading
from yolo_trt_ros.models.row_values import are_scores, are_whole

CLASS_AND_SCORE_COLUMNS = {"yolov7_end_to_end": (5, 6), "yolo_nas": (6, 5)}


def readings(probed: ProbedOutputs) -> Iterator[Reading]:
    for name, values in probed.outputs.items():
        if values.ndim != 2 or values.shape[1] != 7:
            continue
        first, evidence = Field(name, 0, 7), f"'{name}' has rows of 7 values and no batch axis"
        fitting = [
            layout
            for layout, (class_id, score) in CLASS_AND_SCORE_COLUMNS.items()
            if are_whole(values[:, [0, class_id]]) and are_scores(values[:, score])
        ]
        notes: tuple[str, ...] = ()
        if len(fitting) > 1 and not probed.description.layout:
            is_nas = "predictions" in name or probed.image.dtype.kind == "u"
            fitting = ["yolo_nas" if is_nas else "yolov7_end_to_end"]
            notes = (
                "the model finds nothing in the test picture, so the order of class and score is "
                f"assumed to be {fitting[0]}'s; `layout` sets the other",
            )
        for layout, (class_id, score) in CLASS_AND_SCORE_COLUMNS.items():
            head = Head(
                VARIABLE_ROWS,
                image_index=first,
                box=first.column(1),
                box_format="corners",
                box_scale=probed.box_scale(values[:, 1:5]),
                class_id=first.column(class_id),
                scores=first.column(score),
            )
            yield Reading(
                Layout(layout, (head,), None, evidence, needs_nms=False, assumptions=notes),
                objection="" if layout in fitting else "its class and score do not lie so",
            )
