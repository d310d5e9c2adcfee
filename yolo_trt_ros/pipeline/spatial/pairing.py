"""Finds each image's depth image or sweep by its stamp, and says why there is none."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from yolo_trt_ros.core.errors import FrameError
from yolo_trt_ros.core.frame import Header
from yolo_trt_ros.core.result import Result
from yolo_trt_ros.io.image_message import IMAGE
from yolo_trt_ros.io.point_cloud import POINT_CLOUD
from yolo_trt_ros.pipeline.spatial.transforms import has_jumped_back
from yolo_trt_ros.pipeline.stage import FrameContext

HISTORY = 30  # of depth images or sweeps, and of the results that wait for theirs
# A lidar's sweep takes about this long, and is not timed with the camera.
SWEEP_SECONDS = 0.1
OTHER_CLOCK_SECONDS = 30


def wrong_type(topic: str, found: str, wanted: str) -> str:
    fix = "give a topic of that type"
    if "livox" in found.lower() or found.endswith("CustomMsg"):
        fix = "put Livox's driver in its PointCloud2 mode, with xfer_format 0"
    return f"{topic} is a {found}, and 3D needs a {wanted.rpartition('/')[2]}; {fix}"


class Measurement(NamedTuple):
    header: Header
    message: bytes | memoryview
    is_compressed: bool


@dataclass
class Waiting:
    result: Result
    context: FrameContext
    arrivals: int  # how many measurements had come before it
    nearest: Measurement | None = None
    gap: float = float("inf")  # to the nearest, in seconds
    obstacle: FrameError | None = None  # what else kept it waiting
    is_refused: bool = False


class Pairing:
    def __init__(self, topic: str, is_cloud: bool, tolerance: float, backlog: int) -> None:
        self._topic, self._noun = topic, "cloud" if is_cloud else "depth image"
        self._very_near, self._tolerance = tolerance / 4, tolerance + is_cloud * SWEEP_SECONDS
        self._held: deque[tuple[int, Measurement]] = deque(maxlen=HISTORY + backlog)
        self._arrivals = 0
        self.has_publisher, self.other_type = True, ""

    def add(self, measurement: Measurement, waiting: deque[Waiting]) -> None:
        if self._held and has_jumped_back(self._held[-1][0], measurement.header.nanoseconds):
            self._held.clear()
        self._held.append((measurement.header.nanoseconds, measurement))
        self._arrivals += 1
        for each in waiting:
            self._offer(each, *self._held[-1])

    def forget_from(self, stamp: int) -> None:
        """After the images' clock has jumped back, unless this sensor's has too."""
        if self._held and self._held[-1][0] >= stamp:
            self._held.clear()

    def start(self, result: Result, context: FrameContext) -> Waiting:
        waiting = Waiting(result, context, self._arrivals)
        if self._held:
            stamp = context.header.nanoseconds
            self._offer(waiting, *min(reversed(self._held), key=lambda held: abs(held[0] - stamp)))
        return waiting

    def _offer(self, waiting: Waiting, stamp: int, measurement: Measurement) -> None:
        """Of equally near ones the newest wins, since some drivers stamp everything 0."""
        gap = abs(stamp - waiting.context.header.nanoseconds) / 1e9
        if gap <= waiting.gap:
            waiting.gap = gap
            waiting.nearest = measurement if gap <= self._tolerance else None

    def is_settled(self, waiting: Waiting) -> bool:
        """Whether nothing nearer is still to come."""
        if not self._held:
            return True
        newest, before = self._held[-1][0], self._held[max(len(self._held) - 2, 0)][0]
        has_passed = newest >= waiting.context.header.nanoseconds
        period = min(newest - before, self._tolerance * 1e9) / 1e9
        return has_passed or waiting.gap <= max(self._very_near, period / 2)

    def why_none(self, waiting: Waiting, has_ended: bool) -> FrameError:
        what = f"{self._noun} on {self._topic}"
        if not self.has_publisher and self.other_type:
            wanted = POINT_CLOUD if self._noun == "cloud" else IMAGE
            return FrameError(wrong_type(self._topic, self.other_type, wanted), "wrong type")
        if not self.has_publisher:
            return FrameError(
                f"{self._topic} has no publisher of a {self._noun}; check its name", "no publisher"
            )
        if not (newest := next(reversed(self._held.copy()), None)):
            return FrameError(f"no {what} has come yet; check that its sensor runs", "nothing came")
        is_behind = newest[0] < waiting.context.header.nanoseconds
        if is_behind and not has_ended and self._arrivals == waiting.arrivals:
            return FrameError(f"each {what} is old: its sensor has stopped", "stopped")
        if waiting.gap > OTHER_CLOCK_SECONDS:
            side = "before" if is_behind else "after"
            return FrameError(
                f"each {what} is stamped {waiting.gap:.0f} s or more {side} the image, so it is on "
                "another clock; check use_sim_time and the drivers' stamps",
                "another clock",
            )
        if is_behind and not has_ended:
            return FrameError(
                f"each {what} comes too late: {HISTORY} frames after an image, the newest is still "
                f"{waiting.gap:.3f} s before it; lower its delay, or max_rate",
                "too late",
            )
        return FrameError(
            f"the nearest {what} is {waiting.gap:.3f} s from the image, and {self._tolerance:g} s "
            "are allowed; synchronise the sensors, or raise depth_tolerance",
            "beyond tolerance",
        )
