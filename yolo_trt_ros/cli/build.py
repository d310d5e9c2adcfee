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
from yolo_trt_ros.engines.cache import summary
from yolo_trt_ros.models.description import parse_description
from yolo_trt_ros.models.metadata import combined, embed
from yolo_trt_ros.models.source import KIND_OF_SUFFIX, source_of
from yolo_trt_ros.settings.groups import BuildSettings, ModelSettings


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
    common.add_flags(parser, ModelSettings, BuildSettings)


def _size(text: str | None, flag: str) -> tuple[int, int] | None:
    return parse_description({"input_size": text}, flag, Path()).input_size if text else None


def run(arguments: argparse.Namespace) -> int:
    config, output = common.config_of(arguments), arguments.output
    source = source_of(config)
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
    config = replace(config, is_for_export=bool(output), min_size=sizes[0], max_size=sizes[1])
    with common.progress_bar():
        network, engine = open_engine(source, config)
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
