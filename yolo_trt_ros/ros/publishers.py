"""One camera's publishers: the node's end of its pipeline."""

from __future__ import annotations

import importlib
import logging
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any

from rclpy.node import Node

from yolo_trt_ros.core.errors import FrameError
from yolo_trt_ros.pipeline.stage import Topic
from yolo_trt_ros.ros.statistics import Statistics
from yolo_trt_ros.ros.transport.qos import reliable_publisher
from yolo_trt_ros.ros.transport.serialised import publish

OUTPUT_DEPTH, PREVIEW_DEPTH = 10, 2


log = logging.getLogger(__name__)


class Publishers:
    """`later` is the one thread on which all cameras' deferred jobs run."""

    def __init__(
        self, node: Node, prefix: str, backlog: int, later: Executor, statistics: Statistics
    ) -> None:
        self._node, self._prefix, self._depth = node, prefix, OUTPUT_DEPTH + backlog
        self._later, self._statistics = later, statistics
        self._publishers: dict[str, Any] = {}
        self._deferred: deque[Callable[[], None]] = deque(maxlen=1)
        self._is_scheduled = self._has_failed = False

    def advertise(self, topics: Sequence[Topic]) -> None:
        """These, and no others."""
        for name in self._publishers.keys() - {topic.name for topic in topics}:
            self._node.destroy_publisher(self._publishers.pop(name))
        for topic in (topic for topic in topics if topic.name not in self._publishers):
            module, _, kind = topic.type.replace("/", ".").rpartition(".")
            depth = 1 if topic.is_latched else PREVIEW_DEPTH if topic.is_preview else self._depth
            self._publishers[topic.name] = reliable_publisher(
                self._node,
                getattr(importlib.import_module(module), kind),
                f"{self._prefix}/{topic.name}",
                depth,
                latched=topic.is_latched,
            )

    def wanted(self, topic: str) -> bool:
        return bool(self._publishers[topic].get_subscription_count())

    def publish(self, topic: str, message: bytes | memoryview) -> None:
        """A result that has waited for its 3D may be of the model before, with other topics."""
        self._statistics.note_size(message)
        if publisher := self._publishers.get(topic):
            publish(publisher, message)

    def defer(self, job: Callable[[], None]) -> None:
        self._deferred.append(job)
        if not self._is_scheduled:
            self._is_scheduled = True
            self._later.submit(self._run_deferred)

    def _run_deferred(self) -> None:
        self._is_scheduled = False
        try:
            if self._deferred:
                self._deferred.pop()()
        except Exception as error:
            level, self._has_failed = logging.DEBUG if self._has_failed else logging.ERROR, True
            log.log(level, "an overlay failed: %r", error)

    def report(self, event: str, fault: FrameError) -> None:
        self._statistics.fault(event, fault.kind, str(fault))
