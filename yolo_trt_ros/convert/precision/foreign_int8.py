"""INT8 files that other quantisers wrote. TensorRT takes only symmetric int8 Q/DQ, whereas ONNX
Runtime's defaults are a zero point, int32 biases, and often uint8."""

from __future__ import annotations

import numpy as np
from onnx import GraphProto, NodeProto

from yolo_trt_ros.convert.graph.editing import weights_of
from yolo_trt_ros.core.errors import InputError

_INTEGER_OPERATORS = ("QLinear", "ConvInteger", "MatMulInteger", "DynamicQuantize", "QGemm")
_Q_DQ = ("QuantizeLinear", "DequantizeLinear")


def refuse_integer_operators(graph: GraphProto) -> None:
    found = sorted({n.op_type for n in graph.node if n.op_type.startswith(_INTEGER_OPERATORS)})
    if found:
        raise InputError(
            f"the model is quantised with integer operators ({', '.join(found[:3])}), which "
            "TensorRT lacks; give the float model with precision int8 and `calibration`, or "
            "quantise it in the QDQ format"
        )


def tensorrt_takes(graph: GraphProto) -> bool:
    """Its constants must be initializers."""
    weights = weights_of(graph)

    def is_symmetric_int8(node: NodeProto) -> bool:
        zero = weights.get(node.input[2]) if len(node.input) > 2 else None
        if zero is not None:
            return zero.dtype == np.int8 and not zero.any() and not node.domain
        # Without a zero point, a stored tensor shows its type.
        stored = weights.get(node.input[0]) if node.op_type == "DequantizeLinear" else None
        return stored is None or stored.dtype == np.int8

    return all(is_symmetric_int8(node) for node in graph.node if node.op_type in _Q_DQ)


def real_range(node: NodeProto, weights: dict[str, np.ndarray]) -> tuple[float, float] | None:
    """What a Q or DQ node with one constant scale can hold."""
    scale, zero = (weights.get(name) for name in (*node.input, "")[1:3])
    if scale is None or zero is None or scale.size != 1 or zero.dtype.kind not in "iu":
        return None
    limits = np.iinfo(zero.dtype)
    return (limits.min - zero.item()) * scale.item(), (limits.max - zero.item()) * scale.item()


def symmetric_scales(graph: GraphProto) -> dict[str, float]:
    """For the tensors before each Q and after each DQ, an int8 scale that covers the same range."""
    weights, scales = weights_of(graph), {}
    for node in (node for node in graph.node if node.op_type in _Q_DQ):
        if held := real_range(node, weights):
            name = node.input[0] if node.op_type == "QuantizeLinear" else node.output[0]
            scales[name] = max(map(abs, held)) / 127
    return scales
