"""Lets 1x1 convolutions do the residual sums before them: W(a + b) = [W W][a; b].

In INT8, TensorRT runs a sum after an activation as a layer of its own, while a concat is free.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from onnx import ModelProto, NodeProto, helper, numpy_helper

from yolo_trt_ros.convert.graph.editing import (
    CONVOLUTIONS,
    Wiring,
    copied,
    inferred_shapes,
    keep_outputs,
)

# A sum passes over three tensors. Without it, each reader passes over one more.
MAX_READERS = 3


class _Folder:
    def __init__(self, model: ModelProto) -> None:
        self._graph, self._wiring = model.graph, Wiring(model.graph)
        self._weights = {tensor.name: tensor for tensor in model.graph.initializer}
        self._shapes = inferred_shapes(model)

    def _channels(self, name: str) -> int:
        """0 if unknown."""
        if (node := self._wiring.producer.get(name)) and _joins_channels(node):
            parts = [self._channels(part) for part in node.input]
            return sum(parts) if all(parts) else 0
        shape = self._shapes.get(name, ())
        return shape[1] if len(shape) == 4 else 0

    def _start(self, name: str, concat: NodeProto) -> int:
        return sum(map(self._channels, concat.input[: list(concat.input).index(name)]))

    def _is_pointwise(self, node: NodeProto) -> bool:
        if node.op_type != "Conv" or node.input[1] not in self._weights:
            return False
        is_shared = len(self._wiring.consumers[node.input[1]]) > 1
        shape = list(self._weights[node.input[1]].dims[1:])
        return not is_shared and shape == [self._channels(node.input[0]), 1, 1]

    def _readers(self, name: str, start: int = 0) -> Iterator[tuple[NodeProto | None, int]]:
        """Through concats: each 1x1 convolution, or None for another reader, and the channel at
        which it has the tensor."""
        if any(output.name == name for output in self._graph.output):
            yield None, start
        for node in self._wiring.consumers[name]:
            is_once = list(node.input).count(name) == 1
            if _joins_channels(node) and is_once:
                yield from self._readers(node.output[0], start + self._start(name, node))
            else:
                yield node if self._is_pointwise(node) else None, start

    def _is_residual(self, node: NodeProto) -> bool:
        """TensorRT fuses a sum with a convolution directly before it."""
        if node.op_type != "Add" or not all(map(self._channels, node.input)):
            return False
        first, second = (self._shapes[name] for name in node.input)
        before = {earlier.op_type for earlier in self._wiring.before(node)}
        return first == second and before.isdisjoint((*CONVOLUTIONS, "BatchNormalization"))

    def fold(self, node: NodeProto) -> None:
        if not self._is_residual(node):
            return
        name, width = node.output[0], self._channels(node.output[0])
        readers = list(self._readers(name))
        starts = {reader.input[1]: start for reader, start in readers if reader}
        if not 0 < len(starts) == len(readers) <= MAX_READERS:
            return
        concat, *others = self._wiring.consumers[name]
        # YOLOv8's blocks join the short cut anyway.
        joined = [part for part in node.input if part in concat.input and not others]
        for weights, start in starts.items():
            tensor = self._weights[weights]
            values = numpy_helper.to_array(tensor).copy()
            columns = values[:, start : start + width]
            if joined:
                at = start - self._start(name, concat) + self._start(joined[0], concat)
                values[:, at : at + width] += columns
            else:
                values = np.concatenate([values[:, :start], columns, values[:, start:]], 1)
            tensor.CopyFrom(numpy_helper.from_array(values, weights))
        if joined:
            other = node.input[1 - list(node.input).index(joined[0])]
            concat.input[list(concat.input).index(name)] = other
            del node.input[:]
        else:
            node.CopyFrom(helper.make_node("Concat", node.input, [name], node.name, axis=1))
        self._wiring = Wiring(self._graph)


def _joins_channels(node: NodeProto) -> bool:
    return node.op_type == "Concat" and node.attribute[0].i == 1


def with_folded_sums(model: ModelProto) -> ModelProto:
    model = copied(model)
    folder = _Folder(model)
    # From the last, since a sum can go only once the next one has.
    for node in reversed(model.graph.node):
        folder.fold(node)
    keep_outputs(model.graph, model.graph.output)
    return model
