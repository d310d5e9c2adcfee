"""Widens a TFLite file's FP16 weights to FP32, since they crash Arm NN's delegate."""

from __future__ import annotations

import numpy as np

from yolo_trt_ros.system.extras import require


def widened(content: bytes) -> bytes:
    """Each DEQUANTIZE of a half constant becomes the float constant that it gives."""
    schema = require("ai_edge_litert.schema_py_generated", "a .tflite model")
    model, types = schema.ModelT.InitFromPackedBuf(content), schema.TensorType
    codes = [max(code.builtinCode, code.deprecatedBuiltinCode) for code in model.operatorCodes]
    is_changed = False
    for graph in model.subgraphs:
        kept, halves = [], []
        for operator in graph.operators:
            is_widening = codes[operator.opcodeIndex] == schema.BuiltinOperator.DEQUANTIZE
            source = graph.tensors[operator.inputs[0]] if is_widening else None
            data = model.buffers[source.buffer].data if source else None
            if source is None or source.type != types.FLOAT16 or data is None:
                kept.append(operator)
                continue
            graph.tensors[operator.outputs[0]].buffer = len(model.buffers)
            model.buffers.append(buffer := schema.BufferT())
            buffer.data = np.frombuffer(data, "<f2").astype("<f4").view(np.uint8)
            halves.append(operator.inputs[0])
        # They keep their places, since operators name tensors by those.
        for index in set(halves).difference(*(operator.inputs for operator in kept)):
            graph.tensors[index].type, graph.tensors[index].buffer = types.FLOAT32, 0
        graph.operators, is_changed = kept, is_changed or bool(halves)
    if not is_changed:
        return content
    builder = require("flatbuffers", "a .tflite model").Builder(3 * len(content))
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())
