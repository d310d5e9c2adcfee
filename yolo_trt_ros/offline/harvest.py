"""Chooses the frames that are worth labelling, and writes them as a data set."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import yaml

from yolo_trt_ros.core.boxes import box_iou, corners_of, overlapping_pairs
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.core.frame import Frame
from yolo_trt_ros.core.result import Result
from yolo_trt_ros.offline.pictures import recording_of
from yolo_trt_ros.pipeline.redaction import training_jpeg
from yolo_trt_ros.system.files import read_small, read_text

SAME_OBJECT_IOU = 0.3
# Pictures are near-duplicates unless this share of their small grey copies differs by this much.
THUMBNAIL, CHANGED_SHARE, CHANGED_LEVELS = (32, 24), 0.05, 16
FEWEST_LEVELS = 3  # in a dim picture, which has less contrast
NOTICE = "Model-labelled by yolo_trt harvest: correct the labels before training on them."
SURE_KEYPOINT = 0.5
VALIDATION_SHARE = 0.2


class Sighting(NamedTuple):
    name: str
    frame: Frame
    result: Result
    second: Result | None

    @property
    def recording(self) -> str:
        return recording_of(self.name)


def _has_match(ours: Result, theirs: Result) -> np.ndarray:
    rows, columns = overlapping_pairs(ours.boxes, theirs.boxes)
    same = np.array(ours.labels, object)[rows] == np.array(theirs.labels, object)[columns]
    same &= box_iou(ours.boxes[rows], theirs.boxes[columns]) > SAME_OBJECT_IOU
    return np.isin(np.arange(len(ours)), rows[same])


def _flickering(before: Result, now: Result, after: Result) -> int:
    """Objects that are missed in this frame alone, and those that are seen in it alone."""
    missed = _has_match(before, after) & ~_has_match(before, now)
    return int(missed.sum() + (~_has_match(now, before) & ~_has_match(now, after)).sum())


def with_reasons(
    sightings: Iterable[Sighting], unsure_below: float
) -> Iterator[tuple[Sighting, dict[str, int]]]:
    """Each frame that has any, with the number of objects for each reason."""
    remaining = iter(sightings)
    before, now = None, next(remaining, None)
    while now:
        after, result = next(remaining, None), now.result
        counts = {"unsure": int((result.scores < unsure_below).sum())}
        if before and after and before.recording == now.recording == after.recording != "":
            counts["flickering"] = _flickering(before.result, result, after.result)
        if now.second is not None:
            pairs = ((result, now.second), (now.second, result))
            counts["models differ"] = sum(int((~_has_match(*pair)).sum()) for pair in pairs)
        if any(counts.values()):
            yield now, {reason: count for reason, count in counts.items() if count}
        before, now = now, after


@dataclass
class Shortlist:
    """The frames with the most reasons, of which no two look alike."""

    limit: int
    entries: list[tuple[int, Any]] = field(default_factory=list)  # each one's worth, and content
    _thumbnails: np.ndarray = field(default_factory=lambda: np.zeros((0, np.prod(THUMBNAIL)), "i2"))

    def offer(self, frame: Frame, worth: int, content: Any) -> None:
        """`content` is called only for a frame that is taken."""
        small = cv2.resize(frame.bgr(), THUMBNAIL, interpolation=cv2.INTER_AREA)
        thumbnail = cv2.cvtColor(small, cv2.COLOR_BGR2GRAY).ravel().astype("i2")
        levels = np.clip(np.ptp(thumbnail) / 8, FEWEST_LEVELS, CHANGED_LEVELS)
        changed = (abs(self._thumbnails - thumbnail) > levels).mean(1)
        rivals = np.flatnonzero(changed < CHANGED_SHARE).tolist()
        if not rivals and len(self.entries) == self.limit:
            rivals = [min(range(self.limit), key=lambda index: self.entries[index][0])]
        if any(self.entries[index][0] >= worth for index in rivals):
            return
        self.entries = [entry for index, entry in enumerate(self.entries) if index not in rivals]
        self.entries.append((worth, content()))
        self._thumbnails = np.vstack([np.delete(self._thumbnails, rivals, 0), thumbnail])


class Chosen(NamedTuple):
    source: str
    jpeg: bytes
    size: tuple[int, int]
    reasons: dict[str, int]
    objects: list[dict[str, Any]]  # as COCO has them


def _outline(result: Result, row: int) -> np.ndarray | None:
    """YOLO's form has one polygon for an object, so a mask gives that of its largest part."""
    if result.oriented_boxes is not None:
        return np.asarray(corners_of(result)[row])
    if result.masks is None:
        return None
    parts = cv2.findContours(
        result.masks[row].view("u1"), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )[0]
    if parts and len(polygon := cv2.approxPolyDP(max(parts, key=cv2.contourArea), 0.7, True)) >= 3:
        return np.asarray(polygon.reshape(-1, 2) + 0.5)
    return np.asarray(corners_of(result)[row])


