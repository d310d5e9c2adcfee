"""Splits whose parts are only joined again."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper

from support.graphs import save_graph
from yolo_trt_ros.convert.graph.splits import without_rejoined_splits

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.random((2, 3, 4, 5, 9), np.float32)
CONSTANTS = {
    "widths": np.int64([2, 2, 5]),
    "two": np.float32(2),
    "three": np.float32(3),
    "grid": RANDOM.random((1, 1, 4, 5, 2), np.float32),
    "anchors": RANDOM.random((1, 3, 1, 1, 2), np.float32),
}
YOLOV5 = "Mul xy two a, Sub a grid b, Mul b three centres, Mul wh two c, Pow c two d, Mul d anchors sizes"


def rewritten(tmp_path, steps, joined, axis=4):
    """The new graph's nodes. Its result must be ONNX Runtime's for the old one."""
    words = [step.split() for step in steps.split(", ")]
    nodes = [
        helper.make_node("Split", ["rows", "widths"], ["xy", "wh", "rest"], "split", axis=4),
        *(helper.make_node(op, inputs, [made], made) for op, *inputs, made in words),
        helper.make_node("Concat", joined.split(), ["out"], "out", axis=axis),
    ]
    rows = helper.make_tensor_value_info("rows", TensorProto.FLOAT, ["batch", *ROWS.shape[1:]])
    out = helper.make_tensor_value_info("out", TensorProto.FLOAT, [None] * 5)
    old = onnx.load(save_graph(tmp_path / "m.onnx", nodes, [rows], [out], CONSTANTS))
    new = without_rejoined_splits(old)
    results = [
        onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"rows": ROWS})[0]
        for model in (new, old)
    ]
    np.testing.assert_allclose(*results, atol=1e-5)
    return new.graph.node


def test_yolov5s_decode_needs_no_split(tmp_path):
    nodes = rewritten(tmp_path, YOLOV5, "centres sizes rest")
    assert [node.op_type for node in nodes] == ["Mul", "Add", "Mul", "Add"]


@pytest.mark.parametrize(
    ("steps", "joined", "axis"),
    [
        (YOLOV5, "sizes centres rest", 4),
        (YOLOV5, "centres sizes", 4),
        (YOLOV5, "centres sizes", 3),
        (YOLOV5.replace("c two", "c three"), "centres sizes rest", 4),
        (YOLOV5.replace("Sub a grid", "Sub grid a"), "centres sizes rest", 4),
        (YOLOV5 + ", Sigmoid rest scores", "centres sizes scores", 4),
    ],
)
def test_other_arithmetic_stays(tmp_path, steps, joined, axis):
    assert rewritten(tmp_path, steps, joined, axis)[-1].input == joined.split()


def test_no_part_is_left_unread(tmp_path):
    sliced, *_ = rewritten(tmp_path, "Relu wh more", "xy wh rest more")
    assert (sliced.op_type, sliced.output) == ("Slice", ["wh"])


@pytest.mark.parametrize(
    ("joined", "after"), [("xy wh rest more", "rows more"), ("xy rest wh more", "xy rest wh more")]
)
def test_all_parts_in_order_are_the_whole(tmp_path, joined, after):
    assert rewritten(tmp_path, "Relu wh more", joined)[-1].input == after.split()
