"""Small ONNX graphs, and edits of real ones."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def onnx_type(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def save_graph(path, nodes, inputs, outputs, constants, metadata=None, opset=17):
    initializers = [numpy_helper.from_array(np.asarray(v), k) for k, v in constants.items()]
    graph = helper.make_graph(nodes, "test", inputs, outputs, initializers)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)
    helper.set_model_props(model, {key: str(value) for key, value in (metadata or {}).items()})
    onnx.save(model, path)
    return path


def planted_model(
    path, outputs, shape=(1, 3, 640, 640), dtype=np.float32, metadata=None, poison=None
):
    """A graph that gives these outputs whatever the picture.

    `poison` maps an output to values that are added where the input's mean is above 0.9.
    """
    constants = {"zero": np.float32(0), "bright": np.float32(0.9)}
    nodes = [
        helper.make_node("Cast", ["images"], ["pixels"], to=TensorProto.FLOAT),
        helper.make_node("ReduceMean", ["pixels"], ["mean"], keepdims=0),
        helper.make_node("Min", ["mean", "zero"], ["low"]),
        helper.make_node("Max", ["low", "zero"], ["nothing"]),
    ]
    declared = []
    for name, values in outputs.items():
        constants[f"{name}/planted"], source = values.astype(np.float32), f"{name}/planted"
        if poison and name in poison:
            constants[f"{name}/poisoned"] = (values + poison[name]).astype(np.float32)
            nodes.append(helper.make_node("Greater", ["mean", "bright"], [f"{name}/is_bright"]))
            inputs = [f"{name}/is_bright", f"{name}/poisoned", source]
            nodes.append(helper.make_node("Where", inputs, [source := f"{name}/chosen"]))
        nodes.append(helper.make_node("Add", [source, "nothing"], [f"{name}/sum"]))
        nodes.append(helper.make_node("Cast", [f"{name}/sum"], [name], to=onnx_type(values.dtype)))
        declared.append(helper.make_tensor_value_info(name, onnx_type(values.dtype), values.shape))
    images = helper.make_tensor_value_info("images", onnx_type(dtype), shape)
    return save_graph(path, nodes, [images], declared, constants, metadata)


def with_io(
    source, path, input_dtype=np.float32, output_dtypes=(), channels_last=False, reverse=False
):
    """The same network behind other input and output types. Integer inputs are 0..255."""
    model = onnx.load(source)
    graph, old = model.graph, model.graph.input[0]
    shape = [d.dim_param or d.dim_value for d in old.type.tensor_type.shape.dim]
    divisor = np.float32(1 if np.dtype(input_dtype).kind == "f" else 255)
    graph.initializer.append(numpy_helper.from_array(np.asarray(divisor), "io/divisor"))
    front = [
        helper.make_node("Cast", ["picture"], ["io/float"], to=TensorProto.FLOAT),
        helper.make_node(
            "Transpose",
            ["io/float"],
            ["io/nchw"],
            perm=[0, 3, 1, 2] if channels_last else [0, 1, 2, 3],
        ),
        helper.make_node("Div", ["io/nchw", "io/divisor"], [old.name]),
    ]
    for index, node in enumerate(front):
        graph.node.insert(index, node)
    shape = [shape[k] for k in (0, 2, 3, 1)] if channels_last else shape
    old.CopyFrom(helper.make_tensor_value_info("picture", onnx_type(input_dtype), shape))
    for output, dtype in zip(graph.output, output_dtypes):
        graph.node.append(
            helper.make_node("Cast", [output.name], [f"{output.name}_io"], to=onnx_type(dtype))
        )
        output.name, output.type.tensor_type.elem_type = f"{output.name}_io", onnx_type(dtype)
    if reverse:
        graph.output.reverse()
    onnx.save(model, path)
    return path


def with_dynamic_batch(source, path):
    """For graphs whose reshapes start with a literal batch of 1."""
    model = onnx.load(source)
    graph = model.graph
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    tensors.update({n.output[0]: n.attribute[0].t for n in graph.node if n.op_type == "Constant"})
    for node in graph.node:
        if node.op_type == "Reshape" and node.input[1] in tensors:
            tensor = tensors[node.input[1]]
            shape = numpy_helper.to_array(tensor).copy()
            shape[0] = 0
            tensor.CopyFrom(numpy_helper.from_array(shape, tensor.name))
    for value in (*graph.input, *graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    del graph.value_info[:]
    onnx.save(model, path)
    return path


def with_fixed_batch(source, path, batch):
    model = onnx.load(with_dynamic_batch(source, path))
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_value = batch
    onnx.save(model, path)
    return path


def naive_fp16(source, path):
    """Everything in half precision, inputs and outputs too, as `--half` exports it."""
    model = onnx.load(source)
    graph = model.graph
    scales = {name for node in graph.node if node.op_type == "Resize" for name in node.input[1:]}
    tensors = [t for t in graph.initializer if t.name not in scales]
    tensors += [
        n.attribute[0].t
        for n in graph.node
        if n.op_type == "Constant" and n.output[0] not in scales
    ]
    for tensor in tensors:
        if tensor.data_type == TensorProto.FLOAT:
            with np.errstate(over="ignore"):
                half = numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(numpy_helper.from_array(half, tensor.name))
    for value in (*graph.input, *graph.output):
        value.type.tensor_type.elem_type = TensorProto.FLOAT16
    del graph.value_info[:]
    onnx.save(model, path)
    return path


def without_metadata(source, path):
    model = onnx.load(source)
    del model.metadata_props[:]
    onnx.save(model, path)
    return path


def engine_as_is(graph_path, header=None):
    """An engine with the graph's own types, as trtexec would make it; optionally with a header."""
    import json

    from yolo_trt_ros.backends.onnxruntime import OnnxRuntimeNetwork
    from yolo_trt_ros.engines.builder import build_plan
    from yolo_trt_ros.gpu.context import in_context
    from yolo_trt_ros.settings.groups import BuildSettings

    graph = graph_path.read_bytes()
    network = OnnxRuntimeNetwork(graph)
    plan = in_context(build_plan)(graph, network.inputs, BuildSettings("fp16"))
    text = json.dumps(dict(network.metadata) if header is None else header).encode()
    engine = graph_path.with_suffix(".engine")
    engine.write_bytes((len(text).to_bytes(4, "little") + text if text != b"{}" else b"") + plan)
    return engine


def with_tail(path, nodes, outputs, constants=None):
    model = onnx.load(path)
    model.graph.node.extend(nodes)
    model.graph.initializer.extend(
        numpy_helper.from_array(np.array(v), k) for k, v in (constants or {}).items()
    )
    del model.graph.output[:]
    model.graph.output.extend(helper.make_tensor_value_info(*output) for output in outputs)
    if any(node.domain for node in nodes):
        model.opset_import.append(helper.make_opsetid("TRT", 1))
    onnx.save(model, path)
    return path
