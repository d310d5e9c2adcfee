"""Receives one camera's images: decodes video, and decides which frames are kept."""

from __future__ import annotations

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from yolo_trt_ros.core.errors import FrameError
from yolo_trt_ros.io.image_message import ReadFrame, read_header
from yolo_trt_ros.io.image_stream import ImageStream, RateLimit
from yolo_trt_ros.pipeline.spatial.pairing import OTHER_CLOCK_SECONDS
from yolo_trt_ros.ros.statistics import Statistics
from yolo_trt_ros.settings.config import Config


def is_before(stamp: int, now: int) -> bool:
    """False where the camera does not stamp its images, or is on another clock."""
    return stamp > 0 and 0 < now - stamp < OTHER_CLOCK_SECONDS * 1e9


class Arrival(NamedTuple):
    read: ReadFrame
    time: float


class Inbox:
    """`on_frame` is called under `lock`, which guards `frames`. It is told whether the new frame
    is raw, and so costs nothing to read."""

    def __init__(self, config: Config, statistics: Statistics) -> None:
        self._statistics = statistics
        # How many frames may wait. 0 with `queue: latest`, where a frame replaces the last.
        self.backlog = config.queue_size if config.queue == "all" else 0
        self.enabled, self._is_on_demand, self.wants_a_frame = True, config.on_demand, False
        self.not_before, self.has_refused_old = 0, False  # for a frame on demand
        self.rate_limit = RateLimit(config.max_rate)
        self.frames: deque[Arrival] = deque()
        self.lock = threading.RLock()
        self.on_frame: Callable[[bool], None] = lambda is_raw: None
        self._stream, self._stream_lock = ImageStream(), threading.Lock()

    def receive(self, compressed: bool, message: memoryview) -> None:
        self._statistics.note_size(message)
        now, frames, stamp = time.monotonic(), [], 0
        if self.enabled:  # video is decoded here, before any frame is dropped
            with self._stream_lock, self._statistics.surviving():
                frames = self._stream.add(message, compressed)
        if self.not_before:
            with suppress(FrameError):  # it is reported when the frame is read
                stamp = read_header(message).nanoseconds
        self.put(frames, stamp, now, not compressed)

    def put(self, frames: list[ReadFrame], stamp: int, now: float = 0, is_raw: bool = True) -> None:
        """Those of one message."""
        self._statistics.count("received")
        self._statistics.last_arrival = now = now or time.monotonic()
        with self.lock:
            for read in frames:
                if self.enabled and self._has_place(now, stamp):
                    self.frames.append(Arrival(read, now))
                    self.wants_a_frame = False
                    self.on_frame(is_raw)

    @property
    def is_full(self) -> bool:
        return 0 < self.backlog <= len(self.frames)

    def _has_place(self, now: float, stamp: int) -> bool:
        if self._is_on_demand and not self.wants_a_frame:
            return False
        if is_before(stamp, self.not_before):
            self.has_refused_old = True
            return False
        if not self.rate_limit.allows(now):
            self._statistics.count("rate limited")
            return False
        if self.is_full:
            problem = (
                f"the queue overflowed its {self.backlog} frames, so frames are lost; play slower, "
                "raise queue_size, or use `yolo_trt replay`"
            )
            self._statistics.fault("overflowed", "overflow", problem, logging.ERROR)
            return False
        if self.frames and not self.backlog:
            self.frames.clear()
            self._statistics.count("dropped")
        return True

    def put_back(self, arrivals: list[Arrival]) -> None:
        with self.lock:
            if self.frames and not self.backlog:
                self._statistics.count("dropped")
            else:
                self.frames.extendleft(reversed(arrivals))

    def note_loss(self) -> None:
        with self._stream_lock:
            self._stream.note_loss()

    def discard(self) -> None:
        with self.lock:
            self.frames.clear()
        self.note_loss()
