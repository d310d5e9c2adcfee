"""Measures which tensors INT8 harms most, and leaves just enough of them in float."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Sequence
from itertools import chain

import numpy as np
from onnx import ModelProto

from yolo_trt_ros.backends.onnxruntime import open_session
from yolo_trt_ros.convert.precision.int8_tensors import Int8Tensors, Scales, is_grouped
from yolo_trt_ros.convert.precision.output_rows import Outputs, best_scores, box_sizes, every_row
from yolo_trt_ros.convert.precision.qdq import simulated
from yolo_trt_ros.core.compat import zip_equal
from yolo_trt_ros.core.errors import FrameError
from yolo_trt_ros.models.model import Model
from yolo_trt_ros.system import progress

log = logging.getLogger(__name__)
# How much of the detections' score and overlap INT8 may cost; docs/precision.md gives its mAP.
ERROR_BUDGET = 0.10
JUDGING_PICTURES, RANKING_PICTURES = 12, 4
# Neighbours are judged together: it is quicker, and each float island costs two reformats.
MAX_TRIALS = 32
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
    graph: ModelProto, tensors: Int8Tensors, model: Model | None, inputs: Sequence[np.ndarray]
) -> Callable[[Scales, int], float]:
    names = [output.name for output in graph.graph.output]

    def run(scales: Scales, batches: Sequence[np.ndarray]) -> list[Outputs]:
        session = open_session(simulated(graph, tensors, scales).SerializeToString())
        feeds = ({graph.graph.input[0].name: images} for images in batches)
        return [dict(zip_equal(names, session.run(None, feed))) for feed in feeds]

    # The pictures with the most in them come first.
    pairs = sorted(zip_equal(inputs, run({}, inputs)), key=lambda p: -_loss(model, p[1], p[1])[1])

    def error(scales: Scales, pictures: int) -> float:
        found = run(scales, [images for images, _ in pairs[:pictures]])
        try:
            losses = [_loss(model, ours, pair[1]) for ours, pair in zip(found, pairs)]
        except FrameError:
            return np.inf
        lost, total = np.sum(losses, 0)
        return float(lost / max(total, 1e-9))

    return error


def without_sensitive_tensors(
    graph: ModelProto,
    tensors: Int8Tensors,
    scales: Scales,
    model: Model | None,
    inputs: Sequence[np.ndarray],
) -> Scales:
    error = _error_meter(graph, tensors, model, inputs)
    if error(scales, JUDGING_PICTURES) <= ERROR_BUDGET:
        return scales

    def without(names: Iterable[str]) -> Scales:
        return tensors.usable({**scales, **dict.fromkeys(names, 0.0)})

    # Depthwise layers suffer far more than their neighbours, so they are judged apart from them.
    depthwise = {node.input[0] for node in tensors.convolutions if is_grouped(node)}
    groups = sorted(tensors.groups, key=lambda group: not depthwise.isdisjoint(group))
    size = -(-len(groups) // MAX_TRIALS)
    trials = [list(chain(*groups[start : start + size])) for start in range(0, len(groups), size)]
    harm = []
    for trial in trials:
        others = set(tensors.between_layers) - set(trial)
        harm.append(error(without(others), RANKING_PICTURES))
        progress.report("finding sensitive layers", len(harm) / len(trials))
    ranked = [trials[index] for index in np.argsort(harm)[::-1]]
    spared, surely_enough = 1, len(ranked)
    while spared < surely_enough:
        middle = (spared + surely_enough) // 2
        if error(without(chain(*ranked[:middle])), JUDGING_PICTURES) <= ERROR_BUDGET:
            surely_enough = middle
        else:
            spared = middle + 1
    kept = without(chain(*ranked[:spared]))
    names = ", ".join(node.name for node in tensors.convolutions if node.input[0] not in kept)
    log.warning("left in float, because INT8 harms them most: %s", names)
    return kept
