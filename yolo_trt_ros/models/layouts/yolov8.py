"""YOLOv8, 9, 11, 12 and 26: for each cell cx, cy, w, h, classes, extras. No objectness."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from yolo_trt_ros.models.layout import DETECT, ORIENTED, Head, Layout
from yolo_trt_ros.models.probed_outputs import Guess, ProbedOutputs, Table
from yolo_trt_ros.models.row_values import (
    are_scores,
    are_whole,
    box_format_of,
    is_objectness,
)

_WHICH_TASK = (
    "the values after the box are not all class scores, which fits pose and oriented boxes; set "
    "`task: pose` with `keypoints: [17, 3]`, or `task: obb` (`task: detect` if they are scores)"
)


def guesses(probed: ProbedOutputs) -> Iterator[Guess]:
    tables, notes = list(probed.tables()), []
    if len(tables) == 2 and tables[0].values.shape == tables[1].values.shape:
        # An engine may list its outputs in another order than its graph did.
        tables = sorted(tables, key=lambda table: table.first.tensor != "output0")[1:]
        notes = [
            f"of two like outputs, '{tables[0].first.tensor}' is taken for the main branch, as in "
            "YOLOv9; `outputs` chooses another"
        ]
    for table in (*(each.transposed() for each in tables), *tables):
        if probed.strides_for(table.rows):
            found = probed.with_keypoints_of(table.values[:, :4], table.values[:, 5:])
            yield from _guess(found, table, tuple(notes))
        else:
            yield from _guess(probed, table, tuple(notes))


def _ends_in_angle(scores: np.ndarray) -> bool:
    """Class scores are near 0 in most cells; an angle is not."""
    if not 1 < scores.shape[1] < len(scores):
        return False
    typical = np.median(abs(scores), axis=0)
    return bool(typical[-1] > 0.05 > 10 * typical[:-1].max())


def _guess(probed: ProbedOutputs, table: Table, notes: tuple[str, ...]) -> Iterator[Guess]:
    task, extras, prototypes = probed.extras()
    classes = table.columns - 4 - extras
    if classes < 1:
        return
    strides = probed.strides_for(table.rows)
    boxes, scores = table.values[:, :4], table.values[:, 4 : 4 + classes]
    shown = "" if task == ORIENTED else box_format_of(boxes)
    box_format = probed.description.box_format or shown or "centre"
    head = Head(
        table.rows,
        box=table.first,
        box_format=box_format,
        box_scale=probed.box_scale(boxes),
        scores=table.first.column(4),
        score_columns=classes,
        extras=table.first.column(4 + classes),
    )
    evidence = f"{table}" + (f", 1 for each cell of strides {strides}" if strides else "")
    layout = Layout(
        "yolov8", (head,), classes, evidence, task, prototypes=prototypes, assumptions=notes
    )
    task_is_open = task == DETECT and probed.description.task is None and strides is not None
    has_more = not are_scores(scores) or (probed.class_count != classes and _ends_in_angle(scores))
    if task_is_open and table.first.row_step == 1 and has_more:
        yield Guess(layout, question=_WHICH_TASK)
        return
    objection = probed.objection_to_decoded(boxes, scores, None if task == ORIENTED else box_format)
    if not objection and table.first.row_step > 1 and classes > 1:
        # Other families have rows of this shape.
        if (scores[:, 0] == 1).all() or is_objectness(scores[:, 0], scores[:, 1:]):
            objection = "its first class behaves as an objectness"
        elif box_format == "corners" and classes == 2 and are_whole(scores[:, 1]):
            objection = "its second class behaves as a class index"
    yield probed.with_keypoint_columns(Guess(layout, strides is not None, objection), table)
