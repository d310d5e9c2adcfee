"""Writes INT8 scales into a graph as Q/DQ nodes: symmetric, with weights for each channel."""

from __future__ import annotations

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, helper, numpy_helper

from yolo_trt_ros.convert.graph.editing import (
    copied,
    keep_outputs,
    metadata_of,
    opset_of,
    replace_all,
    weights_of,
)
from yolo_trt_ros.convert.precision.fp32 import name_nodes
from yolo_trt_ros.convert.precision.int8_tensors import Int8Tensors, Scales, moved_inputs

PER_CHANNEL_OPSET = 13
_ROUNDED = "/Dequantized"


def _channel_scales(convolution: NodeProto, weights: np.ndarray) -> tuple[np.ndarray, int]:
    """One for each output channel, shaped to broadcast; and the axis of those channels."""
    axis = int(convolution.op_type == "ConvTranspose")
    others = tuple(k for k in range(weights.ndim) if k != axis)
    return (abs(weights).max(others, keepdims=True) / 127).clip(1e-12).astype(np.float32), axis


class _Writer:
    def __init__(self, model: ModelProto) -> None:
        self.model = copied(model)
        self._nodes: list[NodeProto] = []
        self._rounded: set[str] = set()

    def constant(self, name: str, values: np.ndarray) -> str:
        self.model.graph.initializer.append(numpy_helper.from_array(values, name))
        return name

    def rounded(self, name: str, scale: float | np.ndarray, **axis: int) -> str:
        """The tensor after a Q/DQ pair, which all its readers share."""
        if name not in self._rounded:
            self._rounded.add(name)
            settings = [
                self.constant(f"{name}/scale", np.array(scale, np.float32)),
                self.constant(f"{name}/zero", np.zeros(np.shape(scale), np.int8)),
            ]
            for operator, source, target in (
                ("QuantizeLinear", name, f"{name}/Quantized"),
                ("DequantizeLinear", f"{name}/Quantized", name + _ROUNDED),
            ):
                node = helper.make_node(operator, [source, *settings], [target], target)
                node.attribute.extend(helper.make_attribute(*entry) for entry in axis.items())
                self.add(node)
        return name + _ROUNDED

    def add(self, node: NodeProto) -> None:
        self._nodes.append(node)

    def finished(self) -> ModelProto:
        replace_all(self.model.graph.node, self._nodes)
        keep_outputs(self.model.graph, self.model.graph.output)
        return self.model


def _with_per_channel_opset(model: ModelProto) -> ModelProto:
    if opset_of(model) >= PER_CHANNEL_OPSET:
        return model
    newer = onnx.version_converter.convert_version(model, PER_CHANNEL_OPSET)
    name_nodes(newer.graph)
    helper.set_model_props(newer, metadata_of(model))
    return newer


def with_qdq(model: ModelProto, tensors: Int8Tensors, scales: Scales) -> ModelProto:
    """An activation gets no Q/DQ within it, so that TensorRT fuses it into its convolution."""
    writer, weights = _Writer(_with_per_channel_opset(model)), weights_of(model.graph)
    between = tensors.stored(scales)
    convolutions = {node.name for node in tensors.convolutions if node.input[0] in between}
    convolved = {node.input[0] for node in tensors.convolutions if node.name in convolutions}

    def int8_inputs(node: NodeProto) -> list[str]:
        if node.name in convolutions:
            return [node.input[0]]
        if node.op_type == "Add":
            return [name for name in node.input if name in between]
        moved = moved_inputs(node)
        keeps_scale = len({between.get(name) for name in (*moved, *node.output)}) == 1
        if node.op_type == "Concat" and node.output[0] in between:
            # What a convolution reads is rounded anyway, so no float copy need be made of it.
            scale = between[node.output[0]]
            return [name for name in moved if between.get(name) == scale or name in convolved]
        return [name for name in moved if keeps_scale and name in between]

    for node in writer.model.graph.node:
        wanted = int8_inputs(node)
        node.input[:] = [writer.rounded(n, between[n]) if n in wanted else n for n in node.input]
        if node.name in convolutions:
            channel_scales, axis = _channel_scales(node, weights[node.input[1]])
            node.input[1] = writer.rounded(node.input[1], channel_scales.ravel(), axis=axis)
        writer.add(node)
    return writer.finished()


def simulated(model: ModelProto, tensors: Int8Tensors, scales: Scales, on_dla: bool) -> ModelProto:
    """For ONNX Runtime. The weights stay floats, so that no integer kernel of the CPU adds errors
    of its own. A DLA rounds each convolution's own output too."""
    writer, weights = _Writer(model), weights_of(model.graph)
    writer.model.opset_import[0].version = max(opset_of(model), 10)
    convolutions = {node.name: node for node in tensors.convolutions if node.input[0] in scales}
    stored = set(tensors.stored(scales))
    if on_dla:
        stored.update(scales.keys() & {node.output[0] for node in convolutions.values()})
    for node in writer.model.graph.node:
        node.input[:] = [writer.rounded(n, scales[n]) if n in stored else n for n in node.input]
        if node.name in convolutions:
            steps, _ = _channel_scales(node, kernel := weights[node.input[1]])
            node.input[1] = writer.constant(f"{node.name}/kernel", np.rint(kernel / steps) * steps)
        writer.add(node)
    return writer.finished()
