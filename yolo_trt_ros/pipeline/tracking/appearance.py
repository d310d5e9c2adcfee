"""Tells tracks apart by how their objects look, where their places leave doubt."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Callable

import numpy as np

from yolo_trt_ros.core.boxes import box_iou, overlapping_pairs
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.models.classifier import APPEARANCES_A_BATCH, unit
from yolo_trt_ros.pipeline.tracking.tracks import Tracks, centres_and_sizes

Vectors = Callable[[np.ndarray], np.ndarray]  # of the detections in these rows
# In seconds: how often a track is looked at while it is clear, and while it is new or in a crowd.
REFRESH, REFRESH_IN_DOUBT = 2.0, 0.4
NEW_LOOKS = 3  # until it has had these, a track may turn out to be an older one
CROWDED_IOU = 0.05
MEMORY = 0.8  # the share of its vector that a track keeps at each look
# How far an object may be from where it was, in its longer side; and how much more each second.
GATE, GATE_A_SECOND = 0.5, 0.7
PLACE_WEIGHT, NEW_WEIGHT = 0.1, 0.6
MAX_CROPS = 64  # a frame


@dataclass
class _Look:
    vector: np.ndarray
    time: float
    count: int = 1


class Appearances:
    def __init__(self, threshold: float) -> None:
        self._threshold, self._now = threshold, 0.0
        self._looks: dict[int, _Look] = {}
        self._rows: np.ndarray = np.zeros(0, int)
        self._vectors = np.zeros((0, 0))

    def knows(self, ids: np.ndarray) -> np.ndarray:
        return np.array([each in self._looks for each in ids.tolist()], bool)

    def _in_doubt(
        self, tracks: Tracks, owners: np.ndarray, is_lost: np.ndarray, is_strong: np.ndarray
    ) -> np.ndarray:
        """The detections that are worth a crop. Those that are due next fill the last batch,
        which costs little more for it."""
        due = np.where(is_strong, np.inf, 0)
        for row in np.flatnonzero(is_strong & (owners >= 0)).tolist():
            look = self._looks.get(int(tracks.ids[owners[row]]))
            if look and not is_lost[owners[row]]:
                is_doubtful = self._is_crowded[row] or look.count < NEW_LOOKS
                due[row] = (self._now - look.time) / (REFRESH_IN_DOUBT if is_doubtful else REFRESH)
        batches = math.ceil(np.count_nonzero(due > 0.999) / APPEARANCES_A_BATCH)
        count = min(batches * APPEARANCES_A_BATCH, np.count_nonzero(due), MAX_CROPS)
        return np.sort(np.argsort(-due, kind="stable")[:count])

    def owners(
        self,
        tracks: Tracks,
        boxes: np.ndarray,
        class_ids: np.ndarray,
        is_strong: np.ndarray,
        owners: np.ndarray,
        is_lost: np.ndarray,
        seconds: float,
        vectors: Vectors,
        assign: Callable[..., tuple[np.ndarray, np.ndarray]],
    ) -> np.ndarray:
        """Corrects the `owners` that the places gave."""
        self._now += seconds
        self._looks = {k: self._looks[k] for k in tracks.ids.tolist() if k in self._looks}
        one, other = overlapping_pairs(boxes, boxes)
        is_near = (
            (one != other) & is_strong[other] & (box_iou(boxes[one], boxes[other]) > CROWDED_IOU)
        )
        self._is_crowded = np.isin(np.arange(len(boxes)), one[is_near])
        is_lost = is_lost | (seconds > REFRESH_IN_DOUBT)  # no frame has shown any for a while
        self._rows = rows = self._in_doubt(tracks, owners, is_lost, is_strong)
        if not len(rows):
            return owners
        self._vectors = found = unit(np.asarray(vectors(rows), float))
        is_free, settled = self.knows(tracks.ids), np.delete(owners, rows)
        is_free[settled[(settled >= 0) & np.delete(is_strong, rows)]] = False
        if not len(free := np.flatnonzero(is_free)):
            return owners
        looks = [self._looks[k] for k in tracks.ids[free].tolist()]
        if len(looks[0].vector) != found.shape[1]:
            raise InputError("vectors must keep their length; reset the tracker to change it")
        likeness = np.einsum("tk,dk->td", [each.vector for each in looks], found)
        state, seen = tracks.state[free, None], centres_and_sizes(boxes[rows])
        sizes = np.maximum(state[..., 2:].max(2), seen[:, 2:].max(1))
        gates = sizes * (GATE + GATE_A_SECOND * tracks.unseen_seconds[free, None])
        allowed = gates > np.hypot(*(state[..., :2] - seen[:, :2]).T).T
        allowed &= tracks.class_ids[free, None] == class_ids[rows]
        gain = likeness - self._threshold + PLACE_WEIGHT * (free[:, None] == owners[rows])
        gain *= allowed * np.array(
            [[1 if each.count >= NEW_LOOKS else NEW_WEIGHT] for each in looks]
        )
        chosen, places = assign(gain.clip(0), maximize=True)
        chosen, places = (each[gain[chosen, places] > 0] for each in (chosen, places))
        corrected = np.where(np.isin(owners, free[chosen]), -1, owners)
        corrected[rows[places]] = free[chosen]
        return corrected

    def learn(self, ids: np.ndarray) -> None:
        """A crop in a crowd shows the neighbour too, so it only starts a vector."""
        for row, vector in zip(self._rows.tolist(), self._vectors):
            look = self._looks.setdefault(int(ids[row]), _Look(vector, self._now, 0))
            look.time, look.count = self._now, look.count + 1
            if not self._is_crowded[row]:
                mean = look.vector + max(1 - MEMORY, 1 / look.count) * (vector - look.vector)
                look.vector = unit(mean)
