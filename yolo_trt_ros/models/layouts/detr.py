"""DETRs that give a row for each query: a centre and size in 0..1, and classes. No NMS follows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from yolo_trt_ros.models.layout import Field, Head, Layout
from yolo_trt_ros.models.layouts.boxes_and_scores import pairs
from yolo_trt_ros.models.probed_outputs import MAX_CHOSEN_ROWS, Guess, ProbedOutputs, Table
from yolo_trt_ros.models.row_values import are_scores, are_whole, box_format_of, had_softmax


def guesses(probed: ProbedOutputs) -> Iterator[Guess]:
    tables = [table for table in probed.tables() if table.columns > 4]
    joined = [(table.between(0, 4), table.between(4)) for table in tables]
    for boxes, scores in joined if len(probed.outputs) == 1 else pairs(probed):
        if probed.description.layout == "detr" or _are_queries(probed, boxes, scores):
            yield _guess(probed, boxes, scores)


def _are_queries(probed: ProbedOutputs, boxes: Table, scores: Table) -> bool:
    is_dense = probed.is_cell_count(boxes.rows) or probed.is_cell_count(scores.columns + 4)
    are_centres = box_format_of(boxes.values) == "centre" and are_scores(boxes.values)
    return boxes.rows <= MAX_CHOSEN_ROWS and are_centres and not is_dense


def _guess(probed: ProbedOutputs, boxes: Table, scores: Table) -> Guess:
    values, is_apart = scores.values, boxes.first.tensor != scores.first.tensor
    head = Head(
        boxes.rows, boxes.first, scores.first, scores.columns,
        box_scale=probed.box_scale(boxes.values, usually_normalized=True),
    )  # fmt: skip
    classes: int | None = scores.columns
    # RT-DETR takes plain 0..1; RF-DETR and the first DETR normalise.
    usual, objection = "stretched", ""
    # The first DETR's last class is "nothing", which most of its queries find.
    ends_in_nothing = scores.columns > 1 and np.mean(values.argmax(1) == scores.columns - 1) > 0.5
    if not is_apart and scores.columns == 2 and are_whole(values[:, 1]):
        head = replace(head, score_columns=1, class_id=scores.first.column(1))
        classes, how = None, "a score and a class index"
    elif ends_in_nothing and (had_softmax(values) or np.median(values[:, -1]) > 1):
        softmax = 0 if had_softmax(values) else scores.columns
        head = replace(head, score_columns=scores.columns - 1, softmax_columns=softmax)
        classes, how, usual = scores.columns - 1, "classes, the last for nothing", "imagenet"
    elif are_scores(values):
        how = "class scores"
    elif is_apart and scores.first.column_step == 1:
        head = replace(
            head,
            rows=values.size,
            scores=Field(scores.first.tensor, 0, 1),
            score_columns=1,
            rows_per_box=scores.columns,
            logits=True,
        )
        is_rt_detr = "pred_boxes" in probed.outputs and probed.image.name != "input"
        how, usual = "logits, which count for each class", "stretched" if is_rt_detr else "imagenet"
    else:
        how, objection = "class scores", "its scores would lie outside 0..1"
    if box_format_of(boxes.values) == "corners":
        objection = "its boxes are corners"
    evidence = f"'{boxes.first.tensor}' has the boxes of {boxes.rows} queries, with {how}"
    layout = Layout("detr", (head,), classes, evidence, preprocessing=usual, needs_nms=False)
    return Guess(layout, objection=objection)
