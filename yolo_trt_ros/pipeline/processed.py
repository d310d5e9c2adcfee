"""One frame's detections, as they are published."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from yolo_trt_ros.core.frame import Header
from yolo_trt_ros.core.result import Result
from yolo_trt_ros.pipeline.spatial.objects import Objects


class Processed(NamedTuple):
    header: Header
    result: Result
    class_ids: Sequence[str]  # names or indices, as `class_id_format` says
    track_ids: Sequence[str]  # each empty without tracking
    names: Sequence[str]  # of all the model's classes
    refined: Sequence[str] = ()  # a classifier's, in the same form; empty where it was not asked


class Located(NamedTuple):
    header: Header  # in the output frame
    processed: Processed
    objects: Objects
    motion: tuple[np.ndarray, np.ndarray] | None  # with tracking, the positions and velocities

    def track_ids(self) -> np.ndarray:
        """0 without tracking."""
        ids = self.processed.track_ids
        return np.array([int(ids[k] or 0) for k in self.objects.detections.tolist()], int)
