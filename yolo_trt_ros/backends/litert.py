"""TFLite files through LiteRT, with an optional external delegate."""

from __future__ import annotations

import json
import logging
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from yolo_trt_ros.core.errors import InputError, one_line
from yolo_trt_ros.models.metadata import literal
from yolo_trt_ros.models.tensors import (
    InputGeometry,
    TensorSpec,
    image_input,
    tensor_dtype,
    zeros_for,
)
from yolo_trt_ros.system.child import ChildDied, ChildFailed, call_in_child
from yolo_trt_ros.system.extras import require
from yolo_trt_ros.system.files import MAX_TEXT_BYTES
from yolo_trt_ros.system.process import usable_cores

log = logging.getLogger(__name__)
DELEGATE_CHECK_SECONDS = 300


def _spec(details: dict[str, Any]) -> TensorSpec:
    name = details["name"]
    dtype = tensor_dtype(name, np.dtype(details["dtype"]).name)
    return TensorSpec(name, tuple(details["shape"].tolist()), dtype, *details["quantization"])


def _metadata(path: Path) -> dict[str, Any]:
    """Ultralytics appends a zip archive that holds JSON or, formerly, a Python literal."""
    try:
        with zipfile.ZipFile(path) as archive, archive.open(archive.namelist()[0]) as member:
            text = member.read(MAX_TEXT_BYTES).decode()
        content = json.loads(text) if member.name.endswith(".json") else literal(text)
    except (zipfile.BadZipFile, IndexError, ValueError):
        return {}
    return content if isinstance(content, dict) else {}


class LiteRtNetwork:
    def __init__(
        self,
        path: Path,
        input_size: tuple[int, int] | None = None,
        threads: int = 0,
        delegate: tuple[str, Mapping[str, str]] | None = None,
    ) -> None:
        if b"edgetpu-custom-op" in (content := path.read_bytes()):
            raise InputError(
                f"{path} is compiled for a Coral Edge TPU and runs on nothing else; give the "
                ".tflite file that it was compiled from, or an ONNX export"
            )
        litert = require("ai_edge_litert.interpreter", "a .tflite model")
        delegates = [litert.load_delegate(delegate[0], dict(delegate[1]))] if delegate else None
        file = {"model_content": widened(content)} if delegate else {"model_path": str(path)}
        try:
            self._interpreter = litert.Interpreter(
                **file, experimental_delegates=delegates, num_threads=threads or usable_cores()
            )
            self._interpreter.allocate_tensors()
        except (ValueError, RuntimeError) as error:
            raise InputError(
                f"LiteRT cannot load {path} ({one_line(error, 200)}); it is cut short or no "
                "TFLite file: copy or export it again"
            ) from error
        self.metadata = _metadata(path)
        inputs = self._interpreter.get_input_details()
        self.inputs = {details["name"]: _spec(details) for details in inputs}
        InputGeometry.of(image_input(self.inputs)).fixed(1, input_size, None)
        self._input_indices = {details["name"]: details["index"] for details in inputs}
        outputs = self._interpreter.get_output_details()
        self.outputs = {details["name"]: _spec(details) for details in outputs}
        self._output_indices = {details["name"]: details["index"] for details in outputs}

    def run(self, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        for name, values in inputs.items():
            self._interpreter.set_tensor(self._input_indices[name], values)
        self._interpreter.invoke()
        return {name: self._interpreter.get_tensor(i) for name, i in self._output_indices.items()}


def _run_once(path: Path, delegate: tuple[str, Mapping[str, str]]) -> None:
    network = LiteRtNetwork(path, delegate=delegate)
    network.run(zeros_for(network.inputs))


def open_with_delegate(
    path: Path,
    input_size: tuple[int, int] | None,
    threads: int,
    delegate: tuple[str, Mapping[str, str]],
) -> LiteRtNetwork:
    """Use the delegate only if it survives loading, building and one inference in a child."""
    plain = LiteRtNetwork(path, input_size, threads)
    try:
        call_in_child(_run_once, path, delegate, timeout=DELEGATE_CHECK_SECONDS)
    except (ChildDied, ChildFailed, InputError) as error:
        verb = "crashed" if isinstance(error, ChildDied) else "failed"
        why = error.summary if isinstance(error, ChildFailed) else error
        log.warning("the delegate %s %s (%s); going on without it", delegate[0], verb, why)
        return plain
    log.info("using the delegate %s", delegate[0])
    return LiteRtNetwork(path, input_size, threads, delegate)


def widened(content: bytes) -> bytes:
    """FP16 weights crash Arm NN's delegate, so each DEQUANTIZE of one becomes an FP32 constant."""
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
