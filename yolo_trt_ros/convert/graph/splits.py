"""Removes the splits whose parts are only joined again. TensorRT copies each part, twice."""

from __future__ import annotations

from typing import Dict, NamedTuple

import numpy as np
from onnx import ModelProto, NodeProto, helper, numpy_helper

from yolo_trt_ros.convert.graph.editing import (
    Wiring,
    copied,
    inferred_shapes,
    keep_outputs,
    opset_of,
    replace_all,
    weights_of,
)
from yolo_trt_ros.core.compat import zip_equal

Weights = Dict[str, np.ndarray]


class _Quadratic(NamedTuple):
    """a * part ** 2 + b * part + c"""

    part: str
    a: np.ndarray
    b: np.ndarray
    c: np.ndarray


def _axis(node: NodeProto) -> int:
    return int(next((a.i for a in node.attribute if a.name == "axis"), 0))


def _as_quadratic(name: str, wiring: Wiring, weights: Weights) -> _Quadratic | None:
    """The tensor in terms of a split's part, if only constants were applied to that."""
    node = wiring.producer.get(name)
    if node and node.op_type == "Split":
        return _Quadratic(name, np.zeros(()), np.ones(()), np.zeros(()))
    if not node or node.op_type not in ("Add", "Sub", "Mul", "Pow") or node.input[1] not in weights:
        return None
    if (inner := _as_quadratic(node.input[0], wiring, weights)) is None:
        return None
    (part, a, b, c), constant = inner, weights[node.input[1]].astype(float)
    if node.op_type == "Mul":
        return _Quadratic(part, a * constant, b * constant, c * constant)
    if node.op_type == "Pow":
        is_square = (constant == 2).all() and not a.any()
        return _Quadratic(part, b * b, 2 * b * c, c * c) if is_square else None
    return _Quadratic(part, a, b, c + constant if node.op_type == "Add" else c - constant)


def _joined(terms: list[np.ndarray], shapes: list[list[int]], axis: int) -> np.ndarray:
    """Without the axes along which nothing changes, since those broadcast."""
    whole = np.concatenate([np.broadcast_to(*pair) for pair in zip_equal(terms, shapes)], axis)
    for each in range(whole.ndim):
        if (whole == (first := whole.take([0], each))).all():
            whole = first
    return whole.astype(np.float32)


def _with_one_pass_decode(model: ModelProto) -> ModelProto:
    """YOLOv5 splits its rows to scale the boxes. One polynomial over whole rows does the same."""
    model = copied(model)
    graph, wiring, weights = model.graph, Wiring(model.graph), weights_of(model.graph)
    # Of the tensors whose sizes are all known, but for the batch.
    sizes = inferred_shapes(model)
    shape_of = {name: [max(s[0], 1), *s[1:]] for name, s in sizes.items() if s and all(s[1:])}

    def rewritten(node: NodeProto) -> list[NodeProto]:
        found = [_as_quadratic(n, wiring, weights) for n in node.input if node.op_type == "Concat"]
        parts = [part for part in found if part and part.part in shape_of]
        if not any(part.a.any() for part in parts) or len(parts) < len(found):
            return [node]
        split, shapes = wiring.producer[parts[0].part], [shape_of[part.part] for part in parts]
        axis = _axis(node) % len(shapes[0])
        if [p.part for p in parts] != list(split.output) or _axis(split) % len(shapes[0]) != axis:
            return [node]
        if any(shape_of.get(n) != s for n, s in zip_equal(node.input, shapes)) or axis == 0:
            return [node]
        rows, name = split.input[0], node.output[0]
        for term in "abc":
            values = _joined([getattr(part, term) for part in parts], shapes, axis)
            graph.initializer.append(numpy_helper.from_array(values, f"{name}/{term}"))
        steps = (
            ("Mul", rows, f"{name}/a", f"{name}/1"),
            ("Add", f"{name}/1", f"{name}/b", f"{name}/2"),
            ("Mul", f"{name}/2", rows, f"{name}/3"),
            ("Add", f"{name}/3", f"{name}/c", name),
        )
        return [helper.make_node(op, [x, y], [made], made) for op, x, y, made in steps]

    replace_all(graph.node, [new for node in graph.node for new in rewritten(node)])
    return model


def _concatenate_whole_tensors(model: ModelProto) -> None:
    """YOLOv8's blocks join both halves of a split, which are the tensor that was split."""
    wiring = Wiring(model.graph)
    for concat in (node for node in model.graph.node if node.op_type == "Concat"):
        split = wiring.producer.get(concat.input[0])
        if split and split.op_type == "Split" and _axis(split) == _axis(concat):
            count = len(split.output)
            if list(concat.input[:count]) == list(split.output) and len(concat.input) > count:
                concat.input[:] = [split.input[0], *concat.input[count:]]


def _slice_what_is_still_read(model: ModelProto) -> None:
    """From its second run on, ONNX Runtime 1.18 corrupts an FP16 graph with an unread part."""
    graph, wiring = model.graph, Wiring(model.graph)
    shapes = inferred_shapes(model)
    outputs = {output.name for output in graph.output}
    for split in (node for node in graph.node if node.op_type == "Split"):
        read = [
            k for k, name in enumerate(split.output) if wiring.consumers[name] or name in outputs
        ]
        sizes = [shapes[name][_axis(split)] if shapes.get(name) else 0 for name in split.output]
        if len(read) == 1 < len(sizes) and all(sizes) and opset_of(model) >= 10:
            name, start = split.output[read[0]], sum(sizes[: read[0]])
            bounds = {"start": start, "end": start + sizes[read[0]], "axis": _axis(split)}
            for key, value in bounds.items():
                graph.initializer.append(
                    numpy_helper.from_array(np.array([value]), f"{name}/{key}")
                )
            inputs = [split.input[0], *(f"{name}/{key}" for key in bounds)]
            split.CopyFrom(helper.make_node("Slice", inputs, [name], split.name))


def without_rejoined_splits(model: ModelProto) -> ModelProto:
    model = _with_one_pass_decode(model)
    _concatenate_whole_tensors(model)
    _slice_what_is_still_read(model)
    keep_outputs(model.graph, model.graph.output)
    return model
