"""One camera of the node: its subscriptions, wired through its thread to its publishers."""

from __future__ import annotations

import time
from collections.abc import Mapping
from functools import partial
from typing import Any

from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from yolo_trt_ros.core.compat import without_suffix
from yolo_trt_ros.inference.loaded_model import LoadedModel
from yolo_trt_ros.perception.parameters.values import camera_info_topic
from yolo_trt_ros.perception.pipeline import Pipeline
from yolo_trt_ros.ros.camera_thread import CameraThread
from yolo_trt_ros.ros.inbox import Inbox
from yolo_trt_ros.ros.overlay_thread import OverlayThread
from yolo_trt_ros.ros.publishers import Publishers
from yolo_trt_ros.ros.statistics import Statistics
from yolo_trt_ros.ros.transport.following import FollowingSubscription
from yolo_trt_ros.ros.transport.qos import resolved

INPUT_DEPTH = 5
_COMPRESSED = "/compressed"


class Camera:
    def __init__(
        self, node: Node, name: str, values: Mapping[str, Any], overlays: OverlayThread
    ) -> None:
        self.name, self.topic = name, resolved(node, values["topic"])
        self.statistics = Statistics(self.topic)
        self.inbox = Inbox(values, self.statistics)
        backlog, prefix = self.inbox.backlog, f"~/{name}" if name else "~"
        self._publishers = Publishers(node, prefix, backlog, overlays, self.statistics)
        info_topic = camera_info_topic(values, self.topic)
        for_3d = {"depth_topic": values["depth_topic"], "camera_info_topic": info_topic}
        named = {k: resolved(node, v) for k, v in for_3d.items() if values["depth_topic"]}
        self._pipeline = Pipeline({**values, **named}, self._publishers, backlog)
        self.thread = thread = CameraThread(self._pipeline, self.inbox, self.statistics)
        base, transport = without_suffix(self.topic, _COMPRESSED), values["transport"]
        self._transport = "compressed" if base != self.topic and transport == "auto" else transport
        subscribe, depth = partial(FollowingSubscription, node), INPUT_DEPTH + backlog
        on_raw = partial(thread.deliver_image, False)
        self._raw = subscribe(Image, values["topic"], depth, on_raw, thread.frame_memory)
        self._compressed = subscribe(
            CompressedImage, base + _COMPRESSED, depth, self._on_compressed
        )
        self._compressed_under_its_name = subscribe(
            CompressedImage, values["topic"], depth, partial(thread.deliver_image, True)
        )
        self._may_be_compressed = base == self.topic and self._transport != "raw"
        self._for_3d = []
        if values["depth_topic"]:
            self._for_3d = [
                subscribe(Image, values["depth_topic"], depth, thread.deliver_depth),
                subscribe(CameraInfo, info_topic, 1, thread.deliver_camera_info, None),
            ]
        self.use(None)

    def _on_compressed(self, message: memoryview) -> None:
        if self._transport != "auto" or not self._raw.look():
            self.thread.deliver_image(True, message)

    def follow(self, active: bool) -> None:
        """Until a publisher shows which it offers, auto listens to both, and so loses no frame."""
        has_raw = self._raw.look()
        named = self._compressed_under_its_name
        has_named = self._may_be_compressed and not has_raw and named.look()
        # DDS lets a process use a topic with one type at a time, so the one closes first.
        if not has_named:
            named.follow(False)
        self._raw.follow(active and self._transport != "compressed" and not has_named)
        named.follow(active and has_named)
        compressed = not has_named and (
            self._transport == "compressed" or (self._transport == "auto" and not has_raw)
        )
        if compressed:
            self._compressed.look()
        self._compressed.follow(active and compressed)
        for subscription in self._for_3d:
            subscription.look()
            subscription.follow(active)
        if not active:
            self.statistics.last_arrival = time.monotonic()

    def use(self, loaded: LoadedModel | None) -> None:
        """After this, no frame of ours is with the model before."""
        with self.thread.paused():
            self.thread.loaded = loaded
            self._publishers.advertise(self._pipeline.topics(loaded.model if loaded else None))
