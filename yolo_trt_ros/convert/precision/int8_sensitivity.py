"""Measures which layers INT8 harms most, and leaves just enough of them in float."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence

import numpy as np
from onnx import ModelProto

from yolo_trt_ros.backends.onnxruntime import open_session
from yolo_trt_ros.convert.precision.int8 import quantised_layers, restricted_to
from yolo_trt_ros.convert.precision.output_rows import Outputs, best_scores, box_sizes, every_row
from yolo_trt_ros.core.compat import zip_equal
from yolo_trt_ros.core.errors import FrameError
from yolo_trt_ros.models.model import Model
from yolo_trt_ros.system import progress

log = logging.getLogger(__name__)
# How much of the detections' score and overlap INT8 may cost; docs/precision.md gives its mAP.
ERROR_BUDGET = 0.10
JUDGING_PICTURES, RANKING_PICTURES = 12, 4
# Neighbours are judged together: it is quicker, and each float island costs two reformats.
MAX_GROUPS = 32
BEST_ROWS = 200


def _loss(model: Model | None, found: Outputs, expected: Outputs) -> tuple[float, float]:
    """What was lost, and how much there was."""
    if model is None:
        lost = sum(abs(found[name] - expected[name]).sum() for name in found)
        return float(lost), float(sum(abs(values).sum() for values in expected.values()))
    ours, theirs = every_row(model, found), every_row(model, expected)
    if model.layout.heads[0].class_id or len(ours.scores) != len(theirs.scores):
        # The graph chose these rows itself, so only their order is comparable.
        a, b = (best_scores(c, BEST_ROWS) for c in (ours, theirs))
        return float(2 * abs(a - b).sum()), float(b.sum())
    rows = np.argsort(-np.maximum(ours.scores, theirs.scores))[:BEST_ROWS]
    boxes, scores = theirs.boxes[rows], theirs.scores[rows]
    sizes = box_sizes(model, boxes)
    shifts = (abs(ours.boxes[rows] - boxes) / np.tile(sizes.clip(1), 2)).sum(1).clip(0, 1)
    return float((abs(ours.scores[rows] - scores) + scores * shifts).sum()), float(scores.sum())


def _error_meter(
    quantised: ModelProto, model: Model | None, inputs: Sequence[np.ndarray]
) -> Callable[[Sequence[str], int], float]:
    names = [output.name for output in quantised.graph.output]

    def run(layers: Sequence[str], batches: Sequence[np.ndarray]) -> list[Outputs]:
        session = open_session(restricted_to(quantised, set(layers)).SerializeToString())
        feeds = ({quantised.graph.input[0].name: images} for images in batches)
        return [dict(zip_equal(names, session.run(None, feed))) for feed in feeds]

    # The pictures with the most in them come first.
    pairs = sorted(zip_equal(inputs, run((), inputs)), key=lambda p: -_loss(model, p[1], p[1])[1])

    def error(layers: Sequence[str], pictures: int) -> float:
        found = run(layers, [images for images, _ in pairs[:pictures]])
        try:
            losses = [_loss(model, ours, pair[1]) for ours, pair in zip(found, pairs)]
        except FrameError:
            return np.inf
        lost, total = np.sum(losses, 0)
        return float(lost / max(total, 1e-9))

    return error


def spare_sensitive_layers(
    quantised: ModelProto, model: Model | None, inputs: Sequence[np.ndarray]
) -> ModelProto:
    layers, error = quantised_layers(quantised), _error_meter(quantised, model, inputs)
    if error(layers, JUDGING_PICTURES) <= ERROR_BUDGET:
        return quantised
    # Depthwise layers suffer far more than their neighbours, so they form groups of their own.
    grouped = {
        n.name for n in quantised.graph.node for a in n.attribute if a.name == "group" and a.i > 1
    }
    layers.sort(key=grouped.__contains__)
    size = -(-len(layers) // MAX_GROUPS)
    groups, harm = [layers[start : start + size] for start in range(0, len(layers), size)], []
    for group in groups:
        harm.append(error(group, RANKING_PICTURES))
        progress.report("finding sensitive layers", len(harm) / len(groups))
    ranked = [groups[index] for index in np.argsort(harm)[::-1]]

    def without_worst(count: int) -> list[str]:
        return [layer for group in ranked[count:] for layer in group]

    def is_enough(count: int) -> bool:
        return error(without_worst(count), JUDGING_PICTURES) <= ERROR_BUDGET

    spared, surely_enough = 1, len(ranked)
    while spared < surely_enough:
        if is_enough(middle := (spared + surely_enough) // 2):
            surely_enough = middle
        else:
            spared = middle + 1
    kept = set(without_worst(spared))
    names = ", ".join(layer for layer in layers if layer not in kept)
    log.warning("left in float, because INT8 harms them most: %s", names)
    return restricted_to(quantised, kept)
