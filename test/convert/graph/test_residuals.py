"""Residual sums that the convolutions after them take over."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper

from support.graphs import save_graph
from yolo_trt_ros.convert.graph.residuals import with_folded_sums

RANDOM = np.random.default_rng(0)
IMAGES = RANDOM.normal(size=(2, 4, 6, 5)).astype(np.float32)
START = "Conv1 images z, Tanh images x0"


def bottleneck(k, reader="Conv1"):
    return f"{reader} x{k - 1} h{k}, Tanh h{k} y{k}, Add x{k - 1} y{k} x{k}"


def sums_left(tmp_path, *steps, outputs=("out",)):
    """The new graph's result must be ONNX Runtime's for the old one. Each Conv makes 4 channels."""
    nodes, constants, channels = [], {}, {"images": 4}
    for operator, *inputs, made in map(str.split, ", ".join((START, *steps)).split(", ")):
        channels[made], attributes = 4, {}
        if operator == "Concat":
            channels[made], attributes = sum(map(channels.get, inputs)), {"axis": 1}
        elif operator == "Beside":
            operator, attributes = "Concat", {"axis": 3}
        elif operator.startswith("Conv"):
            side, groups = (1, 2) if operator == "ConvGrouped" else (int(operator[4]), 1)
            weights = "shared" if operator.endswith("Shared") else f"{made}/w"
            shape = (4, channels[inputs[0]] // groups, side, side)
            constants[weights] = RANDOM.normal(size=shape).astype(np.float32)
            attributes = {"pads": [side // 2] * 4, "group": groups}
            operator, inputs = "Conv", [*inputs, weights]
        nodes.append(helper.make_node(operator, inputs, [made], made, **attributes))
    images = helper.make_tensor_value_info("images", TensorProto.FLOAT, ["batch", 4, "h", "w"])
    ends = [helper.make_tensor_value_info(n, TensorProto.FLOAT, [None] * 4) for n in outputs]
    old = onnx.load(save_graph(tmp_path / "m.onnx", nodes, [images], ends, constants))
    new = with_folded_sums(old)
    found, expected = (
        onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"images": IMAGES})
        for model in (new, old)
    )
    for ours, theirs in zip(found, expected):
        np.testing.assert_allclose(ours, theirs, atol=1e-3)
    return [node.name for node in new.graph.node if node.op_type == "Add"], new


@pytest.mark.parametrize("joined", ["x{} z", "z x{}"])
@pytest.mark.parametrize(("count", "left"), [(1, []), (3, []), (5, ["x1", "x2"])])
def test_yolov5s_blocks_lose_their_last_three_sums(tmp_path, count, left, joined):
    chain = [bottleneck(k + 1) for k in range(count)]
    end = f"Concat {joined.format(count)} all, Conv1 all out"
    assert sums_left(tmp_path, *chain, end)[0] == left


@pytest.mark.parametrize("joined", ["z x0 x1 x2", "x2 x1 z x0"])
def test_yolov8s_blocks_lose_their_last_sum_and_get_no_wider(tmp_path, joined):
    chain = [bottleneck(k, "Conv3") for k in (1, 2)]
    left, graph = sums_left(tmp_path, *chain, f"Concat {joined} all, Conv1 all out")
    assert left == ["x1"]
    assert next(t.dims[1] for t in graph.graph.initializer if t.name == "out/w") == 16


@pytest.mark.parametrize(
    "end",
    [
        "Conv3 x1 out",
        "ConvGrouped x1 out",
        "Conv1Shared x1 a, Conv1Shared a out",
        "Conv1 x1 a, Mul a x1 out",
        "Concat x1 x1 all, Conv1 all out",
        "Beside x1 z all, Conv1 all out",
        "Concat x1 z a, Concat a x1 all, Conv1 all out",
    ],
)
def test_a_sum_with_another_reader_stays(tmp_path, end):
    assert sums_left(tmp_path, bottleneck(1), end)[0] == ["x1"]


def test_an_output_stays(tmp_path):
    assert sums_left(tmp_path, bottleneck(1), "Conv1 x1 out", outputs=("out", "x1"))[0] == ["x1"]


@pytest.mark.parametrize("other", ["Conv1 x0 y", "GlobalAveragePool x0 y"])
def test_a_sum_that_tensorrt_fuses_or_that_broadcasts_stays(tmp_path, other):
    assert sums_left(tmp_path, other, "Add x0 y x1, Conv1 x1 out")[0] == ["x1"]
