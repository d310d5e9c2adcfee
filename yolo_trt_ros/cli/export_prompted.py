"""yolo_trt export-prompted"""

from __future__ import annotations

import argparse
from pathlib import Path

from yolo_trt_ros.cli.shared import common
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.io.bags.writer import refuse_existing
from yolo_trt_ros.models.description import parse_description
from yolo_trt_ros.system.extras import require
from yolo_trt_ros.system.files import new_folder, user_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model",
        help="OWL-ViT or OWLv2, by its name on Hugging Face or as a folder; or the .pt file of a "
        "YOLOE or a YOLO-World",
    )
    common.add_path(parser, "-o", "FOLDER")
    parser.add_argument("--input-size", metavar="WIDTHxHEIGHT", help="of a YOLO (default: 640x640)")


def run(arguments: argparse.Namespace) -> int:
    refuse_existing(arguments.output)
    name, size = arguments.model, arguments.input_size
    is_yolo = name.lower().endswith((".pt", ".yaml"))
    size = size and parse_description({"input_size": size}, "the flags", Path()).input_size
    if size and (not is_yolo or size[0] % 32 or size[1] % 32):
        raise InputError("--input-size is for a YOLO, in multiples of 32; an OWL has its own size")
    if not require("tokenizers", "export-prompted").__version__.startswith("0."):
        raise InputError("export-prompted needs an older tokenizers: `pip install 'tokenizers<1'`")
    for library in ("torch", "ultralytics" if is_yolo else "transformers"):
        require(library, "export-prompted")
    from yolo_trt_ros.convert.prompted.export import DESCRIPTION, export

    if is_yolo:
        from yolo_trt_ros.convert.prompted import yolo

        parts = yolo.parts_of(str(user_path(name)), size)
    else:
        from yolo_trt_ros.convert.prompted import owl

        parts = owl.parts_of(str(user_path(name)))
    with new_folder(arguments.output) as folder:
        export(parts, folder)
    print(f"wrote {arguments.output}; give {arguments.output / DESCRIPTION} as `model`")
    return 0
