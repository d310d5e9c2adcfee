"""What TensorRT needs of a Q/DQ graph."""

import numpy as np
import onnx
from onnx import numpy_helper


def quantisers(path):
    """For each rounded activation, its scale. Checks the form that TensorRT needs on the way."""
    onnx.checker.check_model(model := onnx.load(path), full_check=True)
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    nodes = [node for node in model.graph.node if node.op_type == "QuantizeLinear"]
    assert all(
        constants[n.input[2]].dtype == np.int8 and not constants[n.input[2]].any() for n in nodes
    )
    assert all((constants[n.input[1]] > 0).all() for n in nodes)
    assert all(
        constants[n.input[1]].size == len(constants[n.input[0]])
        for n in nodes
        if n.input[0] in constants
    )
    return {n.input[0]: constants[n.input[1]].item() for n in nodes if n.input[0] not in constants}
