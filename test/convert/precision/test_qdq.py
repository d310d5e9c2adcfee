"""Where INT8 is carried, on a small graph whose ranges are known."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from support.graphs import save_graph
from support.int8 import quantisers
from yolo_trt_ros.convert.precision.calibration_cache import read_cache
from yolo_trt_ros.convert.precision.int8_calibration import calibrate
from yolo_trt_ros.convert.precision.int8_tensors import Int8Tensors
from yolo_trt_ros.convert.precision.qdq import with_qdq
from yolo_trt_ros.sample import SAMPLE_MODEL

IMAGES = np.random.default_rng(0).random((1, 4, 32, 32), np.float32)


def block(mode="nearest", long_way="Conv"):
    """`stem` reaches 1, `long` 2 and `sum` 3; `joined` moves them all."""

    def node(operator, inputs, outputs, **attributes):
        return helper.make_node(operator, inputs.split(), outputs.split(), outputs, **attributes)

    nodes = [
        node("Conv", "images keep", "raw"),
        node("Relu", "raw", "stem"),
        node("Split", "stem", "left right", axis=1),
        node("Conv", "right double", "long" if long_way == "Conv" else "before"),
        *([] if long_way == "Conv" else [node(long_way, "before", "long")]),
        node("Add", "right long", "sum"),
        node("MaxPool", "left", "pooled", kernel_shape=[2, 2], strides=[2, 2]),
        helper.make_node("Resize", ["pooled", "", "twice"], ["resized"], "resized", mode=mode),
        node("Concat", "resized sum", "joined", axis=1),
        node("Conv", "joined keep", "head"),
        node("Sigmoid", "head", "scores"),
    ]
    constants = {
        "keep": np.eye(4)[..., None, None],
        "double": 2 * np.eye(2)[..., None, None],
        "twice": [1, 1, 2, 2],
    }
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, IMAGES.shape)]
        for name in ("images", "scores")
    ]
    weights = [numpy_helper.from_array(np.float32(v), k) for k, v in constants.items()]
    graph = helper.make_graph(nodes, "block", *ends, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)


def quantised(model, path, fp32_layers=()):
    """The scales, and the nodes that read only rounded tensors."""
    tensors = Int8Tensors(model.graph, fp32_layers)
    onnx.save(graph := with_qdq(model, tensors, calibrate(model, tensors, [IMAGES], 1)), path)
    rounded = {n.output[0] for n in graph.graph.node if n.op_type == "DequantizeLinear"}
    reads = {n.name: [name in rounded for name in n.input] for n in graph.graph.node}
    return quantisers(path), reads


def test_moved_tensors_share_the_widest_scale(tmp_path):
    scales, reads = quantised(block(), tmp_path / "q.onnx")
    assert scales.pop("images") == pytest.approx(1 / 127, rel=0.03)
    assert set(scales) == {"stem", "left", "right", "sum", "pooled", "resized", "joined"}
    assert len(set(scales.values())) == 1 and scales["sum"] == pytest.approx(3 / 127, rel=0.03)
    assert all(reads[name][0] for name in ("left right", "pooled", "resized"))
    assert reads["joined"] == reads["long"] == reads["head"] == [True, True]
    assert reads["sum"] == [True, False] and reads["stem"] == reads["scores"] == [False]


def test_a_residual_adds_two_rounded_tensors_after_an_activation(tmp_path):
    scales, reads = quantised(block(long_way="Relu"), tmp_path / "q.onnx")
    assert reads["sum"] == [True, True] and reads["long"] == [False]
    assert scales["long"] == pytest.approx(2 / 127, rel=0.03)


@pytest.mark.parametrize(("gain", "own_range"), [(2, 2), (8, 1)])
def test_a_convolutions_input_keeps_a_far_finer_scale_than_its_concat(tmp_path, gain, own_range):
    steps = [
        ("Conv", "images keep", "raw"),
        ("Relu", "raw", "stem"),
        ("Conv", "stem gain", "loud"),
        ("Concat", "stem loud", "joined"),
        ("Conv", "joined mix", "scores"),
    ]
    nodes = [helper.make_node(op, reads.split(), [made], made) for op, reads, made in steps]
    nodes[3].attribute.append(helper.make_attribute("axis", 1))
    keep = np.eye(4, dtype=np.float32)[..., None, None]
    constants = {"keep": keep, "gain": gain * keep, "mix": np.hstack([keep, keep])}
    ends = block().graph.input, block().graph.output
    model = onnx.load(save_graph(tmp_path / "m.onnx", nodes, *ends, constants))
    scales, reads = quantised(model, tmp_path / "q.onnx")
    assert scales["stem"] == pytest.approx(own_range / 127, rel=0.03)
    assert scales["loud"] == scales["joined"] == pytest.approx(gain / 127, rel=0.03)
    assert reads["joined"] == [True, True]


def test_interpolation_makes_new_values_so_it_stays_float(tmp_path):
    scales, reads = quantised(block("linear"), tmp_path / "q.onnx")
    assert "pooled" not in scales and not any(reads["resized"])
    assert scales["right"] == pytest.approx(1 / 127, rel=0.03)


def test_an_fp32_layer_neither_reads_nor_writes_int8(tmp_path):
    scales, reads = quantised(block(), tmp_path / "q.onnx", ["long"])
    assert not {"right", "long"} & set(scales) and not any(reads["long"])


def test_a_dla_gets_one_scale_for_each_tensor_and_no_qdq(cli, tmp_path, scenes):
    graph, cache = tmp_path / "m.onnx", tmp_path / "m.cache"
    flags = ("--precision", "int8", "--calibration", scenes, "--dla-core", 0, "-o", graph)
    code, _, errors = cli("convert", SAMPLE_MODEL, *flags)
    assert code == 2 and "--write-cache" in errors
    code, output, _ = cli("convert", SAMPLE_MODEL, *flags, "--write-cache", cache)
    assert code == 0 and "int8" in output and quantisers(graph) == {}
    scales, nodes = read_cache(cache).scales, onnx.load(graph).graph.node
    assert all(node.input[0] in scales for node in nodes if node.op_type == "Conv")
