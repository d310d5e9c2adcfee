"""The stage that holds results until their measurement, CameraInfo and transforms are there."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from yolo_trt_ros.core.errors import FrameError
from yolo_trt_ros.core.frame import Header
from yolo_trt_ros.core.result import Result
from yolo_trt_ros.io.geometry_messages import read_camera_info
from yolo_trt_ros.io.image_message import read_header
from yolo_trt_ros.pipeline.priority_lock import NUMPY_WORK
from yolo_trt_ros.pipeline.spatial.objects import Objects
from yolo_trt_ros.pipeline.spatial.pairing import HISTORY, Measurement, Pairing, Waiting
from yolo_trt_ros.pipeline.spatial.rig import NotYet, PixelDepths, Rig
from yolo_trt_ros.pipeline.spatial.transforms import (
    TransformError,
    has_jumped_back,
)
from yolo_trt_ros.pipeline.stage import WITHOUT_3D, FrameContext, Stage, StageSetup
from yolo_trt_ros.pipeline.tracking.velocities import Velocities
from yolo_trt_ros.settings.config import Config


class Located(NamedTuple):
    header: Header  # in the output frame
    objects: Objects
    motion: tuple[np.ndarray, np.ndarray] | None  # with tracking, the positions and velocities
    frame: str  # the output frame, also where the image's header names none
    depths: Callable[[], PixelDepths]


class Locator(Stage):
    gives = ("3d", "velocities")

    def __init__(self, setup: StageSetup) -> None:
        config, self._outputs, transforms, (_, backlog, *_), *_, self._on_located = setup
        self.uses = ("masks", "pixels") if config.full_objects else ("masks",)
        self._is_measured = bool(config.measurement_topic)
        self._rig = Rig(config, transforms)
        self.always_runs = config.on_demand  # a trigger's answer tells of the 3D
        topic, is_cloud = config.measurement_topic, bool(config.cloud_topic)
        self.pairing = Pairing(topic, is_cloud, config.depth_tolerance, backlog)
        self._velocities = Velocities(config.track_timeout) if config.tracking else None
        self._waiting: deque[Waiting] = deque()
        self.awaits_transforms, self._transforms, self._last_stamp = False, transforms, 0
        # The newest frame's, until it has its 3D: since when there has been none, and the frame.
        self._lacking: tuple[float, Waiting] | None = None

    @staticmethod
    def is_on(config: Config) -> bool:
        return config.has_3d

    def add_camera_info(self, parameter: str, message: bytes | memoryview) -> None:
        try:
            self._rig.infos[parameter] = read_camera_info(message)
        except FrameError as error:
            self._fault(error)
        self.publish_ready()

    def add_measurement(self, is_compressed: bool, message: bytes | memoryview) -> None:
        try:
            self.pairing.add(
                Measurement(read_header(message), message, is_compressed), self._waiting
            )
        except FrameError as error:
            self._fault(error)
        self.publish_ready()

    def skip(self, context: FrameContext) -> None:
        self._note_stamp(context.header.nanoseconds)
        self._lacking = None

    def _note_stamp(self, stamp: int) -> None:
        """What is held from before the clock jumped back would pass for the new run's."""
        if stamp and has_jumped_back(self._last_stamp, stamp):
            while self._waiting:
                self._fault(self._why_none(self._waiting.popleft(), has_ended=True))
            self._transforms.restart_before((self._last_stamp + stamp) // 2)
            self.pairing.forget_from((self._last_stamp + stamp) // 2)
        self._last_stamp = stamp

    def run(self, result: Result, context: FrameContext) -> Result:
        self._note_stamp(context.header.nanoseconds)
        context = context if "pixels" in self.uses else context._replace(frame=None)
        self._waiting.append(waiting := self.pairing.start(result, context))
        if not self._is_measured:  # the image is all that there is
            waiting.nearest = Measurement(context.header, b"", False)
        self._lacking = (self._lacking[0] if self._lacking else time.monotonic(), waiting)
        self.publish_ready()
        if len(self._waiting) > HISTORY:
            self._finish(self._waiting.popleft(), has_ended=False)
        return result

    def end(self) -> None:
        """Nothing more will come, so the nearest that there is must serve."""
        while self._waiting:
            self._finish(self._waiting.popleft(), has_ended=True)

    def publish_ready(self) -> None:
        for _ in range(len(self._waiting)):
            waiting = self._waiting.popleft()
            if not (
                waiting.nearest and self.pairing.is_settled(waiting) and self._attempt(waiting)
            ):
                self._waiting.append(waiting)
        self.awaits_transforms = any(isinstance(w.obstacle, TransformError) for w in self._waiting)

    def _finish(self, waiting: Waiting, has_ended: bool) -> None:
        if not (waiting.nearest and self._attempt(waiting)):
            self._fault(self._why_none(waiting, has_ended))

    def _why_none(self, waiting: Waiting, has_ended: bool) -> FrameError:
        return (
            waiting.obstacle
            or self._rig.lacking_info()
            or self.pairing.why_none(waiting, has_ended)
        )

    def lack(self, seconds: float = 0) -> str:
        """Why no 3D has come for that long; empty if some has. Any thread may ask."""
        since, waiting = self._lacking or (math.inf, None)
        if waiting is None or time.monotonic() - since < seconds:
            return ""
        return f"no 3D: {self._why_none(waiting, has_ended=False)}"

    @property
    def is_waiting(self) -> bool:
        """Whether the newest frame may still get its 3D."""
        return bool(self._lacking and not self._lacking[1].is_refused)

    def _fault(self, error: FrameError) -> None:
        self._outputs.report(WITHOUT_3D, FrameError(f"no 3D: {error}", error.kind))

    def _attempt(self, waiting: Waiting) -> bool:
        """False if it must wait on."""
        assert waiting.nearest
        try:
            # Sensors send infinities and huge values, which end as holes.
            with NUMPY_WORK.hold(is_urgent=False), np.errstate(all="ignore"):
                objects = self._rig.objects(waiting.result, waiting.context, waiting.nearest)
        except FrameError as error:
            waiting.obstacle = error.with_traceback(None)
            if isinstance(error, NotYet) or (isinstance(error, TransformError) and error.may_come):
                return False
            waiting.is_refused = True
            self._fault(error)
        else:
            header = self._rig.header_for(waiting.context.header)
            frame = self._rig.output_frame(waiting.context.header)
            depths = partial(self._rig.depths, waiting.result, waiting.context, waiting.nearest)
            located = Located(header, objects, self._motion(waiting, objects), frame, depths)
            self._on_located(waiting.result, waiting.context._replace(located=located))
            if self._lacking:
                newest = self._lacking[1]
                self._lacking = None if newest is waiting else (time.monotonic(), newest)
        return True

    def _motion(self, waiting: Waiting, objects: Objects) -> tuple[np.ndarray, np.ndarray] | None:
        """One sweep may serve several images, so the filter runs on the sensor's stamps."""
        is_needed, track_ids = "velocities" in waiting.context.needed, waiting.result.track_ids
        if not (is_needed and self._velocities and waiting.nearest) or track_ids is None:
            return None
        stamp = waiting.nearest.header.nanoseconds
        ids = track_ids[objects.detections]
        with NUMPY_WORK.hold(is_urgent=False):
            sizes, cuts = objects.boxes.sizes[:, :2].max(1), objects.cut_directions()
            positions, velocities = self._velocities.update(
                ids, objects.centres(), sizes, cuts, stamp / 1e9
            )
        return positions + velocities * (
            waiting.context.header.nanoseconds - stamp
        ) / 1e9, velocities
