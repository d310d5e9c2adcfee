"""The best of `describe`'s trials side by side: a row for each, on the same pictures."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from yolo_trt_ros.core.frame import Frame
from yolo_trt_ros.models.classes.selection import select
from yolo_trt_ros.offline.describe import SCORE, Trial
from yolo_trt_ros.pipeline.overlay import draw_overlay

ROWS, COLUMNS, TILE, CAPTION = 4, 4, (400, 300), 26


def _tile(trial: Trial, frame: Frame, index: int) -> np.ndarray:
    picture = frame.bgr()
    if (result := trial.results[index]) is not None:
        strong = select(trial.model.names, SCORE, 1).with_weak_above(0).without_weak(result)
        picture = draw_overlay(frame, strong)[..., ::-1]
    ratio = min(TILE[0] / frame.width, TILE[1] / frame.height)
    width, height = max(int(frame.width * ratio), 1), max(int(frame.height * ratio), 1)
    tile = np.zeros((TILE[1], TILE[0], 3), np.uint8)
    tile[:height, :width] = cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA)
    return tile


def contact_sheet(trials: Sequence[Trial], frames: Sequence[Frame]) -> bytes:
    """A JPEG of the pictures in which the first trial finds most."""
    counts = [(result.scores > SCORE).sum() if result else 0 for result in trials[0].results]
    shown = np.argsort(counts)[::-1][:COLUMNS]
    rows = []
    for place, trial in enumerate(trials[:ROWS], 1):
        caption = np.full((CAPTION, TILE[0] * COLUMNS, 3), 255, np.uint8)
        text = f"{place}. evidence {trial.evidence:.2f}: {trial}"
        cv2.putText(
            caption, text, (6, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (0, 0, 0), 1, cv2.LINE_AA
        )
        tiles = np.hstack([_tile(trial, frames[index], index) for index in shown])
        rows += [caption, np.pad(tiles, ((0, 0), (0, caption.shape[1] - tiles.shape[1]), (0, 0)))]
    return bytes(cv2.imencode(".jpg", np.vstack(rows))[1].tobytes())
