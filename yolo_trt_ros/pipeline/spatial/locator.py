"""Holds results until their measurement, CameraInfo and transforms are there; publishes 3D."""

from __future__ import annotations

import math
import time
from collections import deque

import numpy as np

from yolo_trt_ros.core.errors import FrameError
from yolo_trt_ros.core.frame import Header
from yolo_trt_ros.io.geometry_messages import read_camera_info
from yolo_trt_ros.io.image_message import read_header
from yolo_trt_ros.pipeline.messages.topics import WRITERS_3D
from yolo_trt_ros.pipeline.outputs import WITHOUT_3D, Outputs
from yolo_trt_ros.pipeline.processed import Located, Processed
from yolo_trt_ros.pipeline.spatial.objects import Objects
from yolo_trt_ros.pipeline.spatial.pairing import HISTORY, Measurement, Pairing, Waiting
from yolo_trt_ros.pipeline.spatial.rig import NotYet, Rig
from yolo_trt_ros.pipeline.spatial.transforms import (
    TransformBuffer,
    TransformError,
    has_jumped_back,
)
from yolo_trt_ros.pipeline.tracking.velocities import Velocities
from yolo_trt_ros.pipeline.turns import turn
from yolo_trt_ros.settings.config import Config


class Locator:
    """`backlog` is how many frames the results may lag behind the measurements."""

    def __init__(
        self, config: Config, outputs: Outputs, transforms: TransformBuffer, backlog: int
    ) -> None:
        self._outputs, self._rig = outputs, Rig(config, transforms)
        topic, is_cloud = config.measurement_topic, bool(config.cloud_topic)
        self.pairing = Pairing(topic, is_cloud, config.depth_tolerance, backlog)
        self._velocities = Velocities(config.track_timeout) if config.tracking else None
        self._waiting: deque[Waiting] = deque()
        self.awaits_transforms, self._transforms, self._last_stamp = False, transforms, 0
        # The newest frame's, until it has its 3D: since when there has been none, and the frame.
        self._lacking: tuple[float, Waiting] | None = None

    def topics(self, has_keypoints: bool) -> tuple[str, ...]:
        is_off = {"tracks": not self._velocities, "keypoints_3d": not has_keypoints}
        return tuple(topic for topic in WRITERS_3D if not is_off.get(topic))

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

    def pass_over(self, header: Header) -> None:
        """For a frame whose 3D nobody wants."""
        self._note_stamp(header.nanoseconds)
        self._lacking = None

    def _note_stamp(self, stamp: int) -> None:
        """What is held from before the clock jumped back would pass for the new run's."""
        if stamp and has_jumped_back(self._last_stamp, stamp):
            while self._waiting:
                self._fault(self._why_none(self._waiting.popleft(), has_ended=True))
            self._transforms.restart_before((self._last_stamp + stamp) // 2)
            self.pairing.forget_from((self._last_stamp + stamp) // 2)
        self._last_stamp = stamp

    def add_result(self, processed: Processed) -> None:
        self._note_stamp(processed.header.nanoseconds)
        self._waiting.append(waiting := self.pairing.start(processed))
        self._lacking = (self._lacking[0] if self._lacking else time.monotonic(), waiting)
        self.publish_ready()
        if len(self._waiting) > HISTORY:
            self._finish(self._waiting.popleft(), has_ended=False)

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
            # Sensors send infinities and huge config, which end as holes.
            with turn(is_urgent=False), np.errstate(all="ignore"):
                objects = self._rig.objects(waiting.processed, waiting.nearest)
        except FrameError as error:
            waiting.obstacle = error.with_traceback(None)
            if isinstance(error, NotYet) or (isinstance(error, TransformError) and error.may_come):
                return False
            waiting.is_refused = True
            self._fault(error)
        else:
            self._publish(waiting.processed, waiting.nearest, objects)
            if self._lacking:
                newest = self._lacking[1]
                self._lacking = None if newest is waiting else (time.monotonic(), newest)
        return True

    def _publish(self, processed: Processed, measurement: Measurement, objects: Objects) -> None:
        located = Located(self._rig.header_for(processed), processed, objects, None)
        topics = filter(self._outputs.wanted, self.topics(processed.result.keypoints is not None))
        with turn(is_urgent=False):
            if self._velocities:
                located = located._replace(motion=self._motion(located, measurement))
            messages = {topic: WRITERS_3D[topic](located) for topic in topics}
        for topic, message in messages.items():
            self._outputs.publish(topic, message)

    def _motion(self, located: Located, measurement: Measurement) -> tuple[np.ndarray, np.ndarray]:
        """One sweep may serve several images, so the filter runs on the sensor's stamps."""
        assert self._velocities
        objects, stamp = located.objects, measurement.header.nanoseconds
        positions, velocities = self._velocities.update(
            located.track_ids(),
            objects.centres(),
            objects.boxes.sizes[:, :2].max(1),
            objects.cut_directions(),
            stamp / 1e9,
        )
        return positions + velocities * (located.header.nanoseconds - stamp) / 1e9, velocities
