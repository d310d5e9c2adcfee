"""yolo_trt verify"""

import argparse
import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from yolo_trt_ros.cli import common
from yolo_trt_ros.convert.options import PRECISIONS
from yolo_trt_ros.core.errors import FrameError, InputError
from yolo_trt_ros.core.frame import Frame
from yolo_trt_ros.core.result import Result
from yolo_trt_ros.inference.detector import stream
from yolo_trt_ros.inference.loaded_model import BACKENDS
from yolo_trt_ros.io.picture_folder import PictureFolder
from yolo_trt_ros.io.pictures import list_pictures
from yolo_trt_ros.offline.matching import Detections, Tolerances, compare
from yolo_trt_ros.perception.overlay import draw_overlay
from yolo_trt_ros.system.files import write_atomically

WORST_FRAMES = 5


def add_tolerance_flags(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument_group("what counts as the same").add_argument
    flag("--score-tolerance", type=common.fraction, default=0.02, metavar="S", help="default: 0.02")
    flag(
        "--min-iou",
        type=common.fraction,
        default=0.95,
        metavar="T",
        help="of boxes (default: 0.95)",
    )
    flag(
        "--pixel-tolerance",
        type=float,
        default=1.0,
        metavar="P",
        help="or every edge within (default: 1)",
    )
    flag("--min-mask-iou", type=common.fraction, default=0.95, metavar="T", help="default: 0.95")


def tolerances_of(arguments: argparse.Namespace, min_score: float) -> Tolerances:
    return Tolerances(
        arguments.score_tolerance, arguments.min_iou, arguments.pixel_tolerance, min_score
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("reference", help=common.MODEL_HELP)
    flag("candidate", help="the model under test; --backend and --precision apply to it")
    flag("pictures", nargs="+", type=common.user_path, help=common.PICTURES_HELP)
    flag("--reference-backend", choices=BACKENDS, help="default: as --backend")
    flag("--reference-precision", choices=PRECISIONS, default="fp32", help="default: fp32")
    flag("--min-matched", type=common.fraction, default=0.95, metavar="SHARE", help="default: 0.95")
    flag(
        "--out",
        type=common.user_path,
        metavar="DIR",
        help="write the worst frames, reference on the left",
    )
    flag("--json", type=common.user_path, metavar="FILE", help="write the figures")
    add_tolerance_flags(parser)
    common.add_detector_flags(parser)


@dataclass
class Agreement:
    limits: Tolerances
    frames: int = 0
    counted: int = 0
    unmatched: int = 0
    non_finite: int = 0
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
            "non_finite_frames": self.non_finite,
        }


def _measure(arguments: argparse.Namespace) -> Agreement:
    pictures = list_pictures(arguments.pictures, common.topic_of(arguments))
    agreement = Agreement(tolerances_of(arguments, arguments.score + arguments.score_tolerance))
    backend, precision = (
        arguments.reference_backend or arguments.backend,
        arguments.reference_precision,
    )
    plain = {} if precision == "int8" else {"calibration": None, "dla_core": None}
    problems: list[str] = []
    with (
        common.open_detector(
            arguments.reference, arguments, backend=backend, precision=precision, **plain
        ) as reference,
        common.open_detector(arguments.candidate, arguments) as candidate,
    ):
        if arguments.reference == arguments.candidate and "tensorrt" not in (
            reference.backend,
            candidate.backend,
        ):
            print("note: --precision applies to engines, so both sides run the same graph here")
        for name, frame, expected in common.detect_each(reference, pictures, problems):
            (found,) = stream(candidate, [frame], True)
            agreement.frames += 1
            if isinstance(expected, Result) and isinstance(found, Result):
                agreement.add(name, frame, expected, found)
            for side, outcome in (("reference", expected), ("candidate", found)):
                if isinstance(outcome, FrameError):
                    agreement.non_finite += 1
                    print(f"{name}: {side}: {outcome}")
    common.refuse_if_any(problems)
    return agreement


def run(arguments: argparse.Namespace) -> int:
    agreement = _measure(arguments)
    if not (agreement.counted or agreement.non_finite):
        raise InputError(
            "neither model finds anything in these pictures, so nothing is verified; use others"
        )
    figures = agreement.figures()
    for name, value in figures.items():
        if value is not None:
            print(
                f"{name.replace('_', ' '):18} {value:.4f}"
                if isinstance(value, float)
                else f"{name.replace('_', ' '):18} {value}"
            )
    folder = PictureFolder(arguments.out) if arguments.out else None
    for _, name, frame, *results in agreement.worst:
        both = np.hstack([draw_overlay(frame, result) for result in results])
        print(f"differs: {name}" + (f" -> {folder.save(name, both)}" if folder else ""))
    mask_iou = figures["mean_mask_iou"]
    passed = (
        not agreement.non_finite
        and figures["matched_share"] >= arguments.min_matched
        and (mask_iou is None or mask_iou >= arguments.min_mask_iou)
    )
    if arguments.json:
        write_atomically(
            arguments.json, json.dumps({**figures, "passed": passed}, indent=1).encode()
        )
    print("PASSED" if passed else "FAILED")
    return 0 if passed else 1
