"""A COCO annotation file as labelling tools write it, checked and numbered anew."""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from yolo_trt_ros.core.errors import InputError, one_line
from yolo_trt_ros.offline.harvest import NOTICE
from yolo_trt_ros.system.files import read_small

MAX_ANNOTATION_BYTES = 2 << 30


@dataclass
class AnnotatedPicture:
    file_name: str
    size: tuple[int, int] | None  # width and height, where the file gives them
    objects: list[dict[str, Any]] = field(default_factory=list)


def _box(given: Any) -> list[float]:
    box = [float(value) for value in given]
    if len(box) != 4 or not all(map(math.isfinite, box)) or min(box[2:]) < 0:
        raise ValueError("its bbox is not x, y, width and height")
    return box


def _mask(given: Any) -> Any:
    """Polygons or a run-length code as pycocotools takes them; nothing if it is neither."""
    if isinstance(given, dict):
        counts, size = given["counts"], given["size"]
        return given if isinstance(counts, str) or sum(counts) == math.prod(size) else None
    parts = given if not given or isinstance(given[0], list) else [given]
    # A part of one or two points has no area.
    polygons = [part for part in parts or () if len(part) >= 6 and len(part) % 2 == 0]
    return [[float(value) for value in polygon] for polygon in polygons]


class Annotations:
    """Ids only tie entries together, so 7 and "7" are the same, and annotations need none."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.notes: list[str] = []
        content = read_small(path, MAX_ANNOTATION_BYTES)
        try:
            data = json.loads(content)
            images, categories, objects = (
                list(data[key]) for key in ("images", "categories", "annotations")
            )
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise InputError(
                f"{path} is no COCO annotation file ({type(error).__name__}: "
                f"{one_line(error, 100)}); it needs `images`, `annotations` and `categories`"
            ) from error
        pictures, names = self._pictures(images), self._category_names(categories)
        self.pictures = list(pictures.values())
        self._attach(objects, pictures, names)
        # Roboflow lists the parent of its categories among them.
        parents = {str(each.get("supercategory")) for each in categories} - {"none"}
        used = {str(each["category_id"]) for each in objects}
        own = {str(e["id"]): e.get("supercategory") for e in categories}
        self.categories = list(  # in the order of their ids
            dict.fromkeys(
                name
                for key, name in names.items()
                if key in used or name not in parents or own[key] == name
            )
        )
        if NOTICE in str(data.get("info")) and (count := sum("score" in each for each in objects)):
            self.notes.append(
                f"{count} of {len(objects)} annotations are still model-labelled, so these figures "
                "show agreement with that model, not accuracy"
            )

    @contextmanager
    def _reading(self, section: str, index: int) -> Iterator[None]:
        try:
            yield
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
            why = f"it lacks {error}" if isinstance(error, KeyError) else one_line(error, 100)
            raise InputError(f"{self.path}: {section}[{index}] is wrong: {why}; mend it") from error

    def _pictures(self, images: list[Any]) -> dict[str, AnnotatedPicture]:
        pictures: dict[str, AnnotatedPicture] = {}
        for index, image in enumerate(images):
            with self._reading("images", index):
                if (key := str(image["id"])) in pictures:
                    raise ValueError(f"{pictures[key].file_name} has the id {key} too")
                width, height = (int(float(image.get(side) or 0)) for side in ("width", "height"))
                size = (width, height) if width and height else None
                pictures[key] = AnnotatedPicture(image["file_name"].replace("\\", "/"), size)
        return pictures

    def _category_names(self, categories: list[Any]) -> dict[str, str]:
        names: dict[str, str] = {}
        for index, category in enumerate(categories):
            with self._reading("categories", index):
                if (key := str(category["id"])) in names:
                    raise ValueError(f"{names[key]} has the id {key} too")
                names[key] = str(category["name"])
        return {key: names[key] for key in sorted(names, key=lambda key: key.zfill(20))}

    def _attach(
        self, objects: list[Any], pictures: dict[str, AnnotatedPicture], names: dict[str, str]
    ) -> None:
        strays: Counter[str] = Counter()
        for index, given in enumerate(objects):
            with self._reading("annotations", index):
                picture = pictures.get(str(given["image_id"]))
                name = names.get(str(given["category_id"]))
                if picture is None or name is None:
                    strays["image_id" if picture is None else "category_id"] += 1
                    continue
                box = _box(given["bbox"])
                picture.objects.append(
                    {
                        "id": index + 1,  # pycocotools takes 0 for "not matched"
                        "name": name,
                        "bbox": box,
                        "area": abs(float(given.get("area") or box[2] * box[3])),
                        "iscrowd": int(given.get("iscrowd") or 0),
                        "segmentation": given.get("segmentation"),
                        "keypoints": [float(value) for value in given.get("keypoints") or ()],
                    }
                )
        for key, count in strays.items():
            self.notes.append(f"{count} annotations are left out: no entry has their {key}")
        boxes = [each["bbox"] for picture in self.pictures for each in picture.objects]
        if not boxes:
            raise InputError(f"{self.path} annotates no object in its pictures, so there is no mAP")
        if max(map(max, boxes)) <= 1:
            raise InputError(f"the boxes of {self.path} lie in 0..1; COCO's are in pixels")

    def with_mask(self, each: dict[str, Any]) -> dict[str, Any]:
        with self._reading("annotations", each["id"] - 1):
            if not (mask := _mask(each["segmentation"])):
                raise ValueError("its segmentation has no polygon of three points, and is no RLE")
        return {**each, "segmentation": mask}
