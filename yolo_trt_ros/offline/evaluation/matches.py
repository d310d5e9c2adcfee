"""Which detections hit an annotated object, by pycocotools' rules, and the AP that this gives.

Its own loops visit every class in every picture. These visit only the pairs that occur.
"""

from __future__ import annotations

import contextlib
import io
import math
import sys
from collections import defaultdict
from typing import Any, Callable, Dict, NamedTuple, Sequence

import cv2
import numpy as np

from yolo_trt_ros.runners.cpu.nms import overlapping_pairs, probabilistic_iou
from yolo_trt_ros.system.extras import require

BODY_KEYPOINTS = 17
Entry = Dict[str, Any]
Ious = Callable[[Sequence[Entry], Sequence[Entry]], np.ndarray]  # of detections and objects


class Matches(NamedTuple):
    """One category's. The tables have a row for each IoU from 0.5 to 0.95."""

    objects: int
    scores: np.ndarray  # best first
    is_hit: np.ndarray
    counts: np.ndarray  # False for one that lies in a crowd's region

    def average_precisions(self) -> tuple[float, float]:
        """Over all IoUs, and at 0.5."""
        means = []
        for is_hit, counts in zip(self.is_hit, self.counts):
            hits = is_hit[counts].cumsum()
            precisions = np.append(hits / np.arange(1, len(hits) + 1), 0)
            envelope = np.maximum.accumulate(precisions[::-1])[::-1]
            means.append(
                envelope[np.searchsorted(hits / self.objects, np.linspace(0, 1, 101))].mean()
            )
        return float(np.mean(means)), float(means[0])


def _turned(each: Entry) -> np.ndarray:
    """Centre, size and angle. An annotation's is the least rectangle around its polygons."""
    if "oriented_box" in each:
        return np.array(each["oriented_box"])
    left, top, width, height = each["bbox"]
    if not isinstance(each["segmentation"], list):
        return np.array([left + width / 2, top + height / 2, width, height, 0])
    points = np.concatenate(each["segmentation"]).astype(np.float32).reshape(-1, 2)
    centre, size, degrees = cv2.minAreaRect(points)
    return np.array([*centre, *size, np.radians(degrees)])


def rotated_ious(found: Sequence[Entry], truth: Sequence[Entry]) -> np.ndarray:
    sides = [np.reshape(list(map(_turned, side)), (-1, 5)) for side in (found, truth)]
    ours, theirs = (
        [cv2.boxPoints(((x, y), (w, h), math.degrees(a))) for x, y, w, h, a in side.tolist()]
        for side in sides
    )
    hulls = [np.reshape([(p.min(0), p.max(0)) for p in side], (-1, 4)) for side in (ours, theirs)]
    ious, areas = np.zeros((len(ours), len(theirs))), [side[:, 2] * side[:, 3] for side in sides]
    for row, column in zip(*overlapping_pairs(*hulls)):
        shared = cv2.intersectConvexConvex(ours[row], theirs[column])[0]
        ious[row, column] = shared / max(areas[0][row] + areas[1][column] - shared, 1e-9)
    return ious


def probabilistic_ious(found: Sequence[Entry], truth: Sequence[Entry]) -> np.ndarray:
    ours = np.reshape(list(map(_turned, found)), (-1, 5))
    return np.array([probabilistic_iou(ours, _turned(each)) for each in truth]).T


def match(
    truth: dict[str, Any], entries: list[Entry], kind: str, ious: Ious | None = None
) -> dict[int, Matches]:
    """By category. `kind` is "bbox", "segm" or "keypoints". `ious` stands in for the kind's own."""
    keys = ["image_id", "category_id", "score", "segmentation" if kind == "segm" else kind]
    keys += ["oriented_box"] * bool(ious)
    with contextlib.redirect_stdout(io.StringIO()):
        indexed, found = (require("pycocotools.coco", "eval").COCO() for _ in range(2))
        # It writes into the annotations.
        indexed.dataset = {
            "info": {},
            **truth,
            "annotations": list(map(dict, truth["annotations"])),
        }
        indexed.createIndex()
        if entries:
            found = indexed.loadRes([{key: entry[key] for key in keys} for entry in entries])
    run = require("pycocotools.cocoeval", "eval").COCOeval(indexed, found, kind)
    run.params.catIds = []  # all, without a search through their list for each object
    run._prepare()
    if kind == "keypoints" and entries and (count := len(entries[0][kind]) // 3) != BODY_KEYPOINTS:
        run.params.kpt_oks_sigmas = np.full(count, 1 / count)  # as Ultralytics has it
    # COCO counts only so many detections of a class in a picture. Its own pictures hold far fewer.
    if max(map(len, run._gts.values())) > run.params.maxDets[-1] * (
        1 if kind == "keypoints" else 0.5
    ):
        run.params.maxDets = [sys.maxsize]
    limit, images = run.params.maxDets[-1], defaultdict(list)
    for key in sorted({*run._gts, *run._dts}):
        if not ious:
            table = (run.computeOks if kind == "keypoints" else run.computeIoU)(*key)
        elif run._dts[key] and run._gts[key]:
            table = ious(sorted(run._dts[key], key=lambda d: -d["score"])[:limit], run._gts[key])
        else:
            table = []
        run.ious = {key: table}
        images[key[1]].append(run.evaluateImg(*key, run.params.areaRng[0], limit))
    joined = {category: _joined(own) for category, own in sorted(images.items())}
    return {category: matches for category, matches in joined.items() if matches.objects}


def _joined(images: list[Entry]) -> Matches:
    scores, hits, ignored, uncounted = (
        np.concatenate([image[key] for image in images], -1)
        for key in ("dtScores", "dtMatches", "dtIgnore", "gtIgnore")
    )
    order = np.argsort(-scores, kind="stable")
    return Matches(
        int((uncounted == 0).sum()), scores[order], hits[:, order] > 0, ignored[:, order] == 0
    )
