"""What stays in float, since TensorRT 8 cannot build it. test_int8.py builds real models."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from support.graphs import save_graph
from support.int8 import quantisers
from yolo_trt_ros.convert.precision.int8_tensors import Int8Tensors, without_partly_float_fusions
from yolo_trt_ros.convert.precision.qdq import with_qdq

CONSTANTS = {
    "dense": np.ones((4, 4, 1, 1), np.float32),
    "depthwise": np.ones((4, 1, 1, 1), np.float32),
    "wide": np.ones((4, 8, 1, 1), np.float32),
    "ones": np.ones(4, np.float32),
}
SEPARABLE = "Conv x depthwise a, Relu a b, Conv b dense out"
JOINED = "Conv x depthwise a, Relu a b, Relu first c, Concat b c d, Conv d wide out"
INVERTED = "Conv x dense a, Relu a b, Conv b dense c, Add c x d, Conv d dense out"
NORMALISED = INVERTED.replace("dense c", "dense e, BatchNormalization e ones ones ones ones c")
ATTENTION = "Conv x depthwise a, Softmax first b, Add a b c, Conv c dense out"


@pytest.mark.parametrize(
    ("steps", "spared", "rounded"),
    [
        (SEPARABLE, "", "x b"),
        (SEPARABLE, "x", ""),
        (SEPARABLE, "b", ""),
        (JOINED, "", "x b c d"),
        (JOINED, "x", ""),
        (INVERTED, "", "x b d"),
        (INVERTED, "b", "x d"),
        (INVERTED, "d", "x"),
        (INVERTED, "x", "d"),
        (NORMALISED, "", "x b c d"),
        (NORMALISED, "d", "x"),
        (ATTENTION, "", ""),
        ("Conv x dense a, Relu a b, Conv b dense c, Sigmoid c d, Mul c d out", "", "x"),
    ],
)
def test_a_fused_layer_is_int8_as_a_whole_or_not_at_all(tmp_path, steps, spared, rounded):
    nodes = []
    for step in f"Conv images dense first, Relu first x, {steps}".split(", "):
        operator, *inputs, made = step.split()
        attributes = {"group": 4} if "depthwise" in inputs else {}
        attributes.update({"axis": 1} if operator == "Concat" else {})
        nodes.append(helper.make_node(operator, inputs, [made], made, **attributes))
    ends = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, (1, 4, 8, 8))]
        for name in ("images", "out")
    )
    model = onnx.load(save_graph(path := tmp_path / "m.onnx", nodes, *ends, CONSTANTS))
    tensors, every = Int8Tensors(model.graph), {name: 0.1 for n in nodes for name in n.input}
    scales = without_partly_float_fusions(tensors, tensors.without(every, spared.split()))
    onnx.save(with_qdq(model, tensors, scales), path)
    assert set(quantisers(path)) == {"images", *rounded.split()}
