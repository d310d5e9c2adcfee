"""yolo_trt inspect"""

from __future__ import annotations

import argparse
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

from yolo_trt_ros.backends.network import Network
from yolo_trt_ros.backends.tensorrt.engine_file import read_engine
from yolo_trt_ros.cli.shared import common
from yolo_trt_ros.convert.precision.calibration_cache import looks_like_cache, read_cache
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.detector.backends import (
    plain_network,
    probe_source,
)
from yolo_trt_ros.detector.fitting import survey
from yolo_trt_ros.engines.cache import summary
from yolo_trt_ros.models.source import ModelSource, source_of
from yolo_trt_ros.settings.groups import ModelSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help=f"{common.MODEL_HELP}; or a calibration cache")
    parser.add_argument(
        "pictures", nargs="*", type=common.user_path, help="also audit the activations on these"
    )
    common.add_flags(parser, ModelSettings)


def _show_cache(path: Path) -> None:
    cache = read_cache(path)
    dead = cache.dead_tensors
    print(f"calibration cache {cache.header}: {len(cache.scales)} tensors, {len(dead)} dead")
    for name, scale in cache.scales.items():
        print(
            f"  {name}: scale {scale:.6g}, range "
            f"{127 * scale:.6g}{' (dead)' if name in dead else ''}"
        )


def _show_model(network: Network, source: ModelSource) -> None:
    for tensor in network.inputs.values():
        print(f"input     {tensor}")
    for tensor in network.outputs.values():
        print(f"output    {tensor}")
    model = probe_source(network, source)
    more = f", ... ({len(model.names)} in all)" if len(model.names) > 8 else ""
    print(f"layout    {model.layout}")
    print(f"evidence  {model.layout.evidence}")
    print(f"fed with  {model.preprocessing}")
    print(f"classes   {', '.join(model.names[:8])}{more}")


def _show_fit(source: ModelSource) -> None:
    from yolo_trt_ros.convert.reading import read_graph

    if not (surveyed := survey(source)):
        print("fitted    no: it has no padding to save, or the CPU cannot run it")
        return
    fit = surveyed[1]
    for across, down in ((16, 9), (4, 3)):
        width, height = size = fit.size_for([Fraction(across, down)]) or fit[:2]
        text = f"{width}x{height}, {1 - width * height / (fit.width * fit.height):.0%} fewer pixels"
        try:
            read_graph(replace(source, description=replace(source.description, input_size=size)))
        except InputError as error:
            text = f"no: {error.__cause__ or error}"
        print(f"fitted    to a {across}:{down} camera: {text}")


def _show_conversion(source: ModelSource, arguments: argparse.Namespace) -> None:
    from yolo_trt_ros.convert.conversion import Converted, FloatGraph
    from yolo_trt_ros.convert.tailoring import Tailored

    graph = FloatGraph(source)
    if graph.model and not graph.tail:
        tailored = Tailored(Converted(graph, graph.body, frozenset()), graph.model, "fp32")
        sizes = " or ".join(str(len(each.graph.node)) for each in tailored.graphs)
        print(f"engine    runs {sizes} of {len(graph.body.graph.node)} nodes: {tailored.note}")
    frames = (
        graph.pictures(arguments.pictures, common.topic_of(arguments)) if arguments.pictures else []
    )
    findings = sorted(graph.audit(frames), key=lambda finding: not finding.fp32_layers)
    harmful = sum(bool(finding.fp32_layers) for finding in findings)
    scope = (
        f"weights, and activations on {len(frames)} pictures"
        if frames
        else "weights; give pictures for activations"
    )
    print(f"FP16 audit ({scope}): {harmful} harmful, {len(findings) - harmful} harmless")
    for finding in findings:
        print(f"  {finding}")


def run(arguments: argparse.Namespace) -> int:
    path = common.user_path(arguments.file)
    if looks_like_cache(path):
        _show_cache(path)
        return 0
    source = source_of(config := common.config_of(arguments, model=arguments.file))
    with plain_network(source, config) as network:
        _show_model(network, source)
    if source.kind == "engine" and (file := read_engine(source.path)).record:
        print(f"built     with {file.record['tensorrt']} on {file.record['gpu']}: {summary(file)}")
        if choice := file.record.get("choice"):
            print(f"          {choice}")
    if source.kind in ("onnx", "darknet"):
        if not source.description.input_size:
            _show_fit(source)
        _show_conversion(source, arguments)
    return 0
