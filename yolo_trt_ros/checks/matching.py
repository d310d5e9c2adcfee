"""Are two lists of detections the same, within tolerances?"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from yolo_trt_ros.runners.cpu.nms import box_iou, overlapping_pairs


@dataclass(frozen=True)
class Tolerances:
    score: float = 0.02
    iou: float = 0.95
    pixels: float = 1.0  # or every edge this near, for boxes too small for the IoU
    min_score: float = 0.27  # fainter detections come and go at the threshold, and do not count


class Detections(NamedTuple):
    boxes: np.ndarray
    scores: np.ndarray
    classes: np.ndarray


class Pair(NamedTuple):
    reference: int
    candidate: int
    iou: float
    score_drift: float
    matched: bool


class Comparison(NamedTuple):
    pairs: list[Pair]
    counted: int
    missing: list[int]  # of the reference
    extra: list[int]  # of the candidate

    @property
    def unmatched(self) -> int:
        return len(self.missing) + len(self.extra)


def compare(reference: Detections, candidate: Detections, limits: Tolerances) -> Comparison:
    """Pairs detections of one class, one to one: those within the limits first, best IoU first."""
    grown = reference.boxes + np.array([-1, -1, 1, 1]) * limits.pixels
    ours, theirs = overlapping_pairs(grown, candidate.boxes)
    boxes = reference.boxes[ours], candidate.boxes[theirs]
    overlap, drift = box_iou(*boxes), candidate.scores[theirs] - reference.scores[ours]
    near = abs(boxes[0] - boxes[1]).max(-1, initial=0) <= limits.pixels
    within = ((overlap >= limits.iou) | near) & (abs(drift) <= limits.score)
    same_class = reference.classes[ours] == candidate.classes[theirs]
    options = np.lexsort((theirs, ours, -overlap, ~within))
    options = options[(same_class & (within | (overlap >= 0.5)))[options]]
    pairs: dict[int, Pair] = {}
    taken: set[int] = set()
    for at, row, column in zip(options, ours[options].tolist(), theirs[options].tolist()):
        if row not in pairs and column not in taken:
            pairs[row] = Pair(row, column, float(overlap[at]), float(drift[at]), bool(within[at]))
            taken.add(column)
    matched = [pair for pair in pairs.values() if pair.matched]
    rows, columns = (
        np.flatnonzero(d.scores >= limits.min_score).tolist() for d in (reference, candidate)
    )
    missing = sorted(set(rows) - {pair.reference for pair in matched})
    extra = sorted(set(columns) - {pair.candidate for pair in matched})
    return Comparison(list(pairs.values()), len(rows) + len(columns), missing, extra)
