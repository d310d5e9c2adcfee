"""Which frames a model would learn most from."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import cv2
import numpy as np

from yolo_trt_ros.core.frame import Frame
from yolo_trt_ros.core.result import Result
from yolo_trt_ros.runners.cpu.nms import box_iou, overlapping_pairs

SAME_OBJECT_IOU = 0.3
# Pictures are near-duplicates unless this share of their small grey copies differs by this much.
THUMBNAIL, CHANGED_SHARE, CHANGED_LEVELS = (32, 24), 0.05, 16


class Sighting(NamedTuple):
    name: str
    frame: Frame
    result: Result
    second: Result | None

    @property
    def recording(self) -> str:
        """Empty for a picture file, which has no frame before or after it."""
        return self.name.rpartition("#")[0] if self.name[-6:].isdigit() else ""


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
        changed = (abs(self._thumbnails - thumbnail) > CHANGED_LEVELS).mean(1)
        rivals = np.flatnonzero(changed < CHANGED_SHARE).tolist()
        if not rivals and len(self.entries) == self.limit:
            rivals = [min(range(self.limit), key=lambda index: self.entries[index][0])]
        if any(self.entries[index][0] >= worth for index in rivals):
            return
        self.entries = [entry for index, entry in enumerate(self.entries) if index not in rivals]
        self.entries.append((worth, content()))
        self._thumbnails = np.vstack([np.delete(self._thumbnails, rivals, 0), thumbnail])
