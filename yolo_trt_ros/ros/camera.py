"""One camera of the node: its subscriptions, wired through its thread to its publishers."""

from __future__ import annotations

import time
from dataclasses import replace
from functools import partial
from typing import Any

from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, PointCloud2

from yolo_trt_ros.detector.loaded_model import LoadedModel
from yolo_trt_ros.pipeline.pipeline import Pipeline
from yolo_trt_ros.pipeline.spatial.rig import BESIDE_DEPTH, topics_for_3d
from yolo_trt_ros.pipeline.spatial.transforms import TransformBuffer
from yolo_trt_ros.ros.camera_thread import CameraThread
from yolo_trt_ros.ros.inbox import Inbox
from yolo_trt_ros.ros.publishers import OverlayThread, Publishers
from yolo_trt_ros.ros.statistics import Statistics
from yolo_trt_ros.ros.transport.following import FollowingSubscription
from yolo_trt_ros.ros.transport.image_input import ImageInput
from yolo_trt_ros.ros.transport.qos import resolved
from yolo_trt_ros.settings.config import Config

INPUT_DEPTH = 5


class Camera:
    def __init__(
        self,
        node: Node,
        name: str,
        config: Config,
        overlays: OverlayThread,
        transforms: TransformBuffer,
    ) -> None:
        self.name, self.topic = name, resolved(node, config.topic)
        self.statistics = Statistics(self.topic)
        self.inbox = Inbox(config, self.statistics)
        backlog, prefix = self.inbox.backlog, f"~/{name}" if name else "~"
        self.publishers = Publishers(node, prefix, backlog, overlays, self.statistics)
        for_3d = topics_for_3d(config, self.topic)
        named: dict[str, Any] = {
            "topic": self.topic,
            **{key: resolved(node, t) for key, t in for_3d.items() if key != BESIDE_DEPTH},
        }
        self._pipeline = Pipeline(replace(config, **named), self.publishers, transforms, backlog)
        self.locator, self._node = self._pipeline.locator, node
        self.thread = thread = CameraThread(self._pipeline, self.inbox, self.statistics)
        self._images = ImageInput(
            node,
            config.topic,
            "/compressed",
            INPUT_DEPTH + backlog,
            thread.deliver_image,
            config.transport,
            thread.frame_memory,
            self.statistics.count_lost,
            thread.note_loss,
        )
        self._for_3d = {key: self._input(node, key, topic) for key, topic in for_3d.items()}
        self.use(None)

    def _input(self, node: Node, parameter: str, topic: str) -> ImageInput | FollowingSubscription:
        depth, deliver = INPUT_DEPTH + self.inbox.backlog, self.thread.deliver_measurement
        if parameter == "depth_topic":
            return ImageInput(node, topic, "/compressedDepth", depth, deliver)
        if parameter == "cloud_topic":
            return FollowingSubscription(node, PointCloud2, topic, depth, partial(deliver, False))
        on_info = partial(self.thread.deliver_camera_info, parameter)
        return FollowingSubscription(node, CameraInfo, topic, 1, on_info, None, takes_latched=True)

    def follow(self, active: bool) -> None:
        self._images.look()
        self._images.follow(active)
        for parameter, subscription in self._for_3d.items():
            has_publisher = subscription.look()
            subscription.follow(active)
            if self.locator and parameter in ("depth_topic", "cloud_topic"):
                self.locator.pairing.has_publisher = has_publisher
                offers = (
                    []
                    if has_publisher
                    else self._node.get_publishers_info_by_topic(subscription.name)
                )
                self.locator.pairing.other_type = offers[0].topic_type if offers else ""
        if not active:
            self.statistics.last_arrival = time.monotonic()

    def use(self, loaded: LoadedModel | None) -> None:
        """After this, no frame of ours is with the model before."""
        with self.thread.paused():
            self.thread.loaded = loaded
            self.publishers.advertise(self._pipeline.topics(loaded.model if loaded else None))
