"""Builds in which TensorRT 8 or 10 chooses each layer's precision, within what we allow."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Mapping
from typing import Any

from yolo_trt_ros.backends.tensorrt.log import tensorrt_logger

_CONVOLUTION = re.compile("conv|correlation|dla", re.IGNORECASE)
_PRECISION_SIGNS = {"int8": "int8", "fp16": "fp16", "half": "fp16"}


def allow_precision(trt: Any, config: Any, precision: str) -> None:
    if precision != "fp32":
        config.set_flag(trt.BuilderFlag.FP16)
        config.set_flag(trt.BuilderFlag.OBEY_PRECISION_CONSTRAINTS)
    if precision == "int8":
        config.set_flag(trt.BuilderFlag.INT8)
    # Without this the engine does not tell what was chosen.
    config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED


def pin_fp32(
    trt: Any, network: Any, fp32_tensors: Collection[str], others: Collection[str]
) -> None:
    """Pins the layers that make these tensors, and the constants and helper layers that the
    parser put before them under names of its own. `others` are the graph's remaining tensors."""
    wanted = set(fp32_tensors)
    for index in reversed(range(network.num_layers)):
        layer = network.get_layer(index)
        inputs = [layer.get_input(k) for k in range(layer.num_inputs)]
        inputs = [tensor for tensor in inputs if tensor is not None]
        outputs = [layer.get_output(k) for k in range(layer.num_outputs)]
        if not any(tensor.name in wanted for tensor in outputs):
            continue
        wanted.update(tensor.name for tensor in inputs if tensor.name not in others)
        # Layers that work on indices or shapes refuse a float precision.
        floats = [k for k, tensor in enumerate(outputs) if tensor.dtype == trt.float32]
        if floats and not any(tensor.is_shape_tensor for tensor in outputs):
            if all(tensor.dtype == trt.float32 for tensor in inputs[:1]):
                layer.precision = trt.float32
            for k in floats:
                layer.set_output_type(k, trt.float32)


def pin_convolutions(trt: Any, network: Any, int8_tensors: Collection[str]) -> None:
    """Those that are not FP32. Left to itself, the builder times each at every precision, which
    is slow, and on a busy GPU picks FP32 for many."""
    for index in range(network.num_layers):
        layer = network.get_layer(index)
        is_convolution = layer.type in (trt.LayerType.CONVOLUTION, trt.LayerType.DECONVOLUTION)
        # Weights that come through Q/DQ are a second input, and decide the precision.
        if is_convolution and layer.num_inputs == 1 and not layer.precision_is_set:
            layer.precision = trt.int8 if layer.get_input(0).name in int8_tensors else trt.float16


def set_int8_scales(network: Any, scales: Mapping[str, float]) -> None:
    tensors = [network.get_input(index) for index in range(network.num_inputs)]
    for index in range(network.num_layers):
        layer = network.get_layer(index)
        tensors += [layer.get_output(k) for k in range(layer.num_outputs)]
    for tensor in tensors:
        if tensor.name in scales:
            tensor.set_dynamic_range(-127 * scales[tensor.name], 127 * scales[tensor.name])


def built_layers(trt: Any, plan: bytes, dla_core: int | None = None) -> list[dict[str, Any]]:
    """As TensorRT's engine inspector describes them."""
    runtime = trt.Runtime(tensorrt_logger())
    if dla_core is not None:
        runtime.DLA_core = dla_core
    engine = runtime.deserialize_cuda_engine(plan)
    inspector = engine.create_engine_inspector()
    text = inspector.get_engine_information(trt.LayerInformationFormat.JSON)
    del inspector, engine  # each before what it came from
    return list(json.loads(text, strict=False)["Layers"])


def _precision_of(tensor: Mapping[str, Any]) -> str:
    words = tensor["Format/Datatype"].lower()
    return next((name for sign, name in _PRECISION_SIGNS.items() if sign in words), "fp32")


def convolution_precisions(layers: list[dict[str, Any]]) -> list[str]:
    """By what each reads. Convolutions that were merged, or share a run on a DLA, count once."""
    return [
        _precision_of(entry["Inputs"][0])
        for entry in layers
        if _CONVOLUTION.search(f"{entry.get('LayerType')} {entry.get('ParameterType')}")
        and entry.get("Inputs")
    ]
