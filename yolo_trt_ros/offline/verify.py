"""How far two models agree on the same pictures."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from yolo_trt_ros.checks.matching import Detections, Tolerances, compare
from yolo_trt_ros.core.errors import FrameError, InputError
from yolo_trt_ros.core.frame import Frame
from yolo_trt_ros.core.result import Result
from yolo_trt_ros.detector.loaded_model import LoadedModel
from yolo_trt_ros.io.pictures import Picture
from yolo_trt_ros.offline.pictures import detect_each, refuse_if_any

WORST_FRAMES = 5


@dataclass
class Agreement:
    limits: Tolerances
    frames: int = 0
    counted: int = 0
    unmatched: int = 0
    failures: list[str] = field(default_factory=list)  # frames that had no result
    box_ious: list[float] = field(default_factory=list)
    mask_ious: list[float] = field(default_factory=list)
    drifts: list[float] = field(default_factory=list)
    worst: list[tuple[float, str, Frame, Result, Result]] = field(default_factory=list)

    def add(self, name: str, frame: Frame, expected: Result, found: Result) -> None:
        sides = (Detections(r.boxes, r.scores, r.class_ids) for r in (expected, found))
        outcome = compare(next(sides), next(sides), self.limits)
        self.counted += outcome.counted
        self.unmatched += outcome.unmatched
        badness = float(outcome.unmatched)
        for pair in outcome.pairs:
            self.box_ious.append(pair.iou)
            self.drifts.append(abs(pair.score_drift))
            if expected.masks is not None and found.masks is not None:
                first, second = expected.masks[pair.reference], found.masks[pair.candidate]
                union = np.count_nonzero(first | second)
                self.mask_ious.append(np.count_nonzero(first & second) / union if union else 1.0)
                badness += (1 - self.mask_ious[-1]) * (self.mask_ious[-1] < self.limits.iou)
        if badness:
            self.worst.append((badness, name, frame, expected, found))
            self.worst = sorted(self.worst, key=lambda entry: -entry[0])[:WORST_FRAMES]

    def figures(self) -> dict[str, Any]:
        def mean(values: list[float]) -> float | None:
            return float(np.mean(values)) if values else None

        return {
            "frames": self.frames,
            "detections": self.counted,
            "matched_share": 1 - self.unmatched / self.counted if self.counted else None,
            "mean_box_iou": mean(self.box_ious),
            "mean_mask_iou": mean(self.mask_ious),
            "mean_score_drift": mean(self.drifts),
            "max_score_drift": max(self.drifts, default=None),
            "non_finite_frames": len(self.failures),
        }

    def passes(self, min_matched: float, min_mask_iou: float) -> bool:
        figures = self.figures()
        mask_iou = figures["mean_mask_iou"]
        return (
            not self.failures
            and figures["matched_share"] >= min_matched
            and (mask_iou is None or mask_iou >= min_mask_iou)
        )


def verify(
    reference: LoadedModel, candidate: LoadedModel, pictures: Iterable[Picture], limits: Tolerances
) -> Agreement:
    agreement = Agreement(limits)
    unreadable: list[str] = []
    for name, frame, expected in detect_each(reference, pictures, unreadable):
        (found,) = candidate.detect([frame])
        agreement.frames += 1
        if isinstance(expected, Result) and isinstance(found, Result):
            agreement.add(name, frame, expected, found)
        for side, outcome in (("reference", expected), ("candidate", found)):
            if isinstance(outcome, FrameError):
                agreement.failures.append(f"{name}: {side}: {outcome}")
    refuse_if_any(unreadable)
    if not (agreement.counted or agreement.failures):
        raise InputError(
            "neither model finds anything in these pictures, so nothing is verified; use others"
        )
    return agreement
