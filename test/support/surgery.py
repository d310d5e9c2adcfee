"""Gives a trained graph another input or other outputs."""

import itertools

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from support.graphs import onnx_type


class Surgery:
    """`graph.Concat(a, b, axis=1)` adds that node and returns its output. Values become constants."""

    def __init__(self, path):
        self.model, self._numbers = onnx.load(path), itertools.count()
        self.graph = self.model.graph
        self._front = None
        del self.model.metadata_props[:], self.graph.value_info[:]

    def _tensor(self, value):
        if isinstance(value, str):
            return value
        array, name = np.asarray(value), f"constant{next(self._numbers)}"
        array = array.astype(np.float32) if array.dtype == float else array
        self.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def __getattr__(self, operator):
        def add(*inputs, outputs=1, **attributes):
            names = [f"{operator}{next(self._numbers)}" for _ in range(outputs)]
            node = helper.make_node(
                operator, list(map(self._tensor, inputs)), names, names[0], **attributes
            )
            (self.graph.node if self._front is None else self._front).append(node)
            return names[0] if outputs == 1 else names

        return add

    def part(self, tensor, start, stop=1 << 30, axis=2, step=1):
        return self.Slice(tensor, [start], [stop], [axis], [step])

    def floats(self, tensor):
        return self.Cast(tensor, to=TensorProto.FLOAT)

    def corners(self, centres):
        return self.MatMul(
            centres, [[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]]
        )

    def best_class(self, scores):
        """Its score and its index, each as one column."""
        return self.ReduceMax(scores, axes=[2]), self.floats(self.ArgMax(scores, axis=2))

    def best_rows(self, rows, score_column, count):
        scores = self.Reshape(self.part(rows, score_column, score_column + 1), [-1])
        return self.Gather(rows, self.TopK(scores, [count], outputs=2)[1], axis=1)

    def _rename(self, old, new):
        for node in self.graph.node:
            for names in (node.input, node.output):
                names[:] = [new if name == old else name for name in names]

    def feed(self, name, dtype=np.float32, through=lambda tensor: tensor):
        """`through` makes the old input from the new one."""
        image, self._front = self.graph.input[0], []
        self._rename(image.name, self.Identity(through(name)))
        for index, node in enumerate(self._front):
            self.graph.node.insert(index, node)
        image.name, image.type.tensor_type.elem_type, self._front = name, onnx_type(dtype), None

    def add_input(self, name, shape):
        self.graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return name

    def save(self, path, outputs, metadata=None):
        for name, tensor in outputs.items():
            self.graph.node.append(helper.make_node("Identity", [tensor], [f"new/{name}"]))
        for name in outputs:
            self._rename(name, f"old/{name}")
            self._rename(f"new/{name}", name)
        needed, nodes = set(outputs), []
        for node in reversed(self.graph.node):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.insert(0, node)
        inputs = [value for value in self.graph.input if value.name in needed]
        weights = [tensor for tensor in self.graph.initializer if tensor.name in needed]
        declared = map(helper.make_empty_tensor_value_info, outputs)
        self.graph.CopyFrom(helper.make_graph(nodes, "rearranged", inputs, declared, weights))
        self._declare_outputs()
        helper.set_model_props(self.model, {k: str(v) for k, v in (metadata or {}).items()})
        onnx.save(self.model, path)
        return path

    def _declare_outputs(self):
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        found = onnxruntime.InferenceSession(self.model.SerializeToString(), options).get_outputs()
        del self.graph.output[:]
        for output in found:
            dtype = TensorProto.INT64 if "int64" in output.type else TensorProto.FLOAT
            self.graph.output.append(
                helper.make_tensor_value_info(output.name, dtype, output.shape or None)
            )