def _object(result: Result, row: int) -> dict[str, Any]:
    left, top, right, bottom = result.boxes[row].astype(float).round(2).tolist()
    found: dict[str, Any] = {
        "category_id": int(result.class_ids[row]) + 1,
        "bbox": [left, top, right - left, bottom - top],
        "area": (right - left) * (bottom - top),
        "iscrowd": 0,
        "score": round(float(result.scores[row]), 4),
    }
    if (outline := _outline(result, row)) is not None:
        inside = outline.astype(float).clip(0, (result.width, result.height))
        found["segmentation"] = [inside.round(2).ravel().tolist()]
    if result.keypoints is not None:
        points = result.keypoints[row].astype(float)
        is_sure = points[:, 2:] > SURE_KEYPOINT
        found["keypoints"] = (
            np.hstack([points[:, :2].round(2) * is_sure, 2 * is_sure]).ravel().tolist()
        )
        found["num_keypoints"] = int(is_sure.sum())
    return found


def chosen(sighting: Sighting, reasons: dict[str, int]) -> Chosen:
    name, frame, result, _ = sighting
    objects = [_object(result, row) for row in range(len(result))]
    return Chosen(name, training_jpeg(frame, result), (frame.width, frame.height), reasons, objects)


def _label_line(found: dict[str, Any], size: tuple[int, int]) -> str:
    left, top, width, height = found["bbox"]
    points = found.get("segmentation") or (left + width / 2, top + height / 2, width, height)
    keypoints = np.reshape(found.get("keypoints", ()), (-1, 3)) / (*size, 1)
    values = np.append(np.reshape(points, (-1, 2)) / size, keypoints)
    return " ".join([str(found["category_id"] - 1), *(f"{value:.6f}" for value in values)]) + "\n"


def _first_for_validation(frames: Sequence[Chosen]) -> int:
    """Near frames look alike, so the last recordings are set aside, or else the last stretch."""
    recordings = [re.sub(r"#\d{6,}$", "", frame.source) for frame in frames]
    starts = [k for k in range(1, len(frames)) if recordings[k] != recordings[k - 1]]
    wanted = (1 - VALIDATION_SHARE) * len(frames)
    return min(starts or range(1, len(frames)), key=lambda k: abs(k - wanted), default=1)


def uncorrected_labels(folder: Path) -> set[Path]:
    """The label files of a harvested data set that are still as the model wrote them."""
    found = set()
    with suppress(InputError, OSError, ValueError, KeyError, TypeError):
        coco = json.loads(read_small(folder / "annotations.json", 1 << 28))
        objects = defaultdict(list)
        for each in coco["annotations"] if coco["info"]["description"] == NOTICE else ():
            objects[each["image_id"]].append(each)
        for image in coco["images"] if objects else ():
            size = image["width"], image["height"]
            written = "".join(_label_line(each, size) for each in objects[image["id"]])
            label = (folder / "labels" / image["file_name"]).with_suffix(".txt")
            if label.exists() and read_text(label).split() == written.split():
                found.add(label.resolve())
    return found


def write_data_set(
    folder: Path, frames: Sequence[Chosen], names: Sequence[str], keypoints: int
) -> None:
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for kind in ("images", "labels"):
        (folder / kind).mkdir(parents=True)
    for image_id, frame in enumerate(frames, 1):
        stem = f"{image_id:05}_" + re.sub(r"[^A-Za-z0-9-]+", "_", frame.source)[-100:]
        (folder / f"images/{stem}.jpg").write_bytes(frame.jpeg)
        labels = (_label_line(each, frame.size) for each in frame.objects)
        (folder / f"labels/{stem}.txt").write_text("".join(labels))
        size = dict(zip(("width", "height"), frame.size))
        origin = {"source": frame.source, "reasons": frame.reasons}
        images.append({"id": image_id, "file_name": f"{stem}.jpg", **size, **origin})
        for each in frame.objects:
            annotations.append({"id": len(annotations) + 1, "image_id": image_id, **each})
    categories = [{"id": index, "name": name} for index, name in enumerate(names, 1)]
    coco = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "annotations.json").write_text(json.dumps({"info": {"description": NOTICE}, **coco}))
    lines = [f"./images/{image['file_name']}\n" for image in images]
    first = _first_for_validation(frames)
    data: dict[str, Any] = {}
    for split, own in (("train", lines[:first]), ("val", lines[first:])):
        if own:
            (folder / data.setdefault(split, f"{split}.txt")).write_text("".join(own))
    data["names"] = dict(enumerate(names))
    if keypoints:
        data["kpt_shape"] = [keypoints, 3]
    (folder / "data.yaml").write_text(f"# {NOTICE}\n{yaml.safe_dump(data, sort_keys=False)}")
