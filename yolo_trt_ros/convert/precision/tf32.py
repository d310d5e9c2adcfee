"""TensorRT-RTX always multiplies FP32 as TF32, and cuts the 13 spare bits off without rounding."""

from __future__ import annotations

import numpy as np
from onnx import ModelProto, TensorProto, numpy_helper

from yolo_trt_ros.convert.graph.editing import CONVOLUTIONS, copied

_HALF_STEP, _KEPT_BITS = np.uint32(0x1000), np.uint32(0xFFFFE000)


def with_rounded_weights(model: ModelProto) -> ModelProto:
    """Cutting shrinks every layer's output a little, which adds up; rounding first does not."""
    model = copied(model)
    kernels = {node.input[1] for node in model.graph.node if node.op_type in CONVOLUTIONS}
    for tensor in model.graph.initializer:
        if tensor.name in kernels and tensor.data_type == TensorProto.FLOAT:
            bits = (numpy_helper.to_array(tensor).view(np.uint32) + _HALF_STEP) & _KEPT_BITS
            tensor.CopyFrom(numpy_helper.from_array(bits.view(np.float32), tensor.name))
    return model
