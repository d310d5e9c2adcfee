"""yolo_trt eval"""

import argparse
import json
from pathlib import Path
from typing import Any

from yolo_trt_ros.cli import common
from yolo_trt_ros.core.errors import FrameError, InputError
from yolo_trt_ros.io.pictures import list_pictures
from yolo_trt_ros.offline.coco import Annotations, result_entries
from yolo_trt_ros.system.files import write_atomically


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help=common.MODEL_HELP)
    parser.add_argument("pictures", type=common.user_path, help="a folder of annotated pictures")
    parser.add_argument("annotations", type=common.user_path, help="a COCO annotation file")
    parser.add_argument("--json", type=common.user_path, metavar="FILE", help="write the figures")
    common.add_detector_flags(parser, score=0.001, iou=0.7)


def run(arguments: argparse.Namespace) -> int:
    if arguments.json:
        common.refuse_overwriting(
            arguments.json, arguments.annotations, common.user_path(arguments.model)
        )
    truth = Annotations(arguments.annotations)
    pictures = [
        p for p in list_pictures([arguments.pictures]) if Path(p.name).name in truth.image_ids
    ]
    if not pictures:
        raise InputError(f"no picture in {arguments.pictures} is named in {arguments.annotations}")
    entries: list[dict[str, Any]] = []
    problems: list[str] = []
    with common.open_detector(arguments.model, arguments) as detector:
        categories = truth.category_ids(detector.class_names)
        for name, _, result in common.detect_each(detector, pictures, problems, truth.has_masks):
            if isinstance(result, FrameError):
                problems.append(f"{name}: {result}")
                continue
            for entry in result_entries(name, result):
                if (category := categories[entry["category_id"]]) is not None:
                    image_id = truth.image_ids[Path(name).name]
                    entries.append({**entry, "category_id": category, "image_id": image_id})
    common.refuse_if_any(problems)
    images = [truth.image_ids[Path(picture.name).name] for picture in pictures]
    known = [category for category in categories if category is not None]
    figures: dict[str, float] = {"pictures": len(images)}
    print(
        f"{len(images)} of the {len(truth.image_ids)} annotated pictures, {len(entries)} detections"
    )
    for name, kind in (("box", "bbox"), ("mask", "segm")):
        if kind == "bbox" or (entries and "segmentation" in entries[0]):
            overall, at_half = truth.mean_average_precision(entries, images, known, kind)
            figures |= {f"{name}_map": overall, f"{name}_map50": at_half}
            print(f"{name} mAP {overall:.4f}   {name} mAP50 {at_half:.4f}")
    if arguments.json:
        write_atomically(arguments.json, json.dumps(figures, indent=1).encode())
    return 0
