"""Convert, build and check one engine. This runs in a child process; see cache.py."""

from __future__ import annotations

import logging
from dataclasses import asdict
from pathlib import Path

from onnx import ModelProto

from yolo_trt_ros.backends.tensorrt.engine_file import EngineFile, new_engine
from yolo_trt_ros.backends.tensorrt.log import load_plugins
from yolo_trt_ros.backends.tensorrt.network import TensorRtNetwork
from yolo_trt_ros.backends.tensorrt.versions import (
    always_uses_tf32,
    has_plugin,
    import_tensorrt,
    takes_precision_from_graph,
    version_text,
)
from yolo_trt_ros.backends.tensorrt.weak_typing import built_layers, convolution_precisions
from yolo_trt_ros.convert.conversion import Converted, FloatGraph, convert
from yolo_trt_ros.convert.graph.editing import metadata_of
from yolo_trt_ros.convert.graph.plugin_tail import is_nms
from yolo_trt_ros.convert.options import BuildOptions, shares_of
from yolo_trt_ros.convert.precision.fp32 import is_quantised
from yolo_trt_ros.convert.precision.tf32 import with_rounded_weights
from yolo_trt_ros.convert.reading import side_files
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.engines.builder import build_plan
from yolo_trt_ros.engines.cache import QUANTISER_REVISION, timings_path
from yolo_trt_ros.engines.self_check import disagreement
from yolo_trt_ros.gpu.context import in_context, the_gpu
from yolo_trt_ros.models.source import ModelSource
from yolo_trt_ros.models.tensors import InputGeometry
from yolo_trt_ros.runners.probe import probe_frame
from yolo_trt_ros.system.files import digest

log = logging.getLogger(__name__)


@in_context
def make_engine(source: ModelSource, options: BuildOptions, cache_dir: Path) -> EngineFile:
    trt = import_tensorrt()
    load_plugins(source.description.plugin_libraries or ())
    converted, timing_cache = convert(source, options), timings_path(cache_dir)
    graph, tail = converted.body, converted.tail
    plan = _build(graph, converted, options, timing_cache)
    tensors = check_plan(plan, converted.reference, options, cache_dir)
    if tail and is_nms(tail.plugin) and not has_plugin(trt, tail.plugin.op_type):
        log.info("%s has no %s; our NMS stands in for it", version_text(trt), tail.plugin.op_type)
    elif tail:
        log.info("the graph was checked up to its plugin; building it with %s", tail.plugin.op_type)
        graph = converted.whole()
        plan = _build(graph, converted, options, timing_cache)
        network = TensorRtNetwork(EngineFile(plan, {}, {}), dla_core=options.dla_core)
        tensors = _tensors(network)
        network.close()
    folder = source.path.parent
    facts = {
        "source": str(source.path.absolute()),
        "side_files": {
            name: digest((folder / name).read_bytes()) for name in side_files(source.path)
        },
        "options": asdict(options),
        "tensorrt": version_text(trt),
        "gpu": the_gpu().name,
        "tensors": tensors,
        "quantiser_revision": QUANTISER_REVISION,
        "convolutions": _convolution_shares(plan, converted, options),
    }
    return new_engine(plan, metadata_of(graph), facts)


def _build(graph: ModelProto, converted: Converted, options: BuildOptions, timings: Path) -> bytes:
    inputs = converted.reference.network.inputs
    if always_uses_tf32(import_tensorrt()):
        graph = with_rounded_weights(graph)
    return build_plan(
        graph.SerializeToString(),
        inputs,
        options,
        timings,
        fp32_layers=converted.fp32_layers if options.precision == "int8" else None,
        int8_scales=None if is_quantised(graph) else converted.int8_scales,
    )


def _convolution_shares(
    plan: bytes, converted: Converted, options: BuildOptions
) -> dict[str, float]:
    trt = import_tensorrt()
    if takes_precision_from_graph(trt, options.precision, options.dla_core is not None):
        return converted.layer_shares()
    return shares_of(convolution_precisions(built_layers(trt, plan, options.dla_core)))


def _tensors(network: TensorRtNetwork) -> list[str]:
    return [str(tensor) for tensor in (*network.inputs.values(), *network.outputs.values())]


def check_plan(
    plan: bytes, reference: FloatGraph, options: BuildOptions, cache_dir: Path | None = None
) -> list[str]:
    """Run the plan beside ONNX Runtime; return its tensors, or refuse it."""
    geometry = InputGeometry.of(reference.image)
    size = (geometry.width, geometry.height)
    network = TensorRtNetwork(
        EngineFile(plan, {}, {}), size, options.batch, options.dla_core, cache_dir
    )
    try:
        image, images = reference.image.name, next(reference.inputs([probe_frame()]))
        found = network.run({image: images[:1].repeat(network.inputs[image].shape[0], 0)})
        network.save_kernels()
        expected = reference.network.run({image: images})
        if reference.model is None:
            found = {name: values[: len(images)] for name, values in found.items()}
        problem = disagreement(reference.model, found, expected, options.precision == "int8")
    finally:
        network.close()
    message = (
        f"the {options.precision} engine that {version_text(import_tensorrt())} built disagrees "
        f"with ONNX Runtime on a test picture: {problem}"
    )
    if problem and options.precision != "int8":
        fix = "use precision fp32" if options.precision == "fp16" else "try another TensorRT"
        raise InputError(f"{message}; it is refused: {fix}, or export the model again")
    if problem:
        log.warning("%s; check it on your own pictures with `yolo_trt verify`", message)
    return _tensors(network)
