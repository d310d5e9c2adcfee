"""A static export at another input size.

Exporters bake the size into reshapes and into grids of cell positions. We follow the picture's two
sides through the graph, and rewrite those constants.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, TypeProto, helper, numpy_helper

from yolo_trt_ros.backends.onnxruntime import open_session
from yolo_trt_ros.convert.graph.editing import (
    add_metadata,
    copied,
    keep_outputs,
    opset_of,
    replace_all,
)
from yolo_trt_ros.core.compat import zip_equal
from yolo_trt_ros.core.errors import InputError, one_line
from yolo_trt_ros.models.tensors import InputGeometry, TensorSpec

_BROADCASTING = ("Add", "Sub", "Mul", "Div", "Pow", "Min", "Max", "Where", "Concat")
_NEVER_FOLDED = ("QuantizeLinear", "DequantizeLinear", "If", "Loop", "Scan")
_LARGEST_SHAPE = 16  # values; shape inference reads no larger constant


class Axis(NamedTuple):
    """Its length before and after. An unknown one, such as a dynamic batch, counts as 1."""

    old: int
    new: int
    factors: tuple[Axis, ...] = ()  # if axes were flattened into it
    runs: tuple[Axis, ...] = ()  # if axes were concatenated into it

    @property
    def changes(self) -> bool:
        return self.old != self.new


def _factors(axes: Iterable[Axis]) -> Iterator[Axis]:
    """Unchanged neighbours become one, since a reshape may divide them anew."""
    unchanged = 1
    for axis in (each for whole in axes for each in whole.factors or (whole,)):
        if axis.changes:
            yield from (Axis(unchanged, unchanged), axis)
        unchanged = 1 if axis.changes else unchanged * axis.old
    yield Axis(unchanged, unchanged)


def _split(axis: Axis, first: int) -> list[Axis]:
    """The shorter part is the architecture's constant, as the 2 of a space-to-depth."""
    kept = min(first, axis.old // first)
    if axis.old % first or axis.new % kept or axis.runs:
        raise ValueError("it does not divide the cells evenly")
    parts = [Axis(kept, kept), Axis(axis.old // kept, axis.new // kept)]
    return parts if kept == first else parts[::-1]


def _reshaped(axes: Sequence[Axis], old_shape: Sequence[int]) -> Iterator[Axis]:
    left = deque(_factors(axes))
    for length in old_shape:
        taken, missing = [], length
        while missing > 1:
            if missing % (axis := left.popleft()).old:
                axis, rest = _split(axis, missing)
                left.appendleft(rest)
            taken.append(axis)
            missing //= axis.old
        yield Axis(length, math.prod(each.new for each in taken), tuple(taken))


def _resampled(values: np.ndarray, axis: Axis) -> np.ndarray:
    """Along its first axis. It must be a grid: constant, or rising evenly with the cell."""
    if not axis.changes:
        return values
    if axis.runs:
        runs = np.split(values, list(accumulate(run.old for run in axis.runs))[:-1])
        return np.concatenate([_resampled(*each) for each in zip_equal(runs, axis.runs)])
    if axis.factors:
        cells = values.reshape(*(factor.old for factor in axis.factors), -1)
        for index, factor in enumerate(axis.factors):
            cells = _resampled(cells.swapaxes(0, index), factor).swapaxes(0, index)
        return cells.reshape(axis.new, *values.shape[1:])
    step = (values[-1].astype(float) - values[0]) / max(axis.old - 1, 1)
    line = values[0] + np.multiply.outer(np.arange(max(axis.old, axis.new)), step)
    if not np.allclose(line[: axis.old], values, atol=1e-5):
        raise ValueError("it holds a value of its own for each cell")
    return np.asarray(line[: axis.new], values.dtype)


def _shape(kind: TypeProto) -> list[int]:
    return [each.dim_value or 1 for each in kind.tensor_type.shape.dim]


class _Walk:
    """Goes through the nodes in order, with each tensor's type at both sizes."""

    def __init__(self, model: ModelProto, image: str, shape: Sequence[int]) -> None:
        self._model, self._opset = model, opset_of(model)
        self.old = {value.name: value.type for value in model.graph.input}
        self.new = {**self.old, image: TypeProto()}
        self.new[image].CopyFrom(self.old[image])
        for dimension, length in zip_equal(self.new[image].tensor_type.shape.dim, shape):
            if length > 0:
                dimension.dim_value = length
        self.constants: dict[str, onnx.TensorProto] = {}
        for tensor in model.graph.initializer:
            self._add(tensor)
        self._axes = {image: list(map(Axis, _shape(self.old[image]), _shape(self.new[image])))}

    def _add(self, tensor: onnx.TensorProto) -> None:
        self.constants[tensor.name] = tensor
        kind = helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
        self.old[tensor.name] = self.new[tensor.name] = kind

    def folds(self, node: NodeProto) -> bool:
        """Computes what depends only on constants and on the old size."""
        names = [name for name in dict.fromkeys(node.input) if name]
        known = [self.constants[name] for name in names if name in self.constants]
        if node.op_type == "Shape" and not known and names[0] in self.old:
            kind = self.old[names[0]].tensor_type
            if not (kind.shape.dim and all(each.dim_value for each in kind.shape.dim)):
                return False
            stand_in = np.zeros(_shape(self.old[names[0]]), bool)
            known = [numpy_helper.from_array(stand_in, names[0])]
        if len(known) < len(names) or node.op_type in _NEVER_FOLDED or node.domain:
            return False
        outputs = list(map(helper.make_empty_tensor_value_info, node.output))
        alone = helper.make_model(
            helper.make_graph([node], "constant", [], outputs, known),
            opset_imports=[helper.make_opsetid("", self._opset)],
            ir_version=max(self._model.ir_version, 4),
        )
        values = open_session(alone.SerializeToString(), threads=1).run(None, {})
        for name, value in zip_equal(node.output, values):
            self._add(numpy_helper.from_array(np.asarray(value), name))
        return True

    def _infer(self, node: NodeProto, types: dict[str, TypeProto]) -> None:
        names = [name for name in node.input if name]
        given = [self.constants[name] for name in names if name in self.constants]
        types.update(
            onnx.shape_inference.infer_node_outputs(
                onnx.defs.get_schema(node.op_type, self._opset, node.domain),
                node,
                {"": TypeProto(), **{name: types[name] for name in names}},
                {each.name: each for each in given if math.prod(each.dims) <= _LARGEST_SHAPE},
                opset_imports=list(self._model.opset_import),
            )
        )

    def _replace(self, node: NodeProto, index: int, values: Any) -> None:
        """Under a new name, since other nodes may share the constant."""
        node.input[index] = f"{node.output[0]}/resized_{index}"
        self._add(numpy_helper.from_array(np.asarray(values), node.input[index]))

    def _constant(self, node: NodeProto, index: int) -> np.ndarray:
        tensor = self.constants.get(node.input[index]) if index < len(node.input) else None
        return np.zeros(0, int) if tensor is None else numpy_helper.to_array(tensor)

    def _fit_grids(self, node: NodeProto, axes: Sequence[Axis], joined: int | None) -> None:
        for index in range(len(node.input)):
            values = grid = self._constant(node, index)
            for at in range(-min(values.ndim, len(axes)), 0):
                if axes[at].changes and values.shape[at] == axes[at].old and at != joined:
                    values = _resampled(values.swapaxes(0, at), axes[at]).swapaxes(0, at)
            if values is not grid:
                self._replace(node, index, values)

    def rewrite(self, node: NodeProto) -> None:
        with suppress(KeyError, onnx.defs.SchemaError):  # a plugin, or what follows one
            self._infer(node, self.old)
        if any(name not in self.old for name in node.output if name):
            return
        inputs = [self._axes[name] for name in node.input if name in self._axes]
        known = [axis for axes in inputs for axis in axes if axis.changes]
        joined = None
        if known and node.op_type in ("Reshape", "Flatten"):
            known = list(_reshaped(inputs[0], _shape(self.old[node.output[0]])))
            if (target := self._constant(node, 1)).size:
                self._replace(node, 1, np.where(target > 0, [a.new for a in known], target))
        elif known and node.op_type == "Resize" and (sizes := self._constant(node, 3)).size:
            self._replace(node, 3, [s * a.new // a.old for s, a in zip(sizes, inputs[0])])
        elif known and node.op_type in _BROADCASTING:
            if node.op_type == "Concat":
                joined = node.attribute[0].i % len(inputs[0]) - len(inputs[0])
                runs = tuple(axes[joined] for axes in inputs)
                known.append(Axis(sum(r.old for r in runs), sum(r.new for r in runs), (), runs))
            for axes in inputs:
                self._fit_grids(node, axes, joined)
        self._infer(node, self.new)
        by_lengths = {axis[:2]: axis for axis in reversed(known)}
        for name in filter(None, node.output):
            pairs = zip(_shape(self.old[name]), _shape(self.new[name]))
            self._axes[name] = [by_lengths.get(pair, Axis(*pair)) for pair in pairs]


def resized(model: ModelProto, image: TensorSpec, size: tuple[int, int]) -> ModelProto:
    """Activations keep their names, so calibration caches still apply. The result is unproven."""
    model, geometry = copied(model), InputGeometry.of(image)
    shape = InputGeometry(geometry.batch, geometry.channels, *size[::-1], geometry.channels_last)
    graph, walk, nodes = model.graph, _Walk(model, image.name, shape.shape), []
    for node in graph.node:
        try:
            if not walk.folds(node):
                walk.rewrite(node)
                nodes.append(node)
        except (ValueError, IndexError, onnx.shape_inference.InferenceError) as error:
            raise InputError(
                f"its {node.op_type} '{node.output[0]}' does not follow: {one_line(error, 200)}"
            ) from error
    replace_all(graph.node, nodes)
    inputs = [value for value in graph.input if value.name not in walk.constants]
    for value in (*inputs, *graph.output):
        if value.name in walk.new and _shape(walk.new[value.name]) != _shape(walk.old[value.name]):
            value.type.CopyFrom(walk.new[value.name])
    replace_all(graph.input, inputs)
    replace_all(graph.initializer, walk.constants.values())
    keep_outputs(graph, graph.output)
    model.ir_version = max(model.ir_version, 4)
    add_metadata(model, {"imgsz": str([size[1], size[0]])})
    return model
