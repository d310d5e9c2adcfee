"""An Ultralytics data.yaml and its label files, as annotations."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.io.codecs.compressed import upright_size
from yolo_trt_ros.io.pictures import Picture, load_file, picture_files
from yolo_trt_ros.models.classes import MAX_CLASSES, class_names
from yolo_trt_ros.offline.evaluation.annotations import AnnotatedPicture
from yolo_trt_ros.offline.harvest import uncorrected_labels
from yolo_trt_ros.system.files import read_text, user_path
from yolo_trt_ros.system.yaml_file import read_yaml

_NO_SPLITS = ("path", "names", "nc", "download", "kpt_shape", "flip_idx", "channels", "yaml_file")
# An object's area over its box's, as Ultralytics assumes it when it scores keypoints.
FILLED = 0.53
# Labelling tools let a box stick out a little. More is a sign of pixels.
LARGEST_COORDINATE = 1.1


def label_file(picture: Path) -> Path:
    """Under `labels` in place of the last `images`, or else beside the picture."""
    parts, beside = list(picture.parent.parts), picture.with_suffix(".txt")
    for index in reversed(range(len(parts))):
        if parts[index].lower() == "images":
            for name in ("labels", "Labels"):
                if (label := Path(*parts[:index], name, *parts[index + 1 :], beside.name)).exists():
                    return label
    return beside


class YoloData:
    def __init__(self, path: Path, split: str | None, folder: Path | None = None) -> None:
        """`folder` has the pictures, in place of the split's."""
        self.path, self._yaml = path, read_yaml(path)
        self.categories, self._keypoints = self._names(), self._keypoint_shape()
        self._ids = count(1)
        self.notes: list[str] = []
        files = dict.fromkeys(picture_files(folder) if folder else self._files_of(split))
        labels = {file: label_file(file) for file in files}
        if not (labelled := sum(label.exists() for label in labels.values())):
            raise InputError(
                f"no picture of {path} has a label file; that of images/val/a.jpg is "
                "labels/val/a.txt, or lies beside it"
            )
        if labelled < len(files):
            self.notes.append(
                f"{len(files) - labelled} pictures have no label file, and count as empty"
            )
        if unchanged := uncorrected_labels(path.parent) & {
            each.resolve() for each in labels.values()
        }:
            self.notes.append(
                f"{len(unchanged)} of {len(files)} pictures are still model-labelled, so these "
                "figures show agreement with that model, not accuracy"
            )
        self.annotated = {
            Picture(str(file), partial(load_file, file)): self._annotated(file, label)
            for file, label in labels.items()
        }
        self.pictures = list(self.annotated.values())

    def with_mask(self, each: dict[str, Any]) -> dict[str, Any]:
        return each

    def _names(self) -> list[str]:
        names, number = self._yaml.get("names"), str(self._yaml.get("nc") or "")
        if not names and number.isdecimal() and int(number) <= MAX_CLASSES:
            names = list(range(int(number)))
        if not isinstance(names, (list, dict)):
            raise InputError(f"{self.path} has no `names` list; is it a data set's data.yaml?")
        if number and number != str(len(names)):
            raise InputError(f"{self.path} has nc: {number} and {len(names)} names; correct one")
        return list(class_names(names, self.path.parent))

    def _keypoint_shape(self) -> tuple[int, int]:
        shape = self._yaml.get("kpt_shape") or ("0", "3")
        if len(shape) != 2 or not str(shape[0]).isdecimal() or shape[1] not in ("2", "3"):
            raise InputError(f"{self.path}: kpt_shape is {shape}; use [count, 2] or [count, 3]")
        return int(shape[0]), int(shape[1])

    def _found(self, text: str) -> Path:
        """A data set that was moved keeps its old paths, and Roboflow writes ../valid/images."""
        here, root_text = self.path.parent, str(self._yaml.get("path") or ".").replace("\\", "/")
        given, root = user_path(text.replace("\\", "/")), user_path(root_text)
        roots = (here / root, root, here / root.name, here / "datasets" / root.name, here)
        parts = [part for part in PureWindowsPath(text).parts if part != ".."]
        endings = [here.joinpath(*parts[k:]) for k in range(len(parts) - 1) if parts[k][-1] != "\\"]
        for place in (*(each / given for each in roots), *endings):
            if place.exists():
                note = f"its `path` {root_text} does not exist; {here.absolute()} is used"
                if not any(each.is_dir() for each in roots[:2]) and note not in self.notes:
                    self.notes.append(note)
                return place.absolute()
        raise InputError(f"{self.path} names {text}, which is not in {here / root}; correct `path`")

    def _split(self, asked: str | None) -> str | list[str]:
        splits = {
            key: value
            for key, value in self._yaml.items()
            if key not in _NO_SPLITS
            and not isinstance(value, dict)
            and value not in ("", "null", "~", [])
        }
        wanted = (asked or "val").lower()
        alike = ("val", "valid", "validation") if wanted == "val" else (wanted,)
        keys = [asked] if asked in splits else [key for key in splits if key.lower() in alike]
        if not keys and asked is None and len(splits) == 1:
            keys = list(splits)
            self.notes.append(f"these figures are of its only split, {keys[0]}")
        if not keys:
            known = ", ".join(splits) or "it has none"
            raise InputError(f"{self.path} has no `{asked or 'val'}`; choose with --split: {known}")
        return splits[keys[0]]

    def _files_of(self, split: str | None) -> Iterator[Path]:
        entry = self._split(split)
        for place in (
            self._found(str(each)) for each in (entry if isinstance(entry, list) else [entry])
        ):
            if place.suffix != ".txt":
                yield from picture_files(place)
                continue
            for line in filter(None, map(str.strip, read_text(place).splitlines())):
                yield file if (file := place.parent / line).exists() else self._found(line)

    def _annotated(self, file: Path, label: Path) -> AnnotatedPicture:
        picture = AnnotatedPicture(str(file), size := upright_size(file))
        lines = read_text(label).splitlines() if label.exists() else []
        rows = {tuple(re.findall(r"[^\s;]+", line)): number for number, line in enumerate(lines, 1)}
        for words, number in rows.items():  # a repeated line counts once
            try:
                if words:
                    picture.objects.append(self._object(words, np.array(size)))
            except ValueError as error:
                raise InputError(f"{label}, line {number}: {error}; mend it") from error
        return picture

    def _object(self, words: tuple[str, ...], size: np.ndarray) -> dict[str, Any]:
        class_id, *values = (float(word.rstrip(",").replace(",", ".")) for word in words)
        if class_id % 1 or not 0 <= class_id < len(self.categories):
            raise ValueError(f"class {words[0]} is not among the {len(self.categories)} names")
        points, each_point = self._keypoints
        is_box = len(values) in (4, 4 + points * each_point)
        if not (is_box or (not points and len(values) >= 6 and len(values) % 2 == 0)):
            raise ValueError(
                f"{len(values)} numbers after the class are no box (4), polygon (pairs) or box "
                "with the keypoints of `kpt_shape`"
            )
        outline = np.reshape(values[:4] if is_box else values, (-1, 2))
        if not (abs(outline) <= LARGEST_COORDINATE).all() or (is_box and min(values[2:4]) < 0):
            raise ValueError("its coordinates must be shares of the picture, from 0 to 1")
        outline *= size
        low = outline[0] - outline[1] / 2 if is_box else outline.min(0)
        extent = outline[1] if is_box else outline.max(0) - low
        found = {
            "id": next(self._ids),
            "name": self.categories[int(class_id)],
            "bbox": [*low.tolist(), *extent.tolist()],
            "area": FILLED * math.prod(extent.tolist()),
            "iscrowd": 0,
            "segmentation": None if is_box else [outline.ravel().tolist()],
        }
        if is_box and values[4:]:
            given = np.reshape(values[4:], (points, each_point))
            is_marked = given[:, 2] if each_point == 3 else 2 * (given > 0).any(1)
            found["keypoints"] = np.column_stack([given[:, :2] * size, is_marked]).ravel().tolist()
        return found
