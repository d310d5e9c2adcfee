"""YOLOv5-Lite: YOLOv5's rows, by stride, anchor and cell, with the boxes not decoded."""

from __future__ import annotations

from collections.abc import Iterator

from yolo_trt_ros.core.compat import zip_equal
from yolo_trt_ros.models.layout import Grid, Head, Layout
from yolo_trt_ros.models.layouts.grids import anchors_for
from yolo_trt_ros.models.probed_outputs import Guess, ProbedOutputs
from yolo_trt_ros.models.row_values import are_scores, stay_within_their_cells


def guesses(probed: ProbedOutputs) -> Iterator[Guess]:
    description = probed.description
    for table in probed.tables():
        strides, boxes = probed.strides_for(table.rows / 3), table.values[:, :4]
        if strides is None or table.columns < 6 or probed.extras()[1]:
            continue
        logits = (
            not are_scores(table.values[:, 4:])
            if description.logits is None
            else description.logits
        )
        if logits:
            is_relative = probed.box_units(boxes) == "offsets"
        else:
            is_relative = are_scores(boxes) and stay_within_their_cells(boxes)
        if not (is_relative or description.layout):
            continue
        anchors, notes, question = anchors_for(description, "YOLOv5", len(strides))
        heads, first = [], table.first
        for stride, (width, height), sizes in zip_equal(
            strides, probed.grid_sizes(strides), anchors
        ):
            for size in zip_equal(sizes[::2], sizes[1::2]):
                head = Head(
                    width * height,
                    box=first,
                    objectness=first.column(4),
                    scores=first.column(5),
                    score_columns=table.columns - 5,
                    logits=logits,
                    grid=Grid(width, (stride, stride), size, 2.0, "squared"),
                )
                heads.append(head)
                first = first.from_row(head.rows)
        evidence = f"{table}, 3 for each cell of strides {strides}, with boxes not decoded"
        layout = Layout(
            "yolov5_lite",
            tuple(heads),
            table.columns - 5,
            evidence,
            preprocessing="stretched",
            assumptions=notes,
        )
        objection = "" if is_relative else "its boxes are decoded already"
        yield Guess(layout, objection=objection, question=question)
