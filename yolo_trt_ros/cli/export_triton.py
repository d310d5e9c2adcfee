"""yolo_trt export-triton"""

from __future__ import annotations

import argparse
import re

from yolo_trt_ros.cli.shared import common
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.models.source import source_of
from yolo_trt_ros.offline.triton_repository import as_onnx, as_plan, folder_for, write_model
from yolo_trt_ros.settings.groups import BuildSettings, ModelSettings

DEFAULT_BATCH = 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("model", help=".onnx, .engine, Darknet .cfg, hf://owner/repo/file or a YAML description")
    common.add_path(parser, "-o", "REPOSITORY")
    flag("--name", help="the model's name there (default: the file's)")
    flag(
        "--format",
        choices=("onnx", "plan"),
        help="a plan needs the server's GPU and TensorRT here (default: onnx; for an engine, plan)",
    )
    common.add_flags(parser, ModelSettings, BuildSettings, batch=DEFAULT_BATCH)


def run(arguments: argparse.Namespace) -> int:
    source = source_of(config := common.config_of(arguments))
    if source.kind not in ("onnx", "darknet", "engine"):
        raise InputError(f"{source} cannot be exported; give an .onnx, .engine or .cfg file")
    name = arguments.name or re.sub(r"[^A-Za-z0-9_.-]+", "_", source.path.stem)
    folder = folder_for(arguments.output, name)
    is_plan = arguments.format == "plan" or (not arguments.format and source.kind == "engine")
    if not is_plan:
        common.warn_of_builder_flags(arguments)
    with common.progress_bar():
        servable = (as_plan if is_plan else as_onnx)(source, config)
    # An engine takes no more than it was built for.
    write_model(
        folder, servable, source, servable.model.geometry.batch if is_plan else config.largest_batch
    )
    print(f"wrote {folder}; once it is served, use it as triton://HOST:8001/{name}")
    return 0
