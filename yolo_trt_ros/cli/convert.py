"""yolo_trt convert"""

from __future__ import annotations

import argparse

from yolo_trt_ros.cli.shared import common
from yolo_trt_ros.cli.shared.inputs import refuse_overwriting
from yolo_trt_ros.convert.conversion import convert
from yolo_trt_ros.convert.graph.editing import add_metadata, metadata_of
from yolo_trt_ros.convert.precision.calibration_cache import CalibrationCache
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.detector.backends import log_findings
from yolo_trt_ros.models.metadata import combined, embed
from yolo_trt_ros.models.source import source_of
from yolo_trt_ros.settings.groups import BuildSettings, ModelSettings
from yolo_trt_ros.system.files import write_atomically


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help=common.MODEL_HELP)
    common.add_path(parser, "-o", "FILE.onnx")
    common.add_path(
        parser, "--write-cache", "FILE", "also write the INT8 scales as a calibration cache"
    )
    common.add_flags(parser, ModelSettings, BuildSettings)


def run(arguments: argparse.Namespace) -> int:
    source = source_of(options := common.config_of(arguments))
    refuse_overwriting(arguments, arguments.output, arguments.write_cache)
    common.warn_of_builder_flags(arguments)
    if arguments.output.suffix.lower() != ".onnx":
        raise InputError(
            f"the output {arguments.output} must end in .onnx; `yolo_trt build` makes engines"
        )
    if options.optimization_level is not None:
        raise InputError("--optimization-level applies to engines; use it with `yolo_trt build`")
    if arguments.write_cache and options.precision != "int8":
        raise InputError("--write-cache needs --precision int8")
    if options.precision == "int8" and options.dla_core is not None and not arguments.write_cache:
        raise InputError("a DLA takes its INT8 scales apart from the graph; add --write-cache FILE")
    with common.progress_bar():
        converted = convert(source, options)
    if converted.reference.model:
        log_findings(converted.reference.model, source)
    graph = converted.whole()
    add_metadata(graph, embed(combined(source.description, metadata_of(graph))))
    content = graph.SerializeToString()
    write_atomically(arguments.output, content)
    if arguments.write_cache:
        write_atomically(
            arguments.write_cache, CalibrationCache.of_scales(converted.int8_scales).to_bytes()
        )
    shares = ", ".join(f"{share:.0%} {name}" for name, share in converted.layer_shares().items())
    print(
        f"wrote {arguments.output}: {len(content) / 1e6:.1f} MB; convolutions: {shares or 'none'}"
    )
    return 0
