"""Cuts ONNX's NonMaxSuppression off a graph, so that our kernel does its work in the engine's
stead.

Its data-dependent shapes keep an engine out of a CUDA graph, and TensorRT-RTX cannot build them.
"""

from __future__ import annotations

import logging
import math
from contextlib import suppress
from dataclasses import replace

import onnx
from onnx import ModelProto, NodeProto

from yolo_trt_ros.backends.onnxruntime import OnnxRuntimeNetwork, open_session
from yolo_trt_ros.checks.engine import every_row
from yolo_trt_ros.checks.probe import probe_frame, probe_model
from yolo_trt_ros.convert.graph.editing import (
    Wiring,
    add_metadata,
    copied,
    inferred,
    keep_outputs,
    metadata_of,
    weights_of,
)
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.models.description import Description
from yolo_trt_ros.models.metadata import (
    OWN_NMS_KEY,
    PREPROCESSING_KEY,
    described_by,
    embed,
    literal,
)
from yolo_trt_ros.models.tensors import zeros_for
from yolo_trt_ros.runners.cpu.letterbox import input_tensor

log = logging.getLogger(__name__)
_SCORES_INPUT, _IOU_INPUT = 1, 3


def _decoded_rows(model: ModelProto, wiring: Wiring, nms: NodeProto) -> onnx.ValueInfoProto | None:
    """The first 3D tensor through which everything that the convolutions found reaches the NMS."""
    learned = {node.name for node in wiring.learned_convolutions()}
    candidates = wiring.box_arithmetic() & set(wiring.reach([nms], wiring.before))
    known = inferred(model)
    for node in model.graph.node:
        if node.name not in candidates or node.op_type != "Concat" or node.output[0] not in known:
            continue

        def around(later: NodeProto, cut: str = node.name) -> list[NodeProto]:
            return [n for n in wiring.before(later) if n.name != cut and n.op_type != "Shape"]

        rank = len(known[node.output[0]].type.tensor_type.shape.dim)
        if rank == 3 and learned.isdisjoint(wiring.reach([nms], around)):
            return known[node.output[0]]
    return None


def _has_corners(model: ModelProto, input_size: tuple[int, int] | None) -> bool:
    """Some exports make their head give corners for the NMS; then x2 > x1 in every cell."""
    network = OnnxRuntimeNetwork(model.SerializeToString(), input_size)
    rows = next(iter(network.run(zeros_for(network.inputs)).values()))[0]
    return len(rows) < rows.shape[1] and bool((rows[2:4] > rows[:2]).mean() > 0.99)


def _cut(model: ModelProto) -> tuple[ModelProto, NodeProto | None]:
    wiring = Wiring(model.graph)
    nms = next((node for node in model.graph.node if node.op_type == "NonMaxSuppression"), None)
    rows = _decoded_rows(model, wiring, nms) if nms else None
    if nms is None or rows is None:
        return model, None
    after = {name for node in wiring.reach([nms], wiring.after).values() for name in node.output}
    body = copied(model)
    keep_outputs(body.graph, [rows, *(o for o in model.graph.output if o.name not in after)])
    return body, nms


def _scores_differ(
    model: ModelProto, body: ModelProto, nms: NodeProto, input_size: tuple[int, int] | None
) -> bool:
    """Whether the graph scores in a way of its own, as by a square root, before its NMS."""
    with suppress(InputError):
        network = OnnxRuntimeNetwork(body.SerializeToString(), input_size)
        probed, scoring = probe_model(network, Description()), copied(model)
        feed = {probed.input.name: input_tensor(probe_frame(), probed.preprocessing, probed.input)}
        keep_outputs(
            scoring.graph, [onnx.helper.make_empty_tensor_value_info(nms.input[_SCORES_INPUT])]
        )
        (theirs,) = open_session(scoring.SerializeToString()).run(None, feed)
        ours = every_row(probed, network.run(feed)).scores.max()
        return bool(theirs.any() and not math.isclose(ours, theirs.max(), rel_tol=0.02))
    return False


def without_graph_nms(model: ModelProto, input_size: tuple[int, int] | None) -> ModelProto:
    """The graph up to its decoded rows, or whole if it has no NMS or ours cannot stand in."""
    body, nms = _cut(model)
    if nms is None:
        return model
    metadata = metadata_of(model)
    arguments = literal(metadata.get("args"))
    iou = (
        weights_of(model.graph).get(nms.input[_IOU_INPUT]) if len(nms.input) > _IOU_INPUT else None
    )
    description = replace(
        described_by(metadata),
        layout=None,
        box_format="corners" if _has_corners(body, input_size) else None,
        nms_iou=None if iou is None else round(iou.item(), 6),
        class_agnostic=isinstance(arguments, dict) and bool(arguments.get("agnostic_nms")),
    )
    metadata.pop("args", None)
    onnx.helper.set_model_props(body, {**metadata, **embed(description), OWN_NMS_KEY: "true"})
    if _scores_differ(model, body, nms, input_size):
        log.info("the graph keeps its own NMS, since it has its own way to score")
        note_likely_preprocessing(model, input_size)
        return model
    log.info("our NMS stands in for the graph's own, at its IoU of %s", description.nms_iou)
    return body


def note_likely_preprocessing(model: ModelProto, input_size: tuple[int, int] | None) -> None:
    """The graph's NMS may leave no row of a test picture to judge by, so its body is asked."""
    has_nms = any(node.op_type == "NonMaxSuppression" for node in model.graph.node)
    if has_nms and "stride" not in metadata_of(model) and (body := _cut(model)[0]) is not model:
        with suppress(InputError):
            network = OnnxRuntimeNetwork(body.SerializeToString(), input_size)
            likely = probe_model(network, Description()).layout.preprocessing
            add_metadata(model, {PREPROCESSING_KEY: likely})
