"""/diagnostics: one status for the model, and one for each camera."""

from __future__ import annotations

import logging
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import median

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from yolo_trt_ros.checks.implausible import IMPLAUSIBLE
from yolo_trt_ros.io.codecs.video_stream import AWAITING_KEY_FRAME
from yolo_trt_ros.io.image_message import IMAGE_TYPES
from yolo_trt_ros.pipeline.health.stage import Health
from yolo_trt_ros.pipeline.stage import TRUNCATED, WITHOUT_3D
from yolo_trt_ros.ros.camera import Camera
from yolo_trt_ros.ros.statistics import LOST
from yolo_trt_ros.ros.transport.fast_dds import (
    DEFAULT_SEGMENT_BYTES,
    advice_on_loss,
    large_image_advice,
)
from yolo_trt_ros.ros.transport.qos import reliable_publisher

log = logging.getLogger(__name__)
SILENT_SECONDS = 3.0
OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
_WARNED_OF = ("bad", AWAITING_KEY_FRAME, TRUNCATED, WITHOUT_3D, IMPLAUSIBLE)
_COUNTS = (LOST, "received", "processed", "dropped", "rate limited", "overflowed", *_WARNED_OF)


class Diagnostics:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._publisher = reliable_publisher(node, DiagnosticArray, "/diagnostics", 10)
        self._name = node.get_fully_qualified_name()
        self._published = time.monotonic()
        self._counts: dict[str, Counter[str]] = {}
        self._silent: set[str] = set()
        self._advice, self._has_advised = large_image_advice(), False

    @property
    def due(self) -> bool:
        return time.monotonic() - self._published >= 0.9

    def publish(
        self, level: bytes, message: str, facts: Mapping[str, str], cameras: Sequence[Camera]
    ) -> None:
        seconds, self._published = time.monotonic() - self._published, time.monotonic()
        statuses = [self._status("model", level, message, facts)]
        statuses += [self._camera_status(camera, facts, seconds) for camera in cameras]
        array = DiagnosticArray(status=statuses)
        array.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(array)

    def _status(
        self, name: str, level: bytes, message: str, values: Mapping[str, str]
    ) -> DiagnosticStatus:
        pairs = [KeyValue(key=key, value=value) for key, value in values.items()]
        return DiagnosticStatus(
            level=level,
            name=f"{self._name.lstrip('/')}: {name}",
            message=message,
            hardware_id=self._name,
            values=pairs,
        )

    def _camera_status(
        self, camera: Camera, facts: Mapping[str, str], seconds: float
    ) -> DiagnosticStatus:
        counts, stages, faults = camera.statistics.snapshot()
        recent = counts - self._counts.get(camera.name, Counter())
        self._counts[camera.name] = counts
        values = {"topic": camera.topic, **facts}
        values["input rate (Hz)"] = f"{recent['received'] / seconds:.1f}"
        values["output rate (Hz)"] = f"{recent['processed'] / seconds:.1f}"
        values.update({event: str(counts[event]) for event in _COUNTS})
        health = camera.pipeline.stage(Health)
        with camera.pipeline.lock:
            values["healthy"] = str(not health.cause()).lower()
            values["frame age (ms)"] = (
                "unknown" if health.age is None else f"{1000 * health.age:.1f}"
            )
        for stage, times in stages.items():
            values[f"latency {stage} (ms)"] = f"{1000 * median(times):.3f}"
        warnings = [faults[event] for event in _WARNED_OF if recent[event] and event in faults]
        if (
            camera.locator
            and not recent[WITHOUT_3D]
            and (lack := camera.locator.lack(SILENT_SECONDS))
        ):
            warnings.append(lack)
        warnings += self._transport(camera, recent[LOST]) + self._silence(camera)
        warnings += camera.pipeline.problems()
        level, message = (WARN, "; ".join(warnings)) if warnings else (OK, "ok")
        # It stays an error, because that run's results are incomplete for good.
        if "overflowed" in faults:
            level, message = ERROR, faults["overflowed"]
        return self._status(f"camera {camera.name}".strip(), level, message, values)

    def _transport(self, camera: Camera, lost: int) -> list[str]:
        matters = lost or camera.statistics.largest_message > DEFAULT_SEGMENT_BYTES
        if self._advice and matters and not self._has_advised:
            self._has_advised = True
            log.warning("%s", self._advice)
        return [f"{lost} images were {LOST}: {advice_on_loss()}"] if lost else []

    def _silence(self, camera: Camera) -> list[str]:
        seconds = time.monotonic() - camera.statistics.last_arrival
        if camera.source and camera.source.problem:
            return [camera.source.problem]
        if seconds < SILENT_SECONDS:
            self._silent.discard(camera.name)
            return []
        if camera.source:
            return [f"source {camera.source.name}: no frame for {seconds:.0f} s"]
        others = [
            topic
            for topic, types in self._node.get_topic_names_and_types()
            if IMAGE_TYPES.intersection(types)
            and not topic.startswith(f"{self._name}/")
            and self._node.count_publishers(topic)
        ]
        cause = (
            ", though it has a publisher (is that paused, or at odds with a QoS override?)"
            if camera.topic in others
            else ""
        )
        message = (
            f"no image on {camera.topic} for {seconds:.0f} s{cause}; image topics that exist: "
            f"{', '.join(sorted(others)) or 'none'}"
        )
        if camera.topic in others:
            message += f". Its images may also be lost: {advice_on_loss()}"
        if camera.name not in self._silent:
            self._silent.add(camera.name)
            log.warning("%s", message)
        return [message]
