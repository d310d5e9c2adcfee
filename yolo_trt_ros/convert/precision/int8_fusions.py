"""Leaves in float what TensorRT would fuse into a layer that is only partly INT8.

TensorRT 8 has no kernels for two kinds of those: a grouped convolution with a float
tensor on one side, and an INT8 convolution with a sum whose other input or result is float.
TensorRT 10.3 has none for an INT8 convolution whose activation is an output of the graph.
"""

from __future__ import annotations

from collections.abc import Collection

from onnx import NodeProto

from yolo_trt_ros.convert.graph.editing import Wiring
from yolo_trt_ros.convert.precision.int8_tensors import ACTIVATIONS, Int8Tensors, Scales, is_grouped


def _fused(
    convolution: NodeProto, operators: Collection[str], wiring: Wiring, stored: Scales
) -> list[NodeProto]:
    """The convolution, and those operators after it up to a rounded tensor."""

    def following(node: NodeProto) -> list[NodeProto]:
        readers = [] if node.output[0] in stored else wiring.after(node)
        return [reader for reader in readers if reader.op_type in operators]

    return list(wiring.reach([convolution], following).values())


def _is_sum(node: NodeProto, wiring: Wiring) -> bool:
    return node.op_type == "Add" and len(wiring.before(node)) > 1


def _around_partly_float_groups(convolution: NodeProto, wiring: Wiring, stored: Scales) -> set[str]:
    nodes = _fused(convolution, ACTIVATIONS, wiring, stored)
    before = stored.keys() & convolution.input[:1]
    after = stored.keys() & {node.output[0] for node in nodes}
    is_whole = before and after and not any(_is_sum(node, wiring) for node in nodes)
    return set() if is_whole else before | after


def _before_partly_float_sum(convolution: NodeProto, wiring: Wiring, stored: Scales) -> set[str]:
    last = _fused(convolution, ["BatchNormalization"], wiring, stored)[-1]
    sums = (node for node in wiring.after(last) if _is_sum(node, wiring))
    others = {name for node in sums for name in (*node.input, *node.output)} - set(last.output)
    return set() if others <= stored.keys() else stored.keys() & convolution.input[:1]


def _before_activated_output(convolution: NodeProto, wiring: Wiring, stored: Scales) -> set[str]:
    outputs = {value.name for value in wiring.graph.output}
    activations = _fused(convolution, ACTIVATIONS, wiring, stored)[1:]
    is_output = any(node.output[0] in outputs for node in activations)
    return stored.keys() & convolution.input[:1] if is_output else set()


def without_partly_float_fusions(tensors: Int8Tensors, scales: Scales) -> Scales:
    wiring = tensors.wiring
    grouped = list(filter(is_grouped, wiring.learned_convolutions()))
    while True:
        stored, names = tensors.stored(scales), set()
        for node in grouped:
            names |= _around_partly_float_groups(node, wiring, stored)
        for node in tensors.convolutions:
            names |= _before_partly_float_sum(node, wiring, stored)
            names |= _before_activated_output(node, wiring, stored)
        if not names:
            return scales
        # TensorRT moves a concat's rounding up to its inputs, so whole groups go.
        names.update(*[group for group in tensors.groups if not names.isdisjoint(group)])
        scales = tensors.without(scales, names)
