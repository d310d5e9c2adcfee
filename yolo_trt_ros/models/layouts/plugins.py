"""The outputs of the decoding plugins of tensorrt_demos and tensorrtx."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from yolo_trt_ros.models.layout import Field, Head, Layout
from yolo_trt_ros.models.probed_outputs import Guess, ProbedOutputs
from yolo_trt_ros.models.row_values import (
    are_scores,
    are_whole,
    box_format_of,
)

RECORDS = 1000


def tensorrt_demos(probed: ProbedOutputs) -> Iterator[Guess]:
    """A flat list of x, y, w, h, objectness, class, score."""
    if len(probed.outputs) != 1:
        return
    for name, values in probed.per_image(4).items():
        if values.shape[1:] != (1, 1) or values.size % 7:
            continue
        rows, first = values.reshape(-1, 7), Field(name, 0, 7)
        head = Head(
            len(rows),
            box=first,
            box_format="top_left",
            box_scale=(probed.geometry.width, probed.geometry.height),
            objectness=first.column(4),
            class_id=first.column(5),
            scores=first.column(6),
        )
        evidence = f"'{name}' is a flat list of {len(rows)} times 7 values"
        plausible = are_whole(rows[:, 5]) and are_scores(rows[:, [4, 6]])
        yield Guess(
            Layout("tensorrt_demos", (head,), None, evidence, preprocessing="darknet"),
            objection="" if plausible else "its values are not box, objectness, class and score",
        )


def tensorrtx(probed: ProbedOutputs) -> Iterator[Guess]:
    """A count, then records that start with a box, a score and a class."""
    for name, values in probed.outputs.items() if len(probed.outputs) == 1 else ():
        if values.ndim < 2 or len(values) != probed.geometry.batch:
            continue
        flat = values[0].ravel()
        width, left_over = divmod(len(flat) - 1, RECORDS)
        if len(flat) != values.shape[1] or left_over or width < 6:
            continue
        rows = flat[1:].reshape(RECORDS, width)[: int(np.nan_to_num(flat[0]).clip(0, RECORDS))]
        # Its YOLOv5 and YOLOv7 name the output so; its later models give corners.
        usual = "centre" if name == "prob" else "corners"
        known = probed.description.box_format or box_format_of(rows[:, :4])
        first = Field(name, 1, width)
        head = Head(
            RECORDS,
            valid_rows=Field(name, 0, 0),
            box=first,
            box_format=known or usual,
            scores=first.column(4),
            class_id=first.column(5),
        )
        notes = (f"the boxes are assumed to have the format {usual}; `box_format` sets it",)
        layout = Layout(
            "tensorrtx",
            (head,),
            None,
            f"'{name}' is a count and {RECORDS} records of {width} values",
            preprocessing="tensorrtx",
            assumptions=() if known else notes,
        )
        is_plausible = are_whole(flat[:1]) and are_scores(rows[:, 4]) and are_whole(rows[:, 5])
        yield Guess(layout, objection="" if is_plausible else "its values are no such records")
