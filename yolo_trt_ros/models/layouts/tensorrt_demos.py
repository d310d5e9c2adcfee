"""The yolo_layer plugin of tensorrt_demos: a flat list of x, y, w, h, objectness, class, score."""

from __future__ import annotations

from collections.abc import Iterator

from yolo_trt_ros.models.layout import Field, Head, Layout
from yolo_trt_ros.models.probed_outputs import Guess, ProbedOutputs
from yolo_trt_ros.models.row_values import (
    are_scores,
    are_whole,
)


def guesses(probed: ProbedOutputs) -> Iterator[Guess]:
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
