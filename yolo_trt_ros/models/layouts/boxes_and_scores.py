"""Boxes and class scores in two tensors: what an NMS plugin takes in."""

from __future__ import annotations

from collections.abc import Iterator

from yolo_trt_ros.models.layout import Field, Head, Layout
from yolo_trt_ros.models.probed_outputs import ProbedOutputs, Reading, are_scores


def readings(probed: ProbedOutputs) -> Iterator[Reading]:
    said = probed.description
    if len(probed.outputs) != 2:
        return
    for scores in probed.tables():
        (name,) = set(probed.outputs) - {scores.first.tensor}
        if probed.outputs[name].shape[1:] not in ((scores.rows, 4), (scores.rows, 1, 4)):
            continue
        boxes = probed.outputs[name][0].reshape(-1, 4)
        head = Head(
            scores.rows,
            box=Field(name, 0, 4),
            box_format=said.box_format or "corners",
            box_scale=probed.box_scale(boxes),
            scores=scores.first,
            score_columns=scores.columns,
            logits=bool(said.logits),
        )
        evidence = f"{scores}, and '{name}' a box for each"
        yield Reading(
            Layout("boxes_and_scores", (head,), scores.columns, evidence),
            objection="" if said.logits or are_scores(scores.values) else "no scores are in 0..1",
            question="" if said.box_format else "set `box_format: corners` or `centre`",
        )
