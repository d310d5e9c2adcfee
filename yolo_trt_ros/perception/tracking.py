"""Stable identities by ByteTrack's method (Zhang et al., 2022), driven by the images' stamps.

Tracks are matched to confident detections first. Those left over may then take a weak detection,
which keeps a partly hidden object alive.
"""

from __future__ import annotations

import itertools

import numpy as np

from yolo_trt_ros.core.compat import zip_equal
from yolo_trt_ros.runners.cpu.nms import pairwise_iou
from yolo_trt_ros.system.extras import require

WEAK_THRESHOLD = 0.1
MIN_IOU_STRONG, MIN_IOU_WEAK, MIN_IOU_NEW = 0.2, 0.5, 0.3
# The noise is ByteTrack's, as shares of the box's size for each frame of 30 Hz video.
NOMINAL_FRAME_SECONDS = 1 / 30
POSITION_NOISE, VELOCITY_NOISE = 1 / 20, 1 / 160


def _centre_and_size(box: np.ndarray) -> np.ndarray:
    return np.concatenate([(box[:2] + box[2:]) / 2, box[2:] - box[:2]]).astype(float)


class _Track:
    """A constant-velocity Kalman filter for each of cx, cy, width and height."""

    def __init__(self, identity: int, box: np.ndarray, class_id: int) -> None:
        self.identity, self.class_id = identity, class_id
        self.confirmed, self.unseen_seconds = False, 0.0
        self._position, self._velocity = _centre_and_size(box), np.zeros(4)
        self._position_variance = (2 * POSITION_NOISE * self._scale) ** 2
        self._velocity_variance = (10 * VELOCITY_NOISE * self._scale) ** 2
        self._covariance = np.zeros(4)

    @property
    def _scale(self) -> np.ndarray:
        return np.tile(np.maximum(self._position[2:], 1), 2)

    @property
    def box(self) -> np.ndarray:
        centre, half = self._position[:2], np.maximum(self._position[2:], 1) / 2
        return np.concatenate([centre - half, centre + half])

    def predict(self, seconds: float) -> None:
        frames = seconds / NOMINAL_FRAME_SECONDS
        if self.unseen_seconds:
            self._velocity[2:] = 0
        self.unseen_seconds += seconds
        self._position += frames * self._velocity
        self._position_variance += frames * (
            2 * self._covariance
            + frames * self._velocity_variance
            + (POSITION_NOISE * self._scale) ** 2
        )
        self._covariance += frames * self._velocity_variance
        self._velocity_variance += frames * (VELOCITY_NOISE * self._scale) ** 2

    def correct(self, box: np.ndarray) -> None:
        surprise = _centre_and_size(box) - self._position
        variance = self._position_variance + (POSITION_NOISE * self._scale) ** 2
        position_gain, velocity_gain = (
            self._position_variance / variance,
            self._covariance / variance,
        )
        self._position += position_gain * surprise
        self._velocity += velocity_gain * surprise
        self._velocity_variance -= velocity_gain * self._covariance
        self._position_variance *= 1 - position_gain
        self._covariance *= 1 - position_gain
        self.confirmed, self.unseen_seconds = True, 0.0


class Tracker:
    def __init__(self, timeout_seconds: float = 1.0) -> None:
        self._assign = require("scipy.optimize", "tracking").linear_sum_assignment
        self._timeout = timeout_seconds
        self._identities = itertools.count(1)
        self._tracks: list[_Track] = []
        self._last_stamp = 0

    def reset(self) -> None:
        """Forget all tracks. Their identities are never given again."""
        self._tracks = []

    def update(
        self, nanoseconds: int, boxes: np.ndarray, class_ids: np.ndarray, strong_count: int
    ) -> list[int]:
        """The identities of the first `strong_count` detections; the rest are the weak ones."""
        # A camera that does not stamp its images counts as 30 Hz video.
        seconds = (nanoseconds - self._last_stamp) / 1e9 or NOMINAL_FRAME_SECONDS
        self._last_stamp = nanoseconds
        if seconds < 0:
            self.reset()
        self._tracks = [t for t in self._tracks if t.unseen_seconds + seconds <= self._timeout]
        just_seen = [t for t in self._tracks if t.confirmed and not t.unseen_seconds]
        new = [track for track in self._tracks if not track.confirmed]
        for track in self._tracks:
            track.predict(seconds)
        owners: dict[int, _Track] = {}

        def match(tracks: list[_Track], rows: range, min_iou: float) -> None:
            tracks = [track for track in tracks if track.unseen_seconds]
            free = [row for row in rows if row not in owners]
            if not (tracks and free):
                return
            overlap = pairwise_iou(np.array([track.box for track in tracks]), boxes[free])
            same_class = np.array([[track.class_id] for track in tracks]) == class_ids[free]
            overlap[~same_class | (overlap < min_iou)] = 0
            for track, column in zip_equal(*self._assign(overlap, maximize=True)):
                if overlap[track, column]:
                    owners[free[column]] = tracks[track]
                    tracks[track].correct(boxes[free[column]])

        match([t for t in self._tracks if t.confirmed], range(strong_count), MIN_IOU_STRONG)
        match(just_seen, range(strong_count, len(boxes)), MIN_IOU_WEAK)
        match(new, range(strong_count), MIN_IOU_NEW)
        self._tracks = [track for track in self._tracks if track.confirmed]
        for row in range(strong_count):
            if row not in owners:
                owners[row] = _Track(next(self._identities), boxes[row], class_ids[row])
                self._tracks.append(owners[row])
        return [owners[row].identity for row in range(strong_count)]
