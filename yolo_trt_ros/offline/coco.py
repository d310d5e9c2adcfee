"""Results in COCO's format, and their mAP through pycocotools."""

from __future__ import annotations

import contextlib
import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from yolo_trt_ros.core.compat import zip_equal
from yolo_trt_ros.core.errors import InputError, one_line
from yolo_trt_ros.core.result import Result
from yolo_trt_ros.system.extras import require
from yolo_trt_ros.system.files import read_small

MAX_ANNOTATION_BYTES = 2 << 30


def result_entries(file_name: str, result: Result) -> list[dict[str, Any]]:
    def rounded(values: np.ndarray, digits: int = 2) -> Any:
        return values.astype(float).round(digits).tolist()

    entries = []
    for index, (label, box) in enumerate(zip_equal(result.labels, result.boxes)):
        entry = {
            "file_name": file_name,
            "category_id": int(result.class_ids[index]),
            "label": label,
            "score": rounded(result.scores[index], 5),
            "bbox": rounded(np.append(box[:2], box[2:] - box[:2])),
        }
        if result.masks is not None:
            codec = require("pycocotools.mask", "writing masks as COCO RLE")
            rle = codec.encode(np.asfortranarray(result.masks[index]).view(np.uint8))
            entry["segmentation"] = {"size": rle["size"], "counts": rle["counts"].decode()}
        if result.keypoints is not None:
            entry["keypoints"] = rounded(result.keypoints[index].ravel())
        if result.oriented_boxes is not None:
            entry["oriented_box"] = rounded(result.oriented_boxes[index], 4)
        entries.append(entry)
    return entries


class Annotations:
    def __init__(self, path: Path) -> None:
        self._truth = require("pycocotools.coco", "eval").COCO()
        content = read_small(path, MAX_ANNOTATION_BYTES)
        try:
            self._truth.dataset = data = {"info": {}, **json.loads(content)}
            self.image_ids = {
                Path(image["file_name"]).name: image["id"] for image in data["images"]
            }
            self._categories = {
                c["name"]: c["id"] for c in sorted(data["categories"], key=lambda c: c["id"])
            }
            for annotation in data["annotations"]:
                annotation.setdefault("iscrowd", 0)
                annotation.setdefault("area", annotation["bbox"][2] * annotation["bbox"][3])
            self.has_masks = all(
                annotation.get("segmentation") for annotation in data["annotations"]
            )
            with contextlib.redirect_stdout(io.StringIO()):
                self._truth.createIndex()
        except (
            ValueError,
            KeyError,
            TypeError,
            IndexError,
            AttributeError,
            RecursionError,
        ) as error:
            raise InputError(
                f"{path} is no COCO annotation file ({type(error).__name__}: "
                f"{one_line(error, 100)}); "
                "it needs `images`, `annotations` and `categories`"
            ) from error

    def category_ids(self, names: Sequence[str]) -> list[int | None]:
        """The annotations' id for each class: by name if the names agree, else by position."""
        known, ours = set(self._categories), set(names)
        if ours <= known or known <= ours:
            return [self._categories.get(name) for name in names]
        if len(names) == len(known):
            return list(self._categories.values())
        raise InputError(
            f"the model's {len(names)} classes and the {len(known)} categories of the annotations "
            "agree neither in names nor in number; name the model's classes with --labels"
        )

    def mean_average_precision(
        self, entries: list[dict[str, Any]], image_ids: list[int], categories: list[int], kind: str
    ) -> tuple[float, float]:
        """mAP over IoU 0.5 to 0.95, and at 0.5. `kind` is "bbox" or "segm"."""
        if not entries:
            return 0.0, 0.0
        keys = ("image_id", "category_id", "score", "bbox" if kind == "bbox" else "segmentation")
        with contextlib.redirect_stdout(io.StringIO()):
            found = self._truth.loadRes([{key: entry[key] for key in keys} for entry in entries])
            evaluation = require("pycocotools.cocoeval", "eval").COCOeval(self._truth, found, kind)
            evaluation.params.imgIds, evaluation.params.catIds = image_ids, categories
            evaluation.evaluate()
            evaluation.accumulate()
            evaluation.summarize()
        return float(evaluation.stats[0]), float(evaluation.stats[1])
