"""The frames of one camera that wait for the model."""

import logging
import time
from collections import deque
from typing import NamedTuple

from yolo_trt_ros.ros.statistics import Statistics


class Arrival(NamedTuple):
    message: memoryview
    compressed: bool
    time: float


class Inbox:
    """The worker's lock guards it."""

    def __init__(self, statistics: Statistics, keep_all: bool, size: int, max_rate: float) -> None:
        self._statistics, self._keep_all, self._size = statistics, keep_all, size
        self.max_rate = max_rate
        self.in_flight = 0
        self._waiting: deque[Arrival] = deque()
        self._next_allowed = 0.0

    def put(self, message: memoryview, compressed: bool) -> None:
        now = time.monotonic()
        if self.max_rate:
            period = 1 / self.max_rate
            self._next_allowed = min(self._next_allowed, now + period)
            if now < self._next_allowed:
                self._statistics.count("rate limited")
                return
            # Counted from the last allowance, so that jitter does not lower the rate.
            self._next_allowed = max(self._next_allowed, now - period / 2) + period
        if self._keep_all and len(self._waiting) >= self._size:
            problem = (
                f"the queue overflowed its {self._size} frames, so frames are lost; play slower, "
                "raise queue_size, or use `yolo_trt replay`"
            )
            self._statistics.fault("overflowed", "overflow", problem, logging.ERROR)
            return
        if self._waiting and not self._keep_all:
            self._waiting.clear()
            self._statistics.count("dropped")
        self._waiting.append(Arrival(message, compressed, now))

    @property
    def ready(self) -> bool:
        """The newest frame is taken only when the last is done: queued on the GPU it would age."""
        return bool(self._waiting) and (self._keep_all or not self.in_flight)

    def take(self) -> Arrival:
        self.in_flight += 1
        return self._waiting.popleft()

    def clear(self) -> None:
        self._waiting.clear()
