"""Rows of x1, y1, x2, y2, score, class, extras.

They are final in YOLOv10, YOLO26 and nms=True exports. DeepStream-Yolo's are one for each cell.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from yolo_trt_ros.models.layout import ORIENTED, Head, Layout
from yolo_trt_ros.models.probed_outputs import MAX_CHOSEN_ROWS, Guess, ProbedOutputs, Table
from yolo_trt_ros.models.row_values import are_scores, are_whole, box_format_of


def guesses(probed: ProbedOutputs) -> Iterator[Guess]:
    for table in probed.tables():
        found = probed
        if table.columns > 6 and are_whole(table.values[:, 5]):
            found = probed.with_keypoints_of(table.values[:, :4], table.values[:, 6:])
        if table.columns == 6 + found.extras()[1]:
            yield _guess(found, table)


def _guess(probed: ProbedOutputs, table: Table) -> Guess:
    (task, _, prototypes), values = probed.extras(), table.values
    head = Head(
        table.rows,
        box=table.first,
        box_format="centre" if task == ORIENTED else "corners",
        box_scale=probed.box_scale(values[:, :4], probed.geometry.channels_last),
        scores=table.first.column(4),
        class_id=table.first.column(5),
        extras=table.first.column(6),
    )
    name, evidence = "end_to_end", f"{table}, the sixth a class index"
    are_many = table.rows > MAX_CHOSEN_ROWS or probed.is_cell_count(table.rows)
    # A graph that has chosen its rows gives the best first.
    needs_nms = are_many and bool((np.diff(values[:, 4]) > 0).any())
    if needs_nms or probed.description.layout == "deepstream":
        name, needs_nms = "deepstream", True
        evidence += ", in no order of score, so NMS is still to do"
    objection = ""
    if not (are_scores(values[:, 4]) and are_whole(values[:, 5])):
        objection = "its fifth and sixth values are no score and class index"
    elif task != ORIENTED and box_format_of(values[:, :4]) == "centre":
        objection = "its boxes are no corners"
    layout = Layout(name, (head,), None, evidence, task, needs_nms=needs_nms, prototypes=prototypes)
    guess = Guess(layout, needs_nms or table.rows <= MAX_CHOSEN_ROWS, objection)
    return probed.with_keypoint_columns(guess, table)
