"""Tracking under a swaying camera: the ids that it gives, and what the camera's motion costs."""

from __future__ import annotations

import itertools
import time
from dataclasses import replace

import cv2
import numpy as np

from benchmark.measuring import Report, medians_ms
from benchmark.sway import sway, swayed, video_frames
from benchmark.workload import MAIN, Workload
from yolo_trt_ros import Detector, Frame, Result, Tracker
from yolo_trt_ros.models.classes import WEAK_THRESHOLD
from yolo_trt_ros.pipeline.tracking.camera_motion import CameraMotion, small_copy

FRAMES, RATE, PERSON = 795, 10, 0
SMALLEST_SIDE = 4
SCORES = (0.25, 0.5, 0.6)
SO_FAR = {(0.25, "people"): 1.45, (0.25, "all"): 1.9}


def camera_motion(work: Workload, report: Report) -> None:
    pictures, motion = video_frames(work.data / "street.avi", 10), CameraMotion()
    boxes = np.array([(30.0 * k, 100, 30 * k + 25, 200) for k in range(20)])
    for size in ((1280, 720), (3840, 2160)):
        frames = itertools.cycle(
            [Frame(swayed(cv2.resize(p, size), k / 30)) for k, p in enumerate(pictures)]
        )
        job = {"": lambda frames=frames: motion.since_last(small_copy(next(frames)), boxes)}
        (ms,) = medians_ms(job, clock=time.process_time).values()
        report.target(f"the camera's motion at {size[1]}p, CPU ms", ms, at_most=2)


def _count_ids(frames: list[tuple], score: float, only: int | None) -> int:
    tracker, ids = Tracker(score), set()
    for index, (result, affine) in enumerate(frames):
        rows = np.flatnonzero((result.class_ids == only) | (only is None))
        found = result.boxes[rows].astype(float), result.scores[rows], result.class_ids[rows]
        size = result.width, result.height
        ids.update(tracker.identify(*found, found[1] > score, index / RATE, affine, size))
    return len(ids - {0})


def _moved(result: Result, seconds: float) -> Result:
    """Where the sway takes the still picture's detections."""
    size = result.width, result.height
    affine, (low, high) = sway(seconds, size)[:2], np.hsplit(result.boxes, 2)
    centres, halves = (low + high) / 2 @ affine[:, :2].T + affine[:, 2], (high - low) / 2
    boxes = np.hstack([centres - halves, centres + halves]).clip(0, size * 2)
    is_in_view = (boxes[:, 2:] - boxes[:, :2] > SMALLEST_SIDE).all(1)
    return replace(result, boxes=boxes, scores=result.scores * is_in_view)


def street(work: Workload, report: Report) -> None:
    runs: dict[bool, list[tuple]] = {False: [], True: []}
    pictures = video_frames(work.data / "street.avi", FRAMES)
    with Detector(work.model(MAIN), score_threshold=WEAK_THRESHOLD) as detector:
        for sways, frames in runs.items():
            motion = CameraMotion()
            for index, picture in enumerate(pictures):
                frame = Frame(swayed(picture, index / RATE) if sways else picture)
                (result,) = detector.detect([frame], masks=False)
                objects = result.boxes[result.scores > 0.25]
                frames.append((result, motion.since_last(small_copy(frame), objects)))
    # The same motion estimates, without what the model sees differently in a swayed picture.
    pairs = enumerate(zip(*runs.values()))
    moved = [(_moved(still, index / RATE), affine) for index, ((still, _), (_, affine)) in pairs]
    for score, (name, only) in itertools.product(SCORES, (("people", PERSON), ("all", None))):
        still, swaying = (_count_ids(frames, score, only) for frames in runs.values())
        counts = {"still": still, "swaying": swaying, "moved": _count_ids(moved, score, only)}
        report.add(f"ids of {name} at {score}", counts)
        report.target(
            f"ids of {name} at {score}, swaying over still",
            swaying / still,
            at_most=1.3,
            so_far=SO_FAR.get((score, name)),
        )
