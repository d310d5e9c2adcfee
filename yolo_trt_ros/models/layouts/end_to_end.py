"""YOLOv10, YOLO26 and nms=True exports: final rows of x1, y1, x2, y2, score, class, extras."""

from __future__ import annotations

from collections.abc import Iterator

from yolo_trt_ros.models.layout import Head, Layout
from yolo_trt_ros.models.probed_outputs import ProbedOutputs, Reading, are_scores, are_whole

# Exporters keep 300 rows unless told otherwise.
USUAL_MAX_ROWS = 1000


def readings(probed: ProbedOutputs) -> Iterator[Reading]:
    task, extras, prototypes = probed.extras()
    for table in probed.tables():
        if table.columns != 6 + extras:
            continue
        values = table.values
        head = Head(
            table.rows,
            box=table.first,
            box_format="centre" if task.is_oriented else "corners",
            box_scale=probed.box_scale(values[:, :4], probed.geometry.channels_last),
            scores=table.first.column(4),
            class_id=table.first.column(5),
            extras=table.first.column(6),
        )
        layout = Layout(
            "end_to_end",
            (head,),
            None,
            f"{table}, the sixth a class index",
            task,
            needs_nms=False,
            prototypes=prototypes,
            keypoints=probed.description.keypoints or (0, 0),
        )
        plausible = are_scores(values[:, 4]) and are_whole(values[:, 5])
        yield Reading(
            layout,
            usual_rows=table.rows <= USUAL_MAX_ROWS,
            objection=""
            if plausible
            else "its fifth and sixth values are no score and class index",
        )
