"""ONNX Runtime on the CPU."""

from __future__ import annotations

import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from yolo_trt_ros.core.compat import without_prefix, without_suffix, zip_equal
from yolo_trt_ros.core.errors import InputError, one_line
from yolo_trt_ros.models.metadata import trained_size
from yolo_trt_ros.models.tensors import (
    InputGeometry,
    TensorSpec,
    fixed_inputs,
    image_input,
    tensor_dtype,
)
from yolo_trt_ros.system.extras import require
from yolo_trt_ros.system.process import usable_cores

log = logging.getLogger(__name__)
_NUMPY_NAMES = {"float": "float32", "double": "float64"}
_LOG_FATAL_ONLY = 4
# Its messages start with codes, a source file and a C++ signature, all longer than the cause.
_SOURCE_PLACE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : |/\S+\.(?:cc|h):\d+ [^()\n]*\([^()\n]*\)(?: const)? ?"
)


def _spec(tensor: Any) -> TensorSpec:
    dtype = without_suffix(without_prefix(tensor.type, "tensor("), ")")
    shape = tuple(size if isinstance(size, int) else -1 for size in tensor.shape)
    return TensorSpec(tensor.name, shape, tensor_dtype(tensor.name, _NUMPY_NAMES.get(dtype, dtype)))


def _cause(error: Exception) -> str:
    return one_line(_SOURCE_PLACE.sub("", str(error)))


def open_session(graph: bytes | Path, threads: int = 0) -> Any:
    runtime = require("onnxruntime", "running an ONNX model on the CPU")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads or usable_cores()
    options.log_severity_level = _LOG_FATAL_ONLY
    # Threads that spin on after a run would take the cores from our own stages, and the robot.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # Q/DQ stays float arithmetic: x86 without VNNI saturates in its int8 kernels.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    try:
        source = graph if isinstance(graph, bytes) else str(graph)
        return runtime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # its errors share no base class
        raise InputError(
            f"ONNX Runtime {runtime.__version__} cannot load the model ({_cause(error)}); export "
            "it again with standard operators, opset 17"
        ) from error


class OnnxRuntimeNetwork:
    def __init__(
        self, graph: bytes, input_size: tuple[int, int] | None = None, threads: int = 0
    ) -> None:
        self._session, self.graph = open_session(graph, threads), graph
        self.metadata = self._session.get_modelmeta().custom_metadata_map
        declared = {tensor.name: _spec(tensor) for tensor in self._session.get_inputs()}
        geometry = InputGeometry.of(image_input(declared))
        fixed = geometry.fixed(1, input_size, trained_size(self.metadata))
        if geometry.width < 0 and input_size is None:
            log.info("the input size is dynamic: %dx%d is used", fixed.width, fixed.height)
        self.inputs = fixed_inputs(declared, fixed.shape)
        self.outputs = {tensor.name: _spec(tensor) for tensor in self._session.get_outputs()}

    def run(self, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        try:
            values = self._session.run(None, inputs)
        except Exception as error:
            given = ", ".join(map(str, self.inputs.values()))
            raise InputError(
                f"the model does not run on the input {given} ({_cause(error)}); "
                "`input_size` must be a multiple of its largest stride, usually 32"
            ) from error
        return dict(zip_equal(self.outputs, values))
