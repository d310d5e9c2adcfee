"""Boxes, scores and classes as three tensors, under any names.

EfficientNMS and BatchedNMS add a count. RT-DETR, D-FINE and DEIM do not, nor do exports that give
every cell.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from yolo_trt_ros.models.layout import DETECT, Field, Head, Layout
from yolo_trt_ros.models.probed_outputs import MAX_CHOSEN_ROWS, Guess, ProbedOutputs
from yolo_trt_ros.models.row_values import (
    are_scores,
    are_whole,
    box_format_of,
)

_WHICH_IS_WHICH = (
    "nothing tells the scores from the classes; give the outputs names that hold "
    "'score' and 'class'"
)


def _score_likeness(name: str, values: np.ndarray, is_integer: bool) -> tuple[int, ...]:
    """Sorts the scores after the classes: by type, then by name, then by the probe's values."""
    name = name.lower()
    by_name = any(word in name for word in ("score", "conf", "nms_2")) - any(
        word in name for word in ("class", "label", "nms_3")
    )
    return (not is_integer, by_name, not are_whole(values), are_scores(values))


def guesses(probed: ProbedOutputs) -> Iterator[Guess]:
    batch = probed.geometry.batch
    boxes = [name for name, values in probed.per_image(3).items() if values.shape[1] == 4]
    if len(probed.outputs) not in (3, 4) or len(boxes) != 1:
        return
    corners = probed.outputs[boxes[0]][0]
    others = {name: values for name, values in probed.outputs.items() if name != boxes[0]}
    counts = [n for n, values in others.items() if values.size == batch and n in probed.integers]
    counts = counts[: len(others) - 2]
    lists = [n for n, v in others.items() if n not in counts and v.size == batch * len(corners)]
    if len(lists) != 2 or len(counts) + 2 != len(others):
        return
    likeness = {
        name: _score_likeness(name, others[name], name in probed.integers) for name in lists
    }
    classes, scores = sorted(lists, key=likeness.__getitem__)
    head = Head(
        len(corners),
        box=Field(boxes[0], 0, 4),
        box_format="corners",
        box_scale=probed.box_scale(corners, usually_normalized=boxes[0].startswith("BatchedNMS")),
        scores=Field(scores, 0, 1),
        class_id=Field(classes, 0, 1),
    )
    evidence = f"boxes '{boxes[0]}', scores '{scores}', classes '{classes}'"
    if counts:
        head = replace(head, valid_rows=Field(counts[0], 0, 0))
        guess = _of_a_plugin(probed, head, corners, f"count '{counts[0]}', {evidence}")
    else:
        guess = _without_count(probed, head, corners, evidence)
        if not (are_scores(others[scores]) and are_whole(others[classes])):
            guess = replace(guess, objection="its lists are no scores and class indices")
    is_open = likeness[classes] == likeness[scores]
    yield replace(guess, question=_WHICH_IS_WHICH) if is_open else guess


def _of_a_plugin(probed: ProbedOutputs, head: Head, corners: np.ndarray, evidence: str) -> Guess:
    description, question = probed.description, ""
    has_whole_classes = head.class_id and head.class_id.tensor in probed.integers
    name = "efficient_nms" if has_whole_classes else "batched_nms"
    if description.layout in ("efficient_nms", "batched_nms"):
        name = description.layout
    is_tao = head.box.tensor.startswith("BatchedNMS")
    units_are_open = description.normalized is None and probed.box_units(corners) == "blank"
    if name == "batched_nms" and not is_tao and units_are_open:
        question = "BatchedNMS gives boxes in pixels or in 0..1; set `normalized: true` or `false`"
    usual = "tao" if is_tao else "ultralytics"
    return Guess(Layout(name, (head,), None, evidence, DETECT, usual, False), question=question)


def _without_count(probed: ProbedOutputs, head: Head, boxes: np.ndarray, evidence: str) -> Guess:
    head = replace(head, box_format=box_format_of(boxes) or "corners")
    if head.rows > MAX_CHOSEN_ROWS or probed.is_cell_count(head.rows):
        return Guess(Layout("deepstream", (head,), None, f"{evidence}, for every cell"))
    return Guess(Layout("detr", (head,), None, evidence, DETECT, "stretched", needs_nms=False))
