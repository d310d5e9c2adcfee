"""An ONNX graph becomes a TensorRT plan."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx

from yolo_trt_ros.backends.tensorrt import versions, weak_typing
from yolo_trt_ros.backends.tensorrt.log import take_errors, tensorrt_logger
from yolo_trt_ros.convert.precision.fp16 import tensors_of_type
from yolo_trt_ros.core.errors import InputError, one_line
from yolo_trt_ros.models.tensors import InputGeometry, TensorSpec, fixed_inputs, image_input
from yolo_trt_ros.settings.groups import BuildSettings
from yolo_trt_ros.system import progress
from yolo_trt_ros.system.files import read_cached, write_cached

log = logging.getLogger(__name__)


def build_plan(
    graph: bytes,
    inputs: Mapping[str, TensorSpec],
    options: BuildSettings,
    timing_cache: Path | None = None,
    offline_target: str | None = None,
    fp32_layers: Collection[str] | None = None,
    int8_scales: Mapping[str, float] | None = None,
    channels_last: Collection[str] = (),
) -> bytes:
    """`inputs` gives the size that dynamic dimensions are tuned for.

    What is FP32 in the graph stays so, or only `fp32_layers` where those are named. The inputs and
    outputs in `channels_last` are FP16 in the order that convolutions use, which saves a copy each.
    """
    trt = versions.import_tensorrt()
    builder = trt.Builder(tensorrt_logger())
    on_dla = options.dla_core is not None
    strongly_typed = versions.takes_precision_from_graph(trt, options.precision, on_dla)
    if on_dla and (reason := versions.why_no_dla(trt)):
        raise InputError(f"{reason}; leave `dla_core` unset")
    if int8_scales and not versions.takes_scales_on_tensors(trt):
        raise InputError(
            f"{versions.version_text(trt)} wants Q/DQ for a DLA's INT8, and we build that only "
            "as TensorRT up to 10.7 takes it; use precision fp16"
        )
    network = versions.new_network(trt, builder, strongly_typed)
    parser = trt.OnnxParser(network, tensorrt_logger())
    if not parser.parse(graph):
        reasons = "; ".join(parser.get_error(index).desc() for index in range(parser.num_errors))
        raise InputError(
            f"{versions.version_text(trt)} cannot read the graph ({one_line(reasons, 400)}); "
            "export it again with opset 17 and without NMS, or set `plugin_libraries`"
        )
    config = builder.create_builder_config()
    versions.choose_target(trt, config, offline_target)
    if options.precision != "int8":
        # TF32 is on by default, and no finer than FP16.
        config.clear_flag(trt.BuilderFlag.TF32)
    if not strongly_typed:
        weak_typing.allow_precision(trt, config, options.precision)
        if options.precision != "fp32":
            weak_typing.pin_fp32(trt, network, *_fp32_and_other_tensors(graph, fp32_layers))
            weak_typing.pin_convolutions(trt, network, int8_scales or {})
        weak_typing.set_int8_scales(network, int8_scales or {})
    versions.put_channels_last(trt, network, channels_last, strongly_typed)
    if options.optimization_level is not None:
        versions.set_optimization_level(trt, config, options.optimization_level)
    if options.workspace_mb:
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, options.workspace_mb << 20)
    if options.dla_core is not None:
        _use_dla(trt, builder, config, options.dla_core)
    parsed = (network.get_input(index) for index in range(network.num_inputs))
    declared = {each.name: replace(inputs[each.name], shape=tuple(each.shape)) for each in parsed}
    _add_profiles(builder, config, declared, InputGeometry.of(image_input(inputs)), options)
    timings = _load_timings(config, timing_cache)
    progress.report("building the engine", 0.0)
    monitor = versions.watch_progress(
        trt, config, lambda share: progress.report("building the engine", share)
    )
    plan = builder.build_serialized_network(network, config)
    del monitor
    if plan is None:
        raise InputError(
            f"{versions.version_text(trt)} cannot build the model at {options.precision} "
            f"({take_errors()}); try another precision, a larger workspace, or an export without "
            "NMS"
        )
    if timing_cache and timings is not None:
        write_cached(timing_cache, bytes(timings.serialize()))
    return bytes(plan)


def _fp32_and_other_tensors(
    graph: bytes, fp32_layers: Collection[str] | None
) -> tuple[set[str], set[str]]:
    model = onnx.load_model_from_string(graph)
    halves = tensors_of_type(model, onnx.TensorProto.FLOAT16)
    fp32: set[str] = set()
    others = {value.name for value in model.graph.input}
    for node in model.graph.node:
        is_named = fp32_layers is None or node.name in fp32_layers
        is_fp32 = is_named and halves.isdisjoint((*node.input, *node.output))
        (fp32 if is_fp32 else others).update(node.output)
    return fp32, others


def _use_dla(trt: Any, builder: Any, config: Any, core: int) -> None:
    if not 0 <= core < builder.num_DLA_cores:
        raise InputError(
            f"DLA core {core} is asked for, but {versions.version_text(trt)} finds "
            f"{builder.num_DLA_cores} here (Orin Nano and Thor have none); leave `dla_core` unset"
        )
    config.default_device_type = trt.DeviceType.DLA
    config.DLA_core = core
    config.set_flag(trt.BuilderFlag.GPU_FALLBACK)


def _add_profiles(
    builder: Any,
    config: Any,
    declared: Mapping[str, TensorSpec],
    usual: InputGeometry,
    options: BuildSettings,
) -> None:
    geometry, size = InputGeometry.of(image_input(declared)), (usual.width, usual.height)
    if geometry.batch > 0 and options.largest_batch > geometry.batch:
        log.info("the model's batch is fixed at %d; export it as dynamic for more", geometry.batch)
    # A DLA takes no range of shapes.
    low = geometry.fixed(
        1 if options.dla_core is None else options.largest_batch, options.min_size, size
    )
    best = geometry.fixed(options.largest_batch, None, size)
    high = geometry.fixed(options.largest_batch, options.max_size, size)
    if not (low.width <= best.width <= high.width and low.height <= best.height <= high.height):
        raise InputError(
            f"the input size {best.width}x{best.height} must lie between the smallest and the "
            "largest size; set `input_size`"
        )
    # Also for fixed inputs: without one, TensorRT 8 cannot run shapes that depend on the data.
    ranges = [(low, best, high)]
    if low.batch < best.batch:
        # Kernels that were chosen for a full batch are slow for a lone frame.
        ranges.append((low, replace(best, batch=1), replace(high, batch=1)))
    for sizes in ranges:
        smallest, tuned, largest = (fixed_inputs(declared, each.shape) for each in sizes)
        profile = builder.create_optimization_profile()
        for name in declared:
            profile.set_shape(name, smallest[name].shape, tuned[name].shape, largest[name].shape)
        config.add_optimization_profile(profile)


def _load_timings(config: Any, path: Path | None) -> Any:
    """What earlier builds measured. A cache that TensorRT refuses is started afresh."""
    if path is None:
        return None
    for content in (read_cached(path), b""):
        timings = config.create_timing_cache(content)
        if timings is not None and config.set_timing_cache(timings, False):
            take_errors()
            return timings
    return None
