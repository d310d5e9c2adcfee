"""Cuts ONNX's NonMaxSuppression off a graph, so that our kernel does its work in the engine's
stead.

Its data-dependent shapes keep an engine out of a CUDA graph, and TensorRT-RTX cannot build them.
"""

from __future__ import annotations

import logging
from dataclasses import replace

import onnx
from onnx import ModelProto, NodeProto

from yolo_trt_ros.backends.onnxruntime import OnnxRuntimeNetwork
from yolo_trt_ros.convert.graph.editing import Wiring, copied, keep_outputs, metadata_of, weights_of
from yolo_trt_ros.models.metadata import OWN_NMS_KEY, described_by, embed, literal
from yolo_trt_ros.models.tensors import zeros_for

log = logging.getLogger(__name__)
_IOU_INPUT = 3


def _decoded_rows(model: ModelProto, wiring: Wiring, nms: NodeProto) -> onnx.ValueInfoProto | None:
    """The first 3D tensor through which everything that the convolutions found reaches the NMS."""
    learned = {node.name for node in wiring.learned_convolutions()}
    candidates = wiring.box_arithmetic() & set(wiring.reach([nms], wiring.before))
    inferred = {
        value.name: value for value in onnx.shape_inference.infer_shapes(model).graph.value_info
    }
    for node in model.graph.node:
        if (
            node.name not in candidates
            or node.op_type != "Concat"
            or node.output[0] not in inferred
        ):
            continue

        def around(later: NodeProto, cut: str = node.name) -> list[NodeProto]:
            return [n for n in wiring.before(later) if n.name != cut and n.op_type != "Shape"]

        rank = len(inferred[node.output[0]].type.tensor_type.shape.dim)
        if rank == 3 and learned.isdisjoint(wiring.reach([nms], around)):
            return inferred[node.output[0]]
    return None


def _has_corners(model: ModelProto, input_size: tuple[int, int] | None) -> bool:
    """Some exports make their head give corners for the NMS; then x2 > x1 in every cell."""
    network = OnnxRuntimeNetwork(model.SerializeToString(), input_size)
    rows = next(iter(network.run(zeros_for(network.inputs)).values()))[0]
    return len(rows) < rows.shape[1] and bool((rows[2:4] > rows[:2]).mean() > 0.99)


def without_graph_nms(model: ModelProto, input_size: tuple[int, int] | None) -> ModelProto:
    """The graph up to its decoded rows, or unchanged if it has no NMS or no such tensor."""
    wiring = Wiring(model.graph)
    nms = next((node for node in model.graph.node if node.op_type == "NonMaxSuppression"), None)
    rows = _decoded_rows(model, wiring, nms) if nms else None
    if nms is None or rows is None:
        return model
    after = {name for node in wiring.reach([nms], wiring.after).values() for name in node.output}
    body = copied(model)
    keep_outputs(body.graph, [rows, *(o for o in model.graph.output if o.name not in after)])
    metadata = metadata_of(model)
    arguments = literal(metadata.get("args"))
    iou = (
        weights_of(model.graph).get(nms.input[_IOU_INPUT]) if len(nms.input) > _IOU_INPUT else None
    )
    said = replace(
        described_by(metadata),
        layout=None,
        box_format="corners" if _has_corners(body, input_size) else None,
        nms_iou=None if iou is None else round(iou.item(), 6),
        class_agnostic=isinstance(arguments, dict) and bool(arguments.get("agnostic_nms")),
    )
    metadata.pop("args", None)
    onnx.helper.set_model_props(body, {**metadata, **embed(said), OWN_NMS_KEY: "true"})
    log.info("our NMS stands in for the graph's own, at its IoU of %s", said.nms_iou)
    return body
