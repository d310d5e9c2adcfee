"""Rewrites an FP32 graph so that chosen nodes compute in FP16. Inputs and outputs keep their
types."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from yolo_trt_ros.convert.graph.editing import (
    all_inputs,
    copied,
    keep_outputs,
    replace_all,
    weights_of,
)

# Operators whose float inputs and outputs all share one type. Resize's scales are the exception.
_HALF_OPERATORS = frozenset(
    [
        "Add",
        "AveragePool",
        "BatchNormalization",
        "Clip",
        "Concat",
        "Conv",
        "ConvTranspose",
        "DepthToSpace",
        "Div",
        "Flatten",
        "Gather",
        "Gemm",
        "GlobalAveragePool",
        "HardSigmoid",
        "HardSwish",
        "Identity",
        "LeakyRelu",
        "MatMul",
        "MaxPool",
        "Mish",
        "Mul",
        "Pad",
        "PRelu",
        "Relu",
        "Reshape",
        "Resize",
        "Sigmoid",
        "Slice",
        "Softmax",
        "Softplus",
        "SpaceToDepth",
        "Split",
        "Squeeze",
        "Sub",
        "Tanh",
        "Transpose",
        "Unsqueeze",
    ]
)
HALF_SUFFIX = "/fp16"


def tensors_of_type(model: ModelProto, data_type: int) -> set[str]:
    graph = onnx.shape_inference.infer_shapes(model).graph
    values = (*graph.input, *graph.value_info, *graph.output)
    names = {v.name for v in values if v.type.tensor_type.elem_type == data_type}
    return names | {t.name for t in graph.initializer if t.data_type == data_type}


def half_candidates(model: ModelProto) -> list[NodeProto]:
    """Float nodes that work on the picture's values. Arithmetic on shapes is left alone."""
    floats, from_picture = tensors_of_type(model, TensorProto.FLOAT), {model.graph.input[0].name}
    candidates = []
    for node in model.graph.node:
        if node.op_type not in ("Shape", "Size") and from_picture.intersection(all_inputs(node)):
            from_picture.update(node.output)
            if node.op_type in _HALF_OPERATORS and floats.issuperset((node.input[0], *node.output)):
                candidates.append(node)
    return candidates


def data_inputs(node: NodeProto) -> list[str]:
    return list(node.input[:1] if node.op_type == "Resize" else node.input)


def to_fp16(model: ModelProto, keep_fp32: Collection[str]) -> ModelProto:
    """A tensor's own name always means its FP32 form; casts are made where a reader needs one."""
    in_half = {node.name for node in half_candidates(model)} - set(keep_fp32)
    floats = tensors_of_type(model, TensorProto.FLOAT)
    model = copied(model)
    graph, weights = model.graph, weights_of(model.graph)
    nodes: list[NodeProto] = []
    have_half: set[str] = set()
    only_half: set[str] = set()

    def cast(source: str, target: str, to: int) -> None:
        nodes.append(helper.make_node("Cast", [source], [target], f"{target}/cast", to=to))

    def half_form(name: str) -> str:
        if name not in have_half and name in weights:
            with np.errstate(over="ignore"):
                values = weights[name].astype(np.float16)
            graph.initializer.append(numpy_helper.from_array(values, name + HALF_SUFFIX))
        elif name not in have_half:
            cast(name, name + HALF_SUFFIX, TensorProto.FLOAT16)
        have_half.add(name)
        return name + HALF_SUFFIX

    def restore(names: list[str]) -> None:
        for name in names:
            if name in only_half:
                cast(name + HALF_SUFFIX, name, TensorProto.FLOAT)
                only_half.remove(name)

    for node in graph.node:
        if node.name in in_half:
            for index, name in enumerate(data_inputs(node)):
                node.input[index] = half_form(name) if name in floats else name
            have_half.update(node.output)
            only_half.update(node.output)
            node.output[:] = [name + HALF_SUFFIX for name in node.output]
        elif node.op_type == "Shape" and node.input[0] in only_half:
            node.input[0] += HALF_SUFFIX
        restore(all_inputs(node))
        nodes.append(node)
    restore([output.name for output in graph.output])
    replace_all(graph.node, nodes)
    keep_outputs(graph, graph.output)
    return model
