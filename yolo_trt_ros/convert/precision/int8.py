"""INT8 as Q/DQ nodes, placed as TensorRT wants them. ONNX Runtime's quantiser does the work;
this file decides which layers of a YOLO can bear it."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import ModelProto, NodeProto
from onnxruntime import quantization

from yolo_trt_ros.backends.onnxruntime import open_session
from yolo_trt_ros.convert.graph.editing import (
    CONVOLUTIONS,
    Wiring,
    copied,
    keep_outputs,
    metadata_of,
    opset_of,
    replace_all,
    weights_of,
)
from yolo_trt_ros.convert.precision.calibration_cache import CalibrationCache
from yolo_trt_ros.convert.precision.fp32 import name_nodes
from yolo_trt_ros.core.compat import zip_equal
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.system import progress

log = logging.getLogger(__name__)
PER_CHANNEL_OPSET = 13
PERCENTILE = 99.999


class _OnePicture(quantization.CalibrationDataReader):
    def __init__(self, model: ModelProto, images: np.ndarray) -> None:
        self._feeds = iter([{model.graph.input[0].name: images}])

    def get_next(self) -> Any:
        return next(self._feeds, None)


def _convolutions(model: ModelProto) -> list[NodeProto]:
    return [node for node in Wiring(model.graph).learned_convolutions() if node.op_type == "Conv"]


def _convolution_inputs(model: ModelProto) -> list[str]:
    return list(dict.fromkeys(node.input[0] for node in _convolutions(model)))


def _quantisable(model: ModelProto) -> list[NodeProto]:
    """All but the last convolution of each head, whose rounding goes straight into the boxes."""
    wiring = Wiring(model.graph)
    learned = {node.name for node in wiring.learned_convolutions()}

    def is_last(node: NodeProto) -> bool:
        return learned.intersection(wiring.reach([node], wiring.after, CONVOLUTIONS)) == {node.name}

    return [node for node in _convolutions(model) if not is_last(node)]


def scales_from_cache(model: ModelProto, cache: CalibrationCache) -> dict[str, float]:
    scales, dead = cache.scales, set(cache.dead_tensors)
    inputs = _convolution_inputs(model)
    matched = [name for name in inputs if name in scales]
    if 2 * len(matched) < len(inputs):
        raise InputError(
            f"the calibration cache names only {len(matched)} of the graph's {len(inputs)} "
            "convolution inputs, so it was made for another model or export; calibrate on pictures"
        )
    log.info("the cache names %d of the %d convolution inputs", len(matched), len(inputs))
    for reason, names in (
        ("not in the cache", [name for name in inputs if name not in scales]),
        ("dead in the cache", [name for name in matched if name in dead]),
    ):
        if names:
            log.warning("left in float, %s: %s", reason, ", ".join(names))
    return {name: scales[name] for name in matched if name not in dead}


def calibrate(model: ModelProto, inputs: Iterable[np.ndarray], count: int) -> dict[str, float]:
    """A scale for each convolution's input, from the percentile of its magnitudes.

    Only the largest values are kept. The quantiser's own histograms sort every activation, which
    takes seconds a picture with JetPack 6's numpy.
    """
    names = _convolution_inputs(model)
    probed = copied(model)
    keep_outputs(probed.graph, map(onnx.helper.make_empty_tensor_value_info, names))
    session = open_session(probed.SerializeToString())
    largest = {name: np.zeros(1, np.float32) for name in names}
    for index, images in enumerate(inputs):
        activations = session.run(names, {model.graph.input[0].name: images})
        for name, values in zip_equal(names, activations):
            beyond = int(count * values.size * (1 - PERCENTILE / 100)) + 1
            magnitudes, so_far = abs(values.ravel()), largest[name]
            floor = so_far[0] if len(so_far) == beyond else 0
            largest[name] = np.sort(np.append(so_far, magnitudes[magnitudes > floor]))[
                -beyond:
            ].copy()
        progress.report("calibrating", (index + 1) / count)
    return {name: float(values[0]) / 127 for name, values in largest.items()}


def quantise(
    model: ModelProto, scales: dict[str, float], images: np.ndarray, keep_float: Collection[str]
) -> ModelProto:
    """Quantise each convolution whose input has a scale: symmetric, weights for each channel."""
    metadata = metadata_of(model)
    if opset_of(model) < PER_CHANNEL_OPSET:
        model = onnx.version_converter.convert_version(model, PER_CHANNEL_OPSET)
        name_nodes(model.graph)
    layers = [
        node
        for node in _quantisable(model)
        if scales.get(node.input[0]) and node.name not in keep_float
    ]
    if not layers:
        raise InputError("no layer of this model can be made INT8; use precision fp16")
    overrides = {
        name: [{"scale": np.array(scales[name], np.float32), "zero_point": np.array(0, np.int8)}]
        for name in {node.input[0] for node in layers}
    }
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, source := Path(folder, "float.onnx"))
        quantization.quantize_static(
            source,
            target := Path(folder, "int8.onnx"),
            _OnePicture(model, images),
            op_types_to_quantize=["Conv"],
            nodes_to_quantize=[node.name for node in layers],
            per_channel=True,
            extra_options={
                "ActivationSymmetric": True,
                "AddQDQPairToWeight": True,
                "QuantizeBias": False,
                "OpTypesToExcludeOutputQuantization": ["Conv"],
                "TensorQuantOverrides": overrides,
            },
        )
        quantised = onnx.load(target)
    replace_all(quantised.opset_import, model.opset_import)
    onnx.helper.set_model_props(quantised, metadata)
    # The quantiser hands a rounded tensor to all its readers; float layers are to get the exact
    # one.
    return restricted_to(quantised, {node.name for node in layers})


def quantised_layers(model: ModelProto) -> list[str]:
    rounded = {node.output[0] for node in model.graph.node if node.op_type == "DequantizeLinear"}
    return [node.name for node in model.graph.node if rounded.intersection(node.input)]


def restricted_to(model: ModelProto, layers: set[str]) -> ModelProto:
    """The Q/DQ graph with every other layer back in float."""
    model = copied(model)
    producer = Wiring(model.graph).producer
    for node in model.graph.node:
        for index, name in enumerate(node.input if node.name not in layers else []):
            if name in producer and producer[name].op_type == "DequantizeLinear":
                node.input[index] = producer[producer[name].input[0]].input[0]
    keep_outputs(model.graph, model.graph.output)
    return model


def activation_scales(model: ModelProto) -> dict[str, float]:
    """The scales of a Q/DQ graph, by tensor name, as a calibration cache holds them."""
    weights = weights_of(model.graph)
    nodes = (n for n in model.graph.node if n.op_type == "QuantizeLinear")
    return {n.input[0]: weights[n.input[1]].item() for n in nodes if n.input[0] not in weights}
