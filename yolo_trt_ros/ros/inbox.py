"""What has come for one camera, and waits for its thread."""

from __future__ import annotations

import logging
from collections import deque
from typing import NamedTuple

from yolo_trt_ros.io.image_message import ReadFrame
from yolo_trt_ros.pipeline.rate_limit import RateLimit
from yolo_trt_ros.pipeline.spatial.pairing import HISTORY, OTHER_CLOCK_SECONDS
from yolo_trt_ros.ros.statistics import Statistics
from yolo_trt_ros.settings.config import Config


def is_before(stamp: int, now: int) -> bool:
    """False where the camera does not stamp its images, or is on another clock."""
    return stamp > 0 and 0 < now - stamp < OTHER_CLOCK_SECONDS * 1e9


class Arrival(NamedTuple):
    read: ReadFrame
    compressed: bool
    time: float
    stamp: int  # 0 if it is not asked for


class Inbox:
    """The camera thread's lock guards it."""

    def __init__(self, config: Config, statistics: Statistics) -> None:
        self._statistics = statistics
        # How many frames may wait. 0 with `queue: latest`, where a frame replaces the last.
        self.backlog: int = config.queue_size if config.queue == "all" else 0
        self._is_on_demand, self.wants_a_frame = config.on_demand, False
        self.not_before, self.has_refused_old = 0, False  # for a frame on demand
        self.rate_limit = RateLimit(config.max_rate)
        self.images: deque[Arrival] = deque()
        # Depth images or clouds, each with whether it is compressed.
        self.measurements: deque[tuple[bool, memoryview]] = deque(maxlen=HISTORY + self.backlog)
        self.camera_infos: dict[str, memoryview] = {}  # by the parameter that names their topic
        self.has_new_transforms = False

    def put(self, arrival: Arrival) -> bool:
        """Whether the frame is kept."""
        if self._is_on_demand and not self.wants_a_frame:
            return False
        if is_before(arrival.stamp, self.not_before):
            self.has_refused_old = True
            return False
        if not self.rate_limit.allows(arrival.time):
            self._statistics.count("rate limited")
            return False
        if 0 < self.backlog <= len(self.images):
            problem = (
                f"the queue overflowed its {self.backlog} frames, so frames are lost; play slower, "
                "raise queue_size, or use `yolo_trt replay`"
            )
            self._statistics.fault("overflowed", "overflow", problem, logging.ERROR)
            return False
        if self.images and not self.backlog:
            self.images.clear()
            self._statistics.count("dropped")
        self.images.append(arrival)
        self.wants_a_frame = False
        return True
