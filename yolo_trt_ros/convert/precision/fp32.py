"""Any graph as a plain FP32 graph: the form that every precision starts from.

Of other quantisers' files, TensorRT takes only symmetric int8 Q/DQ. ONNX Runtime's defaults are a
zero point, int32 biases, and often uint8.
"""

from __future__ import annotations

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from yolo_trt_ros.convert.graph.editing import (
    CONVOLUTIONS,
    copied,
    keep_outputs,
    opset_of,
    replace_all,
    subgraphs,
    weights_of,
)
from yolo_trt_ros.core.errors import InputError

_INTEGER_OPERATORS = ("QLinear", "ConvInteger", "MatMulInteger", "DynamicQuantize", "QGemm")
_Q_DQ = ("QuantizeLinear", "DequantizeLinear")
# Their results have either sign, so a range from 0 after one stands for an activation.
_BEFORE_ACTIVATIONS = ("Conv", "ConvTranspose", "Gemm", "MatMul", "Add", "BatchNormalization")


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


def is_quantised(model: ModelProto) -> bool:
    return any(node.op_type == "DequantizeLinear" for node in model.graph.node)


def to_fp32(model: ModelProto, keep_quantisation: bool = False) -> ModelProto:
    """Also gives every node a unique name, and makes every constant an initializer."""
    model = copied(model)
    graph = model.graph
    _widen(graph)
    _lift_constants(graph)
    if not keep_quantisation:
        _drop_quantisation(graph, opset_of(model))
    _bypass_float_casts(graph)
    keep_outputs(graph, graph.output)
    name_nodes(graph)
    # Initializers need not be listed as inputs from this version on.
    model.ir_version = max(model.ir_version, 4)
    return model


def name_nodes(graph: GraphProto) -> None:
    taken: set[str] = set()
    for index, node in enumerate(graph.node):
        if not node.name or node.name in taken:
            node.name = f"{node.op_type}_{index}_{node.output[0]}"
        taken.add(node.name)


def _widen_tensor(tensor: TensorProto) -> None:
    if tensor.data_type == TensorProto.FLOAT16:
        values = numpy_helper.to_array(tensor).astype(np.float32)
        tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))


def _widen(graph: GraphProto) -> None:
    for tensor in graph.initializer:
        _widen_tensor(tensor)
    for value in (*graph.input, *graph.output, *graph.value_info):
        if value.type.tensor_type.elem_type == TensorProto.FLOAT16:
            value.type.tensor_type.elem_type = TensorProto.FLOAT
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("t"):
                _widen_tensor(attribute.t)
            elif attribute.name in ("to", "dtype") and attribute.i == TensorProto.FLOAT16:
                attribute.i = TensorProto.FLOAT
        for subgraph in subgraphs(node):
            _widen(subgraph)


def _lift_constants(graph: GraphProto) -> None:
    outputs = {output.name for output in graph.output}

    def is_liftable(node: NodeProto) -> bool:
        is_tensor = node.op_type == "Constant" and node.attribute[0].name == "value"
        return is_tensor and node.output[0] not in outputs

    for node in filter(is_liftable, graph.node):
        graph.initializer.append(node.attribute[0].t)
        graph.initializer[-1].name = node.output[0]
    replace_all(graph.node, (node for node in graph.node if not is_liftable(node)))


def _restore_activation(
    graph: GraphProto, node: NodeProto, source: str, highest: float, opset: int
) -> None:
    """ONNX Runtime's quantiser removes a ReLU or ReLU6, and lets a range from 0 do its work."""
    restored = helper.make_node("Relu", [source], node.output, node.name)
    if abs(highest - 6) < 1e-3 and opset >= 11:
        restored.op_type = "Clip"
        for name, limit in (("low", 0), ("high", 6)):
            restored.input.append(f"{node.output[0]}/{name}")
            value = np.array(limit, np.float32)
            graph.initializer.append(numpy_helper.from_array(value, restored.input[-1]))
    node.CopyFrom(restored)


def _drop_quantisation(graph: GraphProto, opset: int) -> None:
    weights = weights_of(graph)
    quantised = {n.output[0]: n.input[0] for n in graph.node if n.op_type == "QuantizeLinear"}
    makers = {name: node.op_type for node in graph.node for name in node.output}
    for node in graph.node:
        if node.op_type != "DequantizeLinear":
            continue
        source = quantised.get(node.input[0])
        held = real_range(node, weights)
        if source and held and held[0] == 0 and makers.get(source) in _BEFORE_ACTIVATIONS:
            _restore_activation(graph, node, source, held[1], opset)
            continue
        if source is None and all(name in weights for name in node.input):
            stored, scale, zero = (*(weights[name] for name in node.input), np.zeros(()))[:3]
            axis = next((a.i for a in node.attribute if a.name == "axis"), 1)
            shape = [-1 if k == axis % stored.ndim else 1 for k in range(stored.ndim)]
            scale, zero = (v.reshape(shape if v.size > 1 else ()) for v in (scale, zero))
            source = f"{node.output[0]}/float"
            real = ((stored.astype(np.float32) - zero) * scale).astype(np.float32)
            graph.initializer.append(numpy_helper.from_array(real, source))
        if source:
            node.CopyFrom(helper.make_node("Identity", [source], node.output, node.name))


def _bypass_float_casts(graph: GraphProto) -> None:
    """Let readers skip copies and FP32-to-FP32 casts, so that weights feed their layers
    directly."""
    floats = {t.name for t in graph.initializer if t.data_type == TensorProto.FLOAT}
    origin: dict[str, str] = {}
    for node in graph.node:
        node.input[:] = [origin.get(name, name) for name in node.input]
        to_float = any(a.name == "to" and a.i == TensorProto.FLOAT for a in node.attribute)
        if node.op_type == "Identity" or (to_float and node.input[0] in floats):
            origin[node.output[0]] = node.input[0]


_HALF_STEP, _KEPT_BITS = np.uint32(0x1000), np.uint32(0xFFFFE000)


def with_rounded_weights(model: ModelProto) -> ModelProto:
    """TensorRT-RTX multiplies FP32 as TF32, and cuts the 13 spare bits off. That shrinks every
    layer's output a little, which adds up; rounding first does not."""
    model = copied(model)
    kernels = {node.input[1] for node in model.graph.node if node.op_type in CONVOLUTIONS}
    for tensor in model.graph.initializer:
        if tensor.name in kernels and tensor.data_type == TensorProto.FLOAT:
            bits = (numpy_helper.to_array(tensor).view(np.uint32) + _HALF_STEP) & _KEPT_BITS
            tensor.CopyFrom(numpy_helper.from_array(bits.view(np.float32), tensor.name))
    return model
