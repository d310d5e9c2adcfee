"""A model's COCO mAP on annotated pictures."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from yolo_trt_ros.core.errors import FrameError
from yolo_trt_ros.inference.loaded_model import LoadedModel
from yolo_trt_ros.io.pictures import Picture, list_pictures
from yolo_trt_ros.offline.coco import Annotations, result_entries
from yolo_trt_ros.offline.pictures import detect_each, refuse_if_any


class Evaluation(NamedTuple):
    detections: int
    precisions: dict[str, tuple[float, float]]  # mAP and mAP50, of "box" and perhaps of "mask"


def annotated_pictures(folder: Path, truth: Annotations) -> list[Picture]:
    return [p for p in list_pictures([folder]) if Path(p.name).name in truth.image_ids]


def evaluate(loaded: LoadedModel, pictures: Sequence[Picture], truth: Annotations) -> Evaluation:
    entries: list[dict[str, Any]] = []
    problems: list[str] = []
    categories = truth.category_ids(loaded.model.names)
    for name, _, result in detect_each(loaded, pictures, problems, truth.has_masks):
        if isinstance(result, FrameError):
            problems.append(f"{name}: {result}")
            continue
        for entry in result_entries(name, result):
            if (category := categories[entry["category_id"]]) is not None:
                image_id = truth.image_ids[Path(name).name]
                entries.append({**entry, "category_id": category, "image_id": image_id})
    refuse_if_any(problems)
    images = [truth.image_ids[Path(picture.name).name] for picture in pictures]
    known = [category for category in categories if category is not None]
    precisions = {"box": truth.mean_average_precision(entries, images, known, "bbox")}
    if entries and "segmentation" in entries[0]:
        precisions["mask"] = truth.mean_average_precision(entries, images, known, "segm")
    return Evaluation(len(entries), precisions)
