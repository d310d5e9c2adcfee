"""Each class's precision, recall and best threshold, and what the classes are taken for."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from yolo_trt_ros.offline.evaluation.matches import Entry, Ious, Matches
from yolo_trt_ros.runners.cpu.nms import pairwise_iou

CONFUSION_SCORE, CONFUSION_IOU = 0.25, 0.5
THRESHOLDS = np.arange(1, 100) / 100


class Curve(NamedTuple):
    """At IoU 0.5. Entry k is for keeping the detections that score at least scores[k]."""

    scores: np.ndarray
    precision: np.ndarray
    recall: np.ndarray

    @classmethod
    def of(cls, matches: Matches) -> Curve:
        counts = matches.counts[0]
        scores, hits = matches.scores[counts], matches.is_hit[0][counts].cumsum()
        ends = np.flatnonzero(np.diff(scores, append=-1))  # no threshold parts equal scores
        return cls(scores[ends], hits[ends] / (ends + 1), hits[ends] / matches.objects)

    @property
    def f1(self) -> np.ndarray:
        both = np.maximum(self.precision + self.recall, 1e-12)
        return np.asarray(2 * self.precision * self.recall / both)

    def at_best_f1(self) -> dict[str, float | None]:
        """Of equally good thresholds, the middle one."""
        last = np.searchsorted(-self.scores, -THRESHOLDS) - 1  # that scores above it
        f1 = np.append(self.f1, 0)[last]
        if not f1.any():
            return {"precision": 0.0, "recall": 0.0, "f1": 0.0, "threshold": None}
        equals = np.flatnonzero(last == last[f1.argmax()])
        best = equals[len(equals) // 2]
        values = (self.precision[last[best]], self.recall[last[best]], f1[best], THRESHOLDS[best])
        return dict(zip(("precision", "recall", "f1", "threshold"), map(float, values)))


def _upright_ious(found: Sequence[Entry], truth: Sequence[Entry]) -> np.ndarray:
    boxes = [np.reshape([each["bbox"] for each in side], (-1, 4)) for side in (found, truth)]
    return pairwise_iou(*(np.hstack([b[:, :2], b[:, :2] + b[:, 2:]]) for b in boxes))


def confusion_of(
    objects: Sequence[Entry], entries: Sequence[Entry], ious: Ious | None
) -> Counter[tuple[int, int]]:
    """By the category ids of the truth and of what was found; 0 is the background."""
    images: dict[int, tuple[list[Any], list[Any]]] = defaultdict(lambda: ([], []))
    for each in (each for each in objects if not each["iscrowd"]):
        images[each["image_id"]][0].append(each)
    for entry in sorted(entries, key=lambda entry: -entry["score"]):
        if entry["score"] > CONFUSION_SCORE:
            images[entry["image_id"]][1].append(entry)
    counts: Counter[tuple[int, int]] = Counter()
    for truth, found in images.values():
        is_free = np.ones(len(truth), bool)
        for entry, row in zip(found, (ious or _upright_ious)(found, truth)):
            actual = 0
            if (row * is_free).max(initial=0) >= CONFUSION_IOU:
                best = int((row * is_free).argmax())
                is_free[best], actual = False, truth[best]["category_id"]
            counts[actual, entry["category_id"]] += 1
        counts.update((truth[index]["category_id"], 0) for index in np.flatnonzero(is_free))
    return counts


def confusion_matrix(
    counts: Counter[tuple[int, int]], categories: Sequence[str], most: int
) -> tuple[list[str], np.ndarray]:
    """The names, with "" for the background first, and a row for each. Of too many categories,
    only the commonest are shown."""
    uses: Counter[int] = Counter()
    for pair, count in counts.items():
        uses.update(dict.fromkeys(filter(None, pair), count))
    shown = sorted(k for k, _ in uses.most_common(most))
    shown = [0, *(range(1, len(categories) + 1) if len(categories) <= most else shown)]
    matrix = np.array([[counts[row, column] for column in shown] for row in shown])
    return [categories[k - 1] if k else "" for k in shown], matrix
