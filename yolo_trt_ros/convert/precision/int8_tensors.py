"""Which tensors of a graph are worth holding in INT8, and which of them must share a scale.

TensorRT is fast where INT8 runs on from one convolution to the next. Every float tensor between
them, and every change of scale, costs a layer that only converts.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Dict

from onnx import GraphProto, NodeProto

from yolo_trt_ros.convert.graph.editing import CONVOLUTIONS, Wiring

# What one step of each INT8 tensor is worth, by name. A tensor without a scale stays in float.
Scales = Dict[str, float]
_MOVERS = ("Concat", "MaxPool", "Resize", "Slice", "Split")
_ACTIVATIONS = (
    *("Add", "BatchNormalization", "Clip", "Div", "HardSigmoid", "HardSwish", "LeakyRelu"),
    *("Mish", "Mul", "Relu", "Sigmoid", "Softplus", "Tanh"),
)


def moved_inputs(node: NodeProto) -> list[str]:
    """The inputs whose values the node only moves about, so that rounding them changes nothing."""
    interpolates = any(a.name == "mode" and a.s != b"nearest" for a in node.attribute)
    if node.op_type not in _MOVERS or interpolates:
        return []
    return list(node.input if node.op_type == "Concat" else node.input[:1])


def is_grouped(convolution: NodeProto) -> bool:
    return any(a.name == "group" and a.i > 1 for a in convolution.attribute)


class Int8Tensors:
    """`fp32_layers` neither read nor write INT8."""

    def __init__(self, graph: GraphProto, fp32_layers: Collection[str] = ()) -> None:
        self.wiring = wiring = Wiring(graph)
        self._weight_shapes = {tensor.name: tensor.dims for tensor in graph.initializer}
        in_fp32 = (node for node in graph.node if node.name in fp32_layers)
        self._must_stay_float = {
            name for n in in_fp32 if n.op_type != "Shape" for name in (*n.input, *n.output)
        }
        self.convolutions = [
            node
            for node in wiring.learned_convolutions()
            if self._has_int8_kernel(node) and node.name not in fp32_layers
        ]
        self.groups = self._grouped()

    def _has_int8_kernel(self, node: NodeProto) -> bool:
        shape = self._weight_shapes.get(node.input[1])
        if shape is None or node.op_type == "Conv":
            return shape is not None
        return not (is_grouped(node) or shape[0] % 4 or shape[1] % 4)

    def _may_round(self, name: str) -> bool:
        return name not in self._must_stay_float and name not in self._weight_shapes

    def _grouped(self) -> list[list[str]]:
        """Each convolution's input, with all the tensors that its values were moved through."""
        group_of = {n.input[0]: [n.input[0]] for n in self.convolutions}
        group_of = {name: group for name, group in group_of.items() if self._may_round(name)}
        for node in reversed(self.wiring.graph.node):
            moved = moved_inputs(node)
            names = (*moved, *node.output)
            if moved and all(map(self._may_round, names)) and group_of.keys() & set(node.output):
                joined = list(dict.fromkeys(m for n in names for m in group_of.get(n, [n])))
                group_of.update(dict.fromkeys(joined, joined))
        made = (name for node in self.wiring.graph.node for name in (*node.input, *node.output))
        in_order = {id(group_of[name]): group_of[name] for name in made if name in group_of}
        return list(in_order.values())

    @property
    def between_layers(self) -> list[str]:
        return [name for group in self.groups for name in group]

    def within_activations(self, rounded: Collection[str]) -> list[str]:
        """From an INT8 convolution up to a rounded tensor. A builder that does not fuse that
        stretch into one kernel needs scales for it too."""
        wiring, between = self.wiring, set(self.between_layers)
        ends_rounded: set[str] = set()
        for node in reversed(wiring.graph.node):
            name = node.output[0]
            readers = [reader for reader in wiring.consumers[name] if reader.op_type != "Shape"]
            leads_on = readers and all(
                reader.op_type in _ACTIVATIONS
                and (reader.output[0] in rounded or reader.output[0] in ends_rounded)
                for reader in readers
            )
            if leads_on and name not in between and self._may_round(name):
                ends_rounded.add(name)
        found: list[str] = []
        for node in wiring.graph.node:
            is_step = node.op_type in (*CONVOLUTIONS, *_ACTIVATIONS)
            follows_int8 = any(name in rounded or name in found for name in node.input)
            if is_step and follows_int8 and node.output[0] in ends_rounded:
                found.append(node.output[0])
        return found

    def usable(self, scales: Mapping[str, float]) -> Scales:
        """Without the scales that would only cost accuracy, such as those of the heads' outputs."""
        rounded = [name for name in self.between_layers if scales.get(name)]
        names = (*rounded, *self.within_activations(set(rounded)))
        return {name: scales[name] for name in names if scales.get(name)}

    def covers_activations(self, scales: Scales) -> bool:
        """As our calibration and TensorRT's do. Q/DQ files name little but convolutions' inputs."""
        made = {node.output[0] for node in self.convolutions}
        wanted = made.intersection(self.within_activations(scales))
        return 2 * len(wanted & set(scales)) >= len(wanted)

    def shared(self, scales: Mapping[str, float]) -> Scales:
        """Each group gets the widest of its members' scales."""
        result = dict(scales)
        for group in self.groups:
            result.update(dict.fromkeys(group, max(scales.get(name, 0) for name in group)))
        return self.usable(result)
