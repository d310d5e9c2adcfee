"""How many of an engine's detections agree with the FP32 engine's."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from yolo_trt_ros.checks.matching import Detections, Tolerances, compare
from yolo_trt_ros.core.result import Result
from yolo_trt_ros.runners.runner import Outcome

LIMITS = Tolerances(score=0.15, iou=0.75, pixels=2, min_score=0.3)
# Both sides must report down to here, so that every detection that counts can find its partner.
FAINTEST_SCORE = LIMITS.min_score - LIMITS.score


def _masks_differ(first: np.ndarray, second: np.ndarray) -> bool:
    return bool((first & second).sum() < LIMITS.iou * (first | second).sum())


@dataclass
class Agreement:
    """Counted both ways: what FP32 found, and what the engine found."""

    counted: int = 0
    differing: int = 0
    has_failed_frames: bool = False

    def add(self, expected: Result, found: Outcome) -> None:
        if not isinstance(found, Result):
            self.has_failed_frames = True
            return
        sides = [Detections(r.boxes, r.scores, r.class_ids) for r in (expected, found)]
        outcome = compare(sides[0], sides[1], LIMITS)
        self.counted += outcome.counted
        self.differing += outcome.unmatched
        if expected.masks is None or found.masks is None:
            return
        for row, column, *_, matched in outcome.pairs:
            if matched and _masks_differ(expected.masks[row], found.masks[column]):
                scores = (expected.scores[row], found.scores[column])
                self.differing += sum(int(score >= LIMITS.min_score) for score in scores)

    @property
    def share(self) -> float:
        return 0.0 if self.has_failed_frames else 1 - self.differing / max(self.counted, 1)
