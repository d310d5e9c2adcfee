"""yolo_trt build"""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path

from yolo_trt_ros.backends.tensorrt.engine_file import new_engine, read_record, write_engine
from yolo_trt_ros.cli.shared import common
from yolo_trt_ros.cli.shared.inputs import refuse_overwriting
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.detector.backends import choose_backend, open_engine
from yolo_trt_ros.detector.settings import Settings
from yolo_trt_ros.engines.cache import summary
from yolo_trt_ros.models.description import parse_description
from yolo_trt_ros.models.metadata import combined, embed
from yolo_trt_ros.models.source import KIND_OF_SUFFIX


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("model", help=".onnx, Darknet .cfg, hf://owner/repo/file or a YAML description")
    flag(
        "-o",
        "--output",
        type=common.user_path,
        metavar="FILE.engine",
        help="default: only fill the cache",
    )
    flag("--min-size", metavar="WxH", help="the smallest input that a dynamic engine shall take")
    flag("--max-size", metavar="WxH", help="the largest")
    common.add_model_flags(parser)
    common.add_build_flags(parser)


def _size(text: str | None, flag: str) -> tuple[int, int] | None:
    return parse_description({"input_size": text}, flag, Path()).input_size if text else None


def run(arguments: argparse.Namespace) -> int:
    settings, output = Settings(**common.settings_of(arguments)), arguments.output
    source, options = settings.source(arguments.model), settings.load_options()
    if source.kind not in ("onnx", "darknet"):
        raise InputError(f"{source} holds no graph to build from; give the .onnx or .cfg file")
    if output and KIND_OF_SUFFIX.get(output.suffix.lower()) != "engine":
        raise InputError(f"the output {output} must end in .engine")
    if output and output.exists() and not read_record(output):
        raise InputError(
            f"{output} exists and is not ours, so it is left as it is; choose another name"
        )
    refuse_overwriting(arguments, output, output and output.with_name(f"{output.name}.json"))
    choose_backend("tensorrt", source)
    sizes = _size(arguments.min_size, "--min-size"), _size(arguments.max_size, "--max-size")
    options = replace(options, build=replace(options.build, min_size=sizes[0], max_size=sizes[1]))
    with common.progress_bar():
        network, engine = open_engine(source, options)
    network.close()
    print(summary(engine))
    if choice := engine.record.get("choice"):
        print(choice)
    if output:
        described = combined(source.description, engine.metadata)
        write_engine(
            output, new_engine(engine.plan, {**engine.metadata, **embed(described)}, engine.record)
        )
        print(f"wrote {output} and its record {output.name}.json; keep them together")
    return 0
