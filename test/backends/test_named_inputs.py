"""A back end runs a network with several inputs, each fed by its name."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from support.graphs import engine_as_is, save_graph
from yolo_trt_ros import Detector
from yolo_trt_ros.backends.onnxruntime import OnnxRuntimeNetwork
from yolo_trt_ros.backends.tensorrt.engine_file import read_engine
from yolo_trt_ros.backends.tensorrt.network import TensorRtNetwork


@pytest.fixture
def graph(tmp_path):
    """Each picture's sum times two gains. The picture is not the first input."""
    shapes = {"gains": ["n", 2], "images": ["n", 3, 4, 4], "scaled": ["n", 2]}
    *inputs, output = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
        for name, shape in shapes.items()
    )
    nodes = [
        helper.make_node("Flatten", ["images"], ["flat"]),
        helper.make_node("ReduceSum", ["flat", "axes"], ["sum"]),
        helper.make_node("Mul", ["sum", "gains"], ["scaled"]),
    ]
    return save_graph(tmp_path / "two.onnx", nodes, inputs, [output], {"axes": np.array([1])})


def test_each_input_gets_its_own_values(graph, backend):
    on_gpu = backend == "tensorrt"
    network = (
        TensorRtNetwork(read_engine(engine_as_is(graph)))
        if on_gpu
        else OnnxRuntimeNetwork(graph.read_bytes())
    )
    assert {name: tensor.shape for name, tensor in network.inputs.items()} == {
        "gains": (1, 2),
        "images": (1, 3, 4, 4),
    }
    outputs = network.run(
        {"images": np.ones((1, 3, 4, 4), np.float32), "gains": np.array([[2, 0.5]], np.float32)}
    )
    if on_gpu:
        network.close()
    assert outputs["scaled"].tolist() == [[96, 24]]


def test_the_detector_names_an_input_that_it_cannot_feed(graph, backend):
    with pytest.raises(ValueError, match=r"2 inputs \(gains float32.*only input"):
        Detector(graph, backend)
