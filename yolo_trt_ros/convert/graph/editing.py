"""Small questions about, and edits of, an ONNX graph."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, numpy_helper

CONVOLUTIONS = ("Conv", "ConvTranspose")
_NORMALISATIONS = ("LayerNormalization", "ReduceMean")  # the latter before opset 17
STANDARD_DOMAINS = ("", "ai.onnx")


def copied(model: ModelProto) -> ModelProto:
    copy = ModelProto()
    copy.CopyFrom(model)
    return copy


def metadata_of(model: ModelProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in model.metadata_props}


def opset_of(model: ModelProto) -> int:
    return max((o.version for o in model.opset_import if o.domain in STANDARD_DOMAINS), default=0)


def add_metadata(model: ModelProto, entries: dict[str, str]) -> None:
    onnx.helper.set_model_props(model, {**metadata_of(model), **entries})


def replace_all(repeated: Sequence[object], items: Iterable[object]) -> None:
    """Set a repeated protobuf field, also from its own members."""
    kept = list(items)
    del repeated[:]  # type: ignore[attr-defined]
    repeated.extend(kept)  # type: ignore[attr-defined]


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    return (attribute.g for attribute in node.attribute if attribute.HasField("g"))


def all_inputs(node: NodeProto) -> list[str]:
    """With the outer tensors that the node's branches or loop body read."""
    inner = [name for g in subgraphs(node) for child in g.node for name in all_inputs(child)]
    return [name for name in (*node.input, *inner) if name]


def inferred(model: ModelProto) -> dict[str, onnx.ValueInfoProto]:
    return {
        value.name: value for value in onnx.shape_inference.infer_shapes(model).graph.value_info
    }


def inferred_shapes(model: ModelProto) -> dict[str, list[int]]:
    """A size that is not known is 0."""
    types = {name: value.type.tensor_type for name, value in inferred(model).items()}
    return {name: [each.dim_value for each in kind.shape.dim] for name, kind in types.items()}


def weights_of(graph: GraphProto) -> dict[str, np.ndarray]:
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}


def keep_outputs(graph: GraphProto, outputs: Iterable[onnx.ValueInfoProto]) -> None:
    """Make these the outputs, and drop whatever they do not need."""
    replace_all(graph.output, outputs)
    needed, nodes = {output.name for output in graph.output}, []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(all_inputs(node))
            nodes.append(node)
    replace_all(graph.node, reversed(nodes))
    constants = {tensor.name for tensor in graph.initializer}
    replace_all(graph.initializer, (t for t in graph.initializer if t.name in needed))
    replace_all(graph.input, (value for value in graph.input if value.name not in constants))
    del graph.value_info[:]


class Wiring:
    """Who makes and who reads each tensor. Nodes must have unique names."""

    def __init__(self, graph: GraphProto) -> None:
        self.graph = graph
        self.producer = {name: node for node in graph.node for name in node.output}
        self.consumers: dict[str, list[NodeProto]] = defaultdict(list)
        for node in graph.node:
            for name in all_inputs(node):
                self.consumers[name].append(node)

    def before(self, node: NodeProto) -> list[NodeProto]:
        return [self.producer[name] for name in all_inputs(node) if name in self.producer]

    def after(self, node: NodeProto) -> list[NodeProto]:
        return [consumer for name in node.output for consumer in self.consumers[name]]

    def reach(
        self,
        starts: Iterable[NodeProto],
        step: Callable[[NodeProto], list[NodeProto]],
        stop_at: Sequence[str] = (),
    ) -> dict[str, NodeProto]:
        """The starts and all that `step` leads to, going no further than a `stop_at` operator."""
        found = {node.name: node for node in starts}
        todo = list(found.values())
        while todo:
            for node in step(todo.pop()):
                if node.name not in found:
                    found[node.name] = node
                    todo += [] if node.op_type in stop_at else [node]
        return found

    def learned_convolutions(self) -> list[NodeProto]:
        """All but the DFL's, whose fixed weights 0, 1, 2... are box arithmetic."""
        shapes = {tensor.name: tuple(tensor.dims) for tensor in self.graph.initializer}

        def is_dfl(node: NodeProto) -> bool:
            follows_softmax = any(
                earlier.op_type == "Softmax"
                for near in self.before(node)
                for earlier in (near, *self.before(near))
            )
            return follows_softmax and shapes.get(node.input[1], (0,))[0] == 1

        return [n for n in self.graph.node if n.op_type in CONVOLUTIONS and not is_dfl(n)]

    def box_arithmetic(self) -> set[str]:
        """The nodes after the last learned convolutions; in a vision transformer, which has only
        one, its heads, which follow the last normalisation."""
        if len(learned := self.learned_convolutions()) == 1:
            learned += [n for n in self.graph.node if n.op_type in _NORMALISATIONS]
        body = self.reach(learned, self.before)
        return {node.name for node in self.graph.node} - set(body)
