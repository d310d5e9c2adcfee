"""One camera's publishers: the node's end of its pipeline."""

from __future__ import annotations

import importlib
import logging
import posixpath
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from typing import Any

from rclpy.exceptions import InvalidHandle
from rclpy.node import Node

from yolo_trt_ros.core.compat import cached
from yolo_trt_ros.core.errors import FrameError, InputError
from yolo_trt_ros.io.annotations import AnnotationWriter
from yolo_trt_ros.io.bags.snapshots import Recorded, Recording
from yolo_trt_ros.io.image_message import read_header
from yolo_trt_ros.io.std_messages import BOOL, INT32, INT32_ARRAY
from yolo_trt_ros.pipeline.stage import Topic
from yolo_trt_ros.ros.heartbeat import DEADLINE_SECONDS, NodeClock
from yolo_trt_ros.ros.statistics import Statistics
from yolo_trt_ros.ros.transport.qos import reliable_publisher
from yolo_trt_ros.ros.transport.serialised import publish

OUTPUT_DEPTH, PREVIEW_DEPTH = 10, 2
# For a snapshot. The rest is large, and `replay` makes it again.
_RECORDED, _PLAIN_VALUES = ("detections", "detections_3d"), (BOOL, INT32, INT32_ARRAY)
log = logging.getLogger(__name__)


@cached
def annotation_writer() -> AnnotationWriter | None:
    try:
        messages = importlib.import_module("foxglove_msgs.msg")
        return AnnotationWriter(
            lambda name: list(getattr(messages, name).get_fields_and_field_types())
        )
    except (ImportError, AttributeError, InputError) as error:
        log.info("there is no ~/annotations (%s); it needs ros-$ROS_DISTRO-foxglove-msgs", error)
        return None


class Publishers:
    """`later` is the one thread on which all cameras' deferred jobs run."""

    def __init__(
        self,
        node: Node,
        prefix: str,
        backlog: int,
        later: Executor,
        statistics: Statistics,
        clock: NodeClock,
        recording: Recording | None,
    ) -> None:
        self._recording = recording
        self._recorded: dict[str, Topic] = {}
        self._name = posixpath.join(node.get_fully_qualified_name(), prefix[2:])
        self._node, self._prefix, self._depth = node, prefix, OUTPUT_DEPTH + backlog
        self._later, self._statistics = later, statistics
        self._publishers: dict[str, Any] = {}
        self._deferred: dict[str, Callable[[], None]] = {}
        self.now = clock.now
        self._is_scheduled = self._has_failed = False

    def advertise(self, topics: Sequence[Topic]) -> None:
        """These, and no others."""
        has_boxes = any(topic.name == "detections" for topic in topics)
        kept = (*_RECORDED, *["class_mask"] * (not has_boxes))
        self._recorded = {
            topic.name: topic
            for topic in topics
            if self._recording
            and (topic.name in kept or topic.is_latched or topic.type in _PLAIN_VALUES)
        }
        for name in self._publishers.keys() - {topic.name for topic in topics}:
            self._node.destroy_publisher(self._publishers.pop(name))
        for topic in (topic for topic in topics if topic.name not in self._publishers):
            module, _, kind = topic.type.replace("/", ".").rpartition(".")
            depth = 1 if topic.is_latched else PREVIEW_DEPTH if topic.is_preview else self._depth
            self._publishers[topic.name] = reliable_publisher(
                self._node,
                getattr(importlib.import_module(module), kind),
                posixpath.join(self._prefix, topic.name),
                depth,
                latched=topic.is_latched,
                deadline=DEADLINE_SECONDS * topic.has_deadline,
            )

    def wanted(self, topic: str) -> bool:
        with suppress(KeyError, InvalidHandle):  # as when its zone has just gone
            return topic in self._recorded or bool(self._publishers[topic].get_subscription_count())
        return False

    def publish(self, topic: str, message: bytes | memoryview) -> None:
        """A result that has waited for its 3D may be of the model before, with other topics."""
        self._statistics.note_size(message)
        with suppress(KeyError, InvalidHandle):
            publish(self._publishers[topic], message)
        if self._recording and (own := self._recorded.get(topic)):
            entry = Recorded.of(
                posixpath.join(self._name, topic), own.type, self.now().nanoseconds, message
            )
            if own.is_latched:
                self._recording.latch(entry.topic, entry)
            else:
                entry.frame = (
                    None
                    if own.type in _PLAIN_VALUES
                    else (self._name, read_header(message).nanoseconds)
                )
                self._recording.add(entry)

    def defer(self, kind: str, job: Callable[[], None]) -> None:
        self._deferred[kind] = job
        if not self._is_scheduled:
            self._is_scheduled = True
            self._later.submit(self._run_deferred)

    def _run_deferred(self) -> None:
        self._is_scheduled = False
        for kind in list(self._deferred):
            try:
                self._deferred.pop(kind)()
            except Exception as error:
                level, self._has_failed = logging.DEBUG if self._has_failed else logging.ERROR, True
                log.log(level, "~/%s failed: %r", kind, error)

    def report(self, event: str, fault: FrameError) -> None:
        self._statistics.fault(event, fault.kind, str(fault))
