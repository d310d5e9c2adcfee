"""A static export at another input size.

Exporters bake the size into reshapes and into grids of cell positions. We follow the picture's two
sides through the graph, and rewrite those constants.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, TensorProto, TypeProto, helper, numpy_helper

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
    """Its length before and after. An unknown one counts as 1."""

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


class _Tensors:
    """What is known of a graph's tensors at one input size, with a batch of 1 if that is open."""

    def __init__(self, model: ModelProto, image: TensorSpec) -> None:
        self._model, self._opset = model, opset_of(model)
        self.types = {value.name: value.type for value in model.graph.input}
        kind = self.types[image.name].tensor_type.elem_type
        self.types[image.name] = helper.make_tensor_type_proto(kind, list(map(abs, image.shape)))
        self.values: dict[str, TensorProto] = {}
        for tensor in model.graph.initializer:
            self.add(tensor)

    def add(self, tensor: TensorProto) -> None:
        self.values[tensor.name] = tensor
        self.types[tensor.name] = helper.make_tensor_type_proto(tensor.data_type, tensor.dims)

    def shape(self, name: str) -> list[int]:
        return [each.dim_value or 1 for each in self.types[name].tensor_type.shape.dim]

    def evaluate(self, node: NodeProto) -> bool:
        """False unless it depends only on constants and shapes."""
        names = [name for name in dict.fromkeys(node.input) if name]
        known = [self.values[name] for name in names if name in self.values]
        if node.op_type == "Shape" and not known and names[0] in self.types:
            lengths = self.types[names[0]].tensor_type.shape.dim
            if lengths and all(each.dim_value for each in lengths):
                known = [numpy_helper.from_array(np.zeros(self.shape(names[0]), bool), names[0])]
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
            self.add(numpy_helper.from_array(np.asarray(value), name))
        return True

    def infer(self, node: NodeProto) -> None:
        names = [name for name in node.input if name]
        given = [self.values[name] for name in names if name in self.values]
        if node.op_type == "Resize":  # onnx 1.17 takes omitted scales for given, unless empty
            given.append(numpy_helper.from_array(np.zeros(0, np.float32)))
        self.types.update(
            onnx.shape_inference.infer_node_outputs(
                onnx.defs.get_schema(node.op_type, self._opset, node.domain),
                node,
                {"": TypeProto(), **{name: self.types[name] for name in names}},
                {each.name: each for each in given if math.prod(each.dims) <= _LARGEST_SHAPE},
                opset_imports=list(self._model.opset_import),
            )
        )


class _Walk:
    """Goes through the nodes in order, at both sizes."""

    def __init__(self, model: ModelProto, image: TensorSpec, shape: tuple[int, ...]) -> None:
        self.old, self.new = _Tensors(model, image), _Tensors(model, replace(image, shape=shape))
        self.constants = dict(self.old.values)
        self._has_open_batch = image.shape[0] < 0
        self.axes = {image.name: list(map(Axis, map(abs, image.shape), map(abs, shape)))}

    def _add(self, tensor: TensorProto) -> None:
        self.constants[tensor.name] = tensor
        self.old.add(tensor)
        self.new.add(tensor)

    def keeps(self, node: NodeProto) -> bool:
        """Constants are folded. So is arithmetic on shapes, unless it follows an open batch."""
        if not self.old.evaluate(node):
            self._rewrite(node)
            return True
        if self._has_open_batch and not self.constants.keys() >= set(filter(None, node.input)):
            self.new.evaluate(node)
            return True
        for name in node.output:
            self._add(self.old.values[name])
        return False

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

    def _rewrite(self, node: NodeProto) -> None:
        with suppress(KeyError, onnx.defs.SchemaError):  # a plugin, or what follows one
            self.old.infer(node)
        if any(name not in self.old.types for name in node.output if name):
            return
        inputs = [self.axes[name] for name in node.input if name in self.axes]
        known = [axis for axes in inputs for axis in axes if axis.changes]
        joined = None
        if known and node.op_type in ("Reshape", "Flatten"):
            known = list(_reshaped(inputs[0], self.old.shape(node.output[0])))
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
        self.new.infer(node)
        by_lengths = {axis[:2]: axis for axis in reversed(known)}
        for name in filter(None, node.output):
            pairs = zip(self.old.shape(name), self.new.shape(name))
            self.axes[name] = [by_lengths.get(pair, Axis(*pair)) for pair in pairs]


def resized(model: ModelProto, image: TensorSpec, size: tuple[int, int]) -> ModelProto:
    """Activations keep their names, so calibration caches still apply. The result is unproven."""
    model, geometry = copied(model), InputGeometry.of(image)
    shape = InputGeometry(geometry.batch, geometry.channels, *size[::-1], geometry.channels_last)
    graph, walk, nodes = model.graph, _Walk(model, image, shape.shape), []
    for node in graph.node:
        try:
            if walk.keeps(node):
                nodes.append(node)
        except Exception as error:  # those of ONNX and its run-time share no base class
            raise InputError(
                f"its {node.op_type} '{node.output[0]}' does not follow: {one_line(error, 200)}"
            ) from error
    replace_all(graph.node, nodes)
    inputs = [value for value in graph.input if value.name not in walk.constants]
    for value in (*inputs, *graph.output):
        axes = walk.axes.get(value.name, ())
        for dimension, axis in zip(value.type.tensor_type.shape.dim, axes):
            if axis.changes:
                dimension.dim_value = axis.new
    replace_all(graph.input, inputs)
    replace_all(graph.initializer, walk.constants.values())
    keep_outputs(graph, graph.output)
    model.ir_version = max(model.ir_version, 4)
    add_metadata(model, {"imgsz": str([size[1], size[0]])})
    return model
