"""All tracks' boxes under a constant-velocity Kalman filter, one row each."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from yolo_trt_ros.core.boxes import box_iou, edges_reached, overlapping_pairs

# The noise is ByteTrack's, as shares of the box's size for each frame of 30 Hz video.
NOMINAL_FRAME_SECONDS = 1 / 30
POSITION_NOISE, VELOCITY_NOISE = 1 / 20, 1 / 160
# What is unseen may have stopped or turned, so its speed fades in about this time.
COASTING_SECONDS = 2.5
# A box that overlaps a neighbour's may be drawn round parts of both. Its noise grows by this much
# of their IoU. So does that of a box round its own object and one that has just gone out of sight.
CROWDING_NOISE, JUST_GONE_SECONDS = 5, 1.0


def centres_and_sizes(boxes: np.ndarray) -> np.ndarray:
    return np.concatenate([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]], 1)


def _scales(state: np.ndarray) -> np.ndarray:
    return np.maximum(state.take((2, 3, 2, 3), 1), 1)


@dataclass
class Tracks:
    """`state` is cx, cy, width and height. Each of the four is filtered on its own."""

    ids: np.ndarray
    class_ids: np.ndarray
    sightings: np.ndarray
    unseen_seconds: np.ndarray
    state: np.ndarray
    velocity: np.ndarray
    state_variance: np.ndarray
    velocity_variance: np.ndarray
    covariance: np.ndarray

    @classmethod
    def started(cls, ids: np.ndarray, boxes: np.ndarray, class_ids: np.ndarray) -> Tracks:
        state = centres_and_sizes(boxes)
        return cls(
            ids,
            class_ids,
            sightings=np.ones(len(ids), int),
            unseen_seconds=np.zeros(len(ids)),
            state=state,
            velocity=np.zeros_like(state),
            state_variance=(2 * POSITION_NOISE * _scales(state)) ** 2,
            velocity_variance=(10 * VELOCITY_NOISE * _scales(state)) ** 2,
            covariance=np.zeros_like(state),
        )

    @classmethod
    def none(cls) -> Tracks:
        return cls.started(np.zeros(0, int), np.zeros((0, 4)), np.zeros(0, int))

    def only(self, rows: np.ndarray) -> Tracks:
        return Tracks(*(values[rows] for values in vars(self).values()))

    def joined(self, other: Tracks) -> Tracks:
        return Tracks(*map(np.concatenate, zip(vars(self).values(), vars(other).values())))

    @property
    def boxes(self) -> np.ndarray:
        centres, halves = self.state[:, :2], np.maximum(self.state[:, 2:], 1) / 2
        return np.concatenate([centres - halves, centres + halves], 1)

    def predict(self, seconds: float, longest: float) -> None:
        """What has been unseen for over `longest` seconds stays where it was expected then."""
        frames, scales = seconds / NOMINAL_FRAME_SECONDS, _scales(self.state)
        fading = np.exp(-seconds / COASTING_SECONDS)
        self.velocity[self.unseen_seconds > 0] *= (fading, fading, 0, 0)
        moving = (longest - self.unseen_seconds).clip(0, seconds) / NOMINAL_FRAME_SECONDS
        self.unseen_seconds += seconds
        self.state += moving[:, None] * self.velocity
        self.state_variance += frames * (
            2 * self.covariance + frames * self.velocity_variance + (POSITION_NOISE * scales) ** 2
        )
        self.covariance += frames * self.velocity_variance
        self.velocity_variance += frames * (VELOCITY_NOISE * scales) ** 2

    def follow_camera(self, affine: np.ndarray) -> None:
        linear, zoom = affine[:, :2], np.hypot(*affine[:, :2])
        for values in (self.state, self.velocity):
            values[:, :2] = values[:, :2] @ linear.T
            values[:, 2:] *= zoom
        self.state[:, :2] += affine[:, 2]

    def correct(self, rows: np.ndarray, boxes: np.ndarray, size: tuple[int, int] | None) -> None:
        """What the edge of a picture of `size` cuts off is taken to be as large as it was."""
        if size is None:
            return self._correct(rows, boxes)
        (at_start, at_end), known = edges_reached(boxes, size), self.state[rows, 2:]
        starts, ends = boxes[:, :2], boxes[:, 2:]
        starts = np.where(at_start, np.minimum(starts, ends - known), starts)
        ends = np.where(at_end, np.maximum(ends, starts + known), ends)
        self._correct(rows, np.concatenate([starts, ends], 1))
        self.velocity[rows, 2:] *= ~(at_start | at_end)

    def _crowding(self, rows: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        (one, other), crowding = overlapping_pairs(boxes, boxes), np.zeros(len(boxes))
        classes = self.class_ids[rows]
        if np.count_nonzero(is_neighbour := (one != other) & (classes[one] == classes[other])):
            np.maximum.at(crowding, one, box_iou(boxes[one], boxes[other]) * is_neighbour)
        is_hidden = (self.unseen_seconds <= JUST_GONE_SECONDS) & (self.sightings > 2)
        is_hidden[rows] = False
        if len(hidden := np.flatnonzero(is_hidden)):
            one, other = overlapping_pairs(boxes, (expected := self.boxes)[hidden])
            seen, own, theirs = boxes[one], expected[rows[one]], expected[hidden[other]]
            both = np.hstack([np.minimum(own, theirs)[:, :2], np.maximum(own, theirs)[:, 2:]])
            is_merged = box_iou(seen, both) > box_iou(seen, own)
            is_merged &= classes[one] == self.class_ids[hidden[other]]
            np.maximum.at(crowding, one, box_iou(seen, theirs) * is_merged)
        return crowding

    def _correct(self, rows: np.ndarray, boxes: np.ndarray) -> None:
        state, own, shared = (
            v.take(rows, 0) for v in (self.state, self.state_variance, self.covariance)
        )
        surprise = centres_and_sizes(boxes) - state
        noise = POSITION_NOISE * (1 + CROWDING_NOISE * self._crowding(rows, boxes)[:, None])
        variance = own + (noise * _scales(state)) ** 2
        gain, velocity_gain = own / variance, shared / variance
        self.state[rows] = state + gain * surprise
        self.velocity[rows] += velocity_gain * surprise
        self.velocity_variance[rows] -= velocity_gain * shared
        self.state_variance[rows], self.covariance[rows] = own * (1 - gain), shared * (1 - gain)
        self.unseen_seconds[rows] = 0
        self.sightings[rows] += 1
