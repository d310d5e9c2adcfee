"""Boxes and class scores in two tensors, as an NMS plugin takes them: YOLO-NAS, PP-YOLOE, SSD."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from yolo_trt_ros.models.layout import Field, Head, Layout
from yolo_trt_ros.models.probed_outputs import MAX_CHOSEN_ROWS, Guess, ProbedOutputs, Table
from yolo_trt_ros.models.row_values import are_scores, box_format_of, had_softmax


def pairs(probed: ProbedOutputs) -> Iterator[tuple[Table, Table]]:
    """The boxes and the scores, if those are the only outputs."""
    for table in probed.tables() if len(probed.outputs) == 2 else ():
        (name,) = set(probed.outputs) - {table.first.tensor}
        values = probed.outputs[name]
        for scores in (table, table.transposed()):
            if values.shape[1:] in ((scores.rows, 4), (scores.rows, 1, 4)):
                yield Table(Field(name, 0, 4), values[0].reshape(-1, 4)), scores
                break


def _without_background(scores: Table) -> Table:
    """Under a softmax, one column takes nearly every row. It stands for no object."""
    if scores.columns > 1 and had_softmax(scores.values):
        typical = np.median(scores.values, 0)
        if max(typical[0], typical[-1]) > 0.5:
            return scores.between(1) if typical[0] > 0.5 else scores.between(0, -1)
    return scores


def guesses(probed: ProbedOutputs) -> Iterator[Guess]:
    description = probed.description
    for boxes, columns in pairs(probed):
        scores = _without_background(columns)
        shown = box_format_of(boxes.values)
        head = Head(
            scores.rows,
            box=boxes.first,
            box_format=description.box_format or shown or "corners",
            box_scale=probed.box_scale(boxes.values),
            scores=scores.first,
            score_columns=scores.columns,
            logits=bool(description.logits),
        )
        objection = (
            "" if description.logits or are_scores(scores.values) else "no scores are in 0..1"
        )
        if shown not in ("", head.box_format):
            objection = f"its boxes have the format {shown}"
        evidence = f"{scores}, and '{boxes.first.tensor}' a box for each"
        # PP-YOLOE has the classes before the cells, and stretches.
        usual = "stretched" if scores.first.row_step == 1 < scores.columns else "ultralytics"
        if scores is not columns:
            usual, evidence = "ssd", f"{evidence}; the background's score is left out"
        elif not are_scores(scores.values) and np.median(scores.values[:, 0]) > 1:
            objection = (
                "its first score looks like the background's logit; export it with its softmax"
            )
        yield Guess(
            Layout("boxes_and_scores", (head,), scores.columns, evidence, preprocessing=usual),
            usual_rows=scores.rows > MAX_CHOSEN_ROWS
            or probed.is_cell_count(scores.rows)
            or bool(description.box_format),
            objection=objection,
            question=""
            if description.box_format or shown
            else "set `box_format: corners` or `centre`",
        )
