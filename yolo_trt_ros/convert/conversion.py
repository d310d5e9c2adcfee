"""The graph that the builder builds: the user's model at the precision asked for."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from onnx import ModelProto

from yolo_trt_ros.backends.onnxruntime import OnnxRuntimeNetwork
from yolo_trt_ros.convert.graph.editing import CONVOLUTIONS, Wiring, add_metadata, keep_outputs
from yolo_trt_ros.convert.graph.nms import without_graph_nms
from yolo_trt_ros.convert.graph.plugin_tail import PluginTail, is_nms, split_at_plugin
from yolo_trt_ros.convert.options import BuildOptions
from yolo_trt_ros.convert.precision import int8
from yolo_trt_ros.convert.precision.calibration_cache import looks_like_cache, read_cache
from yolo_trt_ros.convert.precision.foreign_int8 import (
    refuse_integer_operators,
    symmetric_scales,
    tensorrt_takes,
)
from yolo_trt_ros.convert.precision.fp16 import HALF_SUFFIX, to_fp16
from yolo_trt_ros.convert.precision.fp16_audit import Finding, audit_activations, audit_weights
from yolo_trt_ros.convert.precision.fp32 import is_quantised, to_fp32
from yolo_trt_ros.convert.precision.int8_sensitivity import JUDGING_PICTURES, spare_sensitive_layers
from yolo_trt_ros.convert.reading import read_graph
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.core.frame import Frame
from yolo_trt_ros.io.pictures import sample_frames
from yolo_trt_ros.models.metadata import combined
from yolo_trt_ros.models.model import Model, preprocessing_for
from yolo_trt_ros.models.preprocessing import place
from yolo_trt_ros.models.source import ModelSource
from yolo_trt_ros.models.tensors import InputGeometry, only_input
from yolo_trt_ros.runners.cpu.letterbox import input_tensor
from yolo_trt_ros.runners.probe import probe_frame, probe_model

log = logging.getLogger(__name__)
MAX_CALIBRATION_PICTURES = 500


class FloatGraph:
    """A model in FP32, up to any plugin, with what is needed to feed it."""

    def __init__(self, source: ModelSource, keep_quantisation: bool = False) -> None:
        original, said = read_graph(source), source.description
        self.was_quantised = is_quantised(original)
        body, tail = split_at_plugin(original)
        plain = to_fp32(body, keep_quantisation)
        # Where the file's own Q/DQ cannot stay, its ranges stand in for a calibration.
        self.own_scales: dict[str, float] | None = None
        if keep_quantisation and not tensorrt_takes(plain.graph):
            self.own_scales, plain = symmetric_scales(plain.graph), to_fp32(plain)
        self.body = without_graph_nms(plain, said.input_size)
        self.tail = tail
        self.network = OnnxRuntimeNetwork(self.body.SerializeToString(), said.input_size)
        self.image = only_input(self.network.inputs)
        self.model: Model | None = None
        if tail is None or is_nms(tail.plugin):
            self.model = probe_model(self.network, said)
            self.preprocessing = self.model.preprocessing
        else:
            said = combined(said, self.network.metadata)
            self.preprocessing = preprocessing_for(said, "ultralytics", self.image)
        if self.model and tail is None:
            used = self.model.layout.tensors
            keep_outputs(self.body.graph, (o for o in self.body.graph.output if o.name in used))

    def inputs(self, frames: list[Frame]) -> Iterator[np.ndarray]:
        return (input_tensor(frame, self.preprocessing, self.image) for frame in frames)

    def pictures(self, paths: list[Path], topic: str | None = None) -> list[Frame]:
        """Evenly spread frames, already at the network's size to bound their memory."""
        geometry = InputGeometry.of(self.image)
        size = (geometry.width, geometry.height)

        def scaled(frame: Frame) -> Frame:
            at = place(self.preprocessing.resize, (frame.width, frame.height), size)
            return Frame(cv2.resize(frame.bgr(), (at.width, at.height)))

        return sample_frames(paths, MAX_CALIBRATION_PICTURES, topic, scaled)

    def audit(self, frames: list[Frame]) -> list[Finding]:
        return [*audit_weights(self.body), *audit_activations(self.body, self.inputs(frames))]


@dataclass(frozen=True)
class Converted:
    reference: FloatGraph
    body: ModelProto
    fp32_layers: frozenset[str]  # those that a builder must not lower

    @property
    def tail(self) -> PluginTail | None:
        return self.reference.tail

    def whole(self) -> ModelProto:
        return self.tail.reattach(self.body) if self.tail else self.body

    def layer_shares(self) -> dict[str, float]:
        """The share of the convolutions at each precision."""
        wiring = Wiring(self.body.graph)

        def precision(layer_input: str) -> str:
            producer = wiring.producer.get(layer_input)
            if producer and producer.op_type == "DequantizeLinear":
                return "int8"
            return "fp16" if layer_input.endswith(HALF_SUFFIX) else "fp32"

        nodes = self.body.graph.node
        counts = Counter(precision(n.input[1]) for n in nodes if n.op_type in CONVOLUTIONS)
        return {
            name: round(count / sum(counts.values()), 3) for name, count in sorted(counts.items())
        }


def _to_int8(
    graph: FloatGraph, frames: list[Frame], cache: Path | None, kept: set[str]
) -> ModelProto:
    if cache:
        scales = int8.scales_from_cache(graph.body, read_cache(cache))
    else:
        scales = int8.calibrate(graph.body, graph.inputs(frames), len(frames))
    quantised = int8.quantise(graph.body, scales, next(graph.inputs(frames)), kept)
    if cache:
        return quantised
    spread = frames[:: max(len(frames) // JUDGING_PICTURES, 1)][:JUDGING_PICTURES]
    return spare_sensitive_layers(quantised, graph.model, list(graph.inputs(spread)))


def convert(source: ModelSource, options: BuildOptions) -> Converted:
    calibration = Path(options.calibration).expanduser() if options.calibration else None
    has_cache = calibration is not None and looks_like_cache(calibration)
    as_quantised = options.precision == "int8" and calibration is None
    graph = FloatGraph(source, keep_quantisation=as_quantised)
    refuse_integer_operators(graph.body.graph)
    if as_quantised and not graph.was_quantised:
        raise InputError(
            "int8 needs calibration data; set `calibration` (--calibration) to a folder of "
            "pictures, a video, a bag or a TensorRT calibration cache"
        )
    if graph.was_quantised and not as_quantised:
        log.warning("the model's own INT8 scales are dropped; precision int8 alone would keep them")
    frames = [probe_frame()]
    if calibration and not has_cache:
        frames = graph.pictures([calibration], options.calibration_topic)
    body, kept = graph.body, Wiring(graph.body.graph).box_arithmetic()
    if options.precision != "fp32" and not as_quantised:
        for finding in graph.audit(frames):
            kept |= finding.fp32_layers
            log.log(logging.WARNING if finding.fp32_layers else logging.DEBUG, "%s", finding)
    if options.precision == "fp16":
        body = to_fp16(body, kept)
    elif options.precision == "int8" and calibration:
        body = _to_int8(graph, frames, calibration if has_cache else None, kept)
    elif graph.own_scales is not None:
        log.warning(
            "TensorRT takes only symmetric int8, so the model's Q/DQ nodes are made anew from its "
            "own ranges; `calibration` usually gives a better result"
        )
        body = int8.quantise(body, graph.own_scales, next(graph.inputs(frames)), kept)
    geometry = InputGeometry.of(graph.image)
    add_metadata(body, {"imgsz": str([geometry.height, geometry.width])})
    return Converted(graph, body, frozenset(kept))
