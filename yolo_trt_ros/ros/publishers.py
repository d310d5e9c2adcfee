"""The node's end of a camera's pipeline: its publishers, and the thread for overlays."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import CompressedImage, Image, PointCloud2
from vision_msgs.msg import Detection2DArray, Detection3DArray, LabelInfo
from visualization_msgs.msg import MarkerArray

from yolo_trt_ros.core.errors import FrameError
from yolo_trt_ros.core.frame import Header
from yolo_trt_ros.pipeline.messages import images
from yolo_trt_ros.pipeline.messages.topics import MASK_LABELS, MESSAGE_TYPES, mask_label_info
from yolo_trt_ros.pipeline.outputs import OVERLAY
from yolo_trt_ros.ros.statistics import Statistics
from yolo_trt_ros.ros.transport.qos import reliable_publisher
from yolo_trt_ros.ros.transport.serialised import publish

OUTPUT_DEPTH, OVERLAY_DEPTH = 10, 2
_CLASSES = {
    kind.__name__: kind
    for kind in (Detection2DArray, Detection3DArray, Image, MarkerArray, PointCloud2)
}


class Publishers:
    def __init__(
        self, node: Node, prefix: str, backlog: int, overlays: OverlayThread, statistics: Statistics
    ) -> None:
        self._node, self._prefix, self._depth = node, prefix, OUTPUT_DEPTH + backlog
        self._overlays, self._statistics = overlays, statistics
        self._data: dict[str, Any] = {}
        self._overlay = reliable_publisher(node, Image, f"{prefix}/{OVERLAY}", OVERLAY_DEPTH)
        self._jpeg = reliable_publisher(
            node, CompressedImage, f"{prefix}/{OVERLAY}/compressed", OVERLAY_DEPTH
        )

    def advertise(self, topics: Collection[str]) -> None:
        """These data topics, and no others."""
        topics = [*topics, *[MASK_LABELS] * ("class_mask" in topics)]
        for topic in set(self._data).difference(topics):
            self._node.destroy_publisher(self._data.pop(topic))
        for topic in (topic for topic in topics if topic not in self._data):
            name = f"{self._prefix}/{topic}"
            if topic == MASK_LABELS:
                self._data[topic] = reliable_publisher(self._node, LabelInfo, name, 1, latched=True)
            else:
                kind = _CLASSES[MESSAGE_TYPES[topic].rpartition("/")[2]]
                self._data[topic] = reliable_publisher(self._node, kind, name, self._depth)

    def announce(self, header: Header, names: Sequence[str], threshold: float) -> None:
        if MASK_LABELS in self._data:
            self.publish(MASK_LABELS, mask_label_info(header, names, threshold))

    def wanted(self, topic: str) -> bool:
        if topic == OVERLAY:
            return bool(
                self._overlay.get_subscription_count() or self._jpeg.get_subscription_count()
            )
        return topic in self._data and bool(self._data[topic].get_subscription_count())

    def publish(self, topic: str, message: bytes | memoryview) -> None:
        self._statistics.note_size(message)
        publish(self._data[topic], message)

    def show(self, header: Header, draw: Callable[[], np.ndarray]) -> None:
        self._overlays.offer(self._prefix, partial(self._publish_overlay, header, draw))

    def report(self, event: str, fault: FrameError) -> None:
        self._statistics.fault(event, fault.kind, str(fault))

    def _publish_overlay(self, header: Header, draw: Callable[[], np.ndarray]) -> None:
        rgb = draw()
        if self._overlay.get_subscription_count():
            publish(self._overlay, images.image(header, rgb, "rgb8"))
        if self._jpeg.get_subscription_count():
            publish(self._jpeg, images.jpeg(header, rgb))


log = logging.getLogger(__name__)


class OverlayThread:
    """Keeps only the newest job of each camera."""

    def __init__(self) -> None:
        self._jobs: dict[str, Callable[[], None]] = {}
        self._changed = threading.Condition()
        self._stopping = self._has_failed = False
        self._thread = threading.Thread(target=self._run, name="overlay", daemon=True)
        self._thread.start()

    def offer(self, camera: str, job: Callable[[], None]) -> None:
        with self._changed:
            self._jobs[camera] = job
            self._changed.notify()

    def _run(self) -> None:
        while self._draw_next():
            pass

    def _draw_next(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._jobs or self._stopping)
            if self._stopping:
                return False
            job = self._jobs.pop(next(iter(self._jobs)))
        try:
            job()
        except Exception as error:
            log.log(
                logging.DEBUG if self._has_failed else logging.ERROR, "an overlay failed: %r", error
            )
            self._has_failed = True
        return True

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify()
        self._thread.join()
