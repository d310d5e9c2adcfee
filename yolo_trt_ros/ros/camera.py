"""One camera's subscriptions and publishers."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from rclpy.node import Node
from sensor_msgs.msg import CompressedImage, Image, PointCloud2
from vision_msgs.msg import Detection2DArray

from yolo_trt_ros.core.frame import Frame
from yolo_trt_ros.core.header import Header
from yolo_trt_ros.core.result import Result
from yolo_trt_ros.models.model import Model
from yolo_trt_ros.models.selection import Selection
from yolo_trt_ros.perception.messages import images
from yolo_trt_ros.perception.overlay import draw_overlay
from yolo_trt_ros.perception.pipeline import Pipeline, Processed
from yolo_trt_ros.perception.tracking import Tracker
from yolo_trt_ros.ros.inbox import Inbox
from yolo_trt_ros.ros.overlay_thread import OverlayThread
from yolo_trt_ros.ros.spatial import Spatial
from yolo_trt_ros.ros.statistics import Statistics
from yolo_trt_ros.ros.transport import rcl
from yolo_trt_ros.ros.transport.qos import FollowingSubscription, reliable_publisher, resolved

INPUT_DEPTH, OUTPUT_DEPTH, OVERLAY_DEPTH = 5, 10, 2
_TYPES = {
    "detections": Detection2DArray,
    "instance_mask": Image,
    "class_mask": Image,
    "keypoints": PointCloud2,
}
_COMPRESSED = "/compressed"


class Camera:
    def __init__(
        self,
        node: Node,
        name: str,
        values: Mapping[str, Any],
        deliver: Callable[["Camera", bool, memoryview], None],
        frame_memory: rcl.NewMemory,
        overlays: OverlayThread,
    ) -> None:
        self._node, self._overlays, self._deliver = node, overlays, deliver
        self.name, self._prefix = name, f"~/{name}" if name else "~"
        self.topic = resolved(node, values["topic"])
        self.statistics = Statistics(self.topic)
        keep_all = values["queue"] == "all"
        self.inbox = Inbox(self.statistics, keep_all, values["queue_size"], values["max_rate"])
        self._extra_depth = values["queue_size"] if keep_all else 0
        tracker = Tracker(values["track_timeout"]) if values["tracking"] else None
        self._pipeline = Pipeline(values["class_id_format"], tracker)
        base, transport = self.topic.removesuffix(_COMPRESSED), values["transport"]
        self._transport = "compressed" if base != self.topic and transport == "auto" else transport
        depth = INPUT_DEPTH + self._extra_depth
        self._raw = FollowingSubscription(
            node, Image, values["topic"], depth, partial(deliver, self, False), frame_memory
        )
        self._compressed = FollowingSubscription(
            node, CompressedImage, base + _COMPRESSED, depth, self._on_compressed
        )
        self._publishers: dict[str, Any] = {}
        self._overlay = reliable_publisher(node, Image, f"{self._prefix}/overlay", OVERLAY_DEPTH)
        self._jpeg = reliable_publisher(
            node, CompressedImage, f"{self._prefix}/overlay{_COMPRESSED}", OVERLAY_DEPTH
        )
        self._spatial = (
            Spatial(node, self._prefix, base, values, self.statistics)
            if values["depth_topic"]
            else None
        )

    def _on_compressed(self, message: memoryview) -> None:
        if self._transport != "auto" or not self._raw.look():
            self._deliver(self, True, message)

    def follow(self, active: bool) -> None:
        """Until a publisher shows which it offers, auto listens to both, and so loses no frame."""
        has_raw = self._raw.look()
        self._raw.follow(active and self._transport != "compressed")
        compressed = self._transport == "compressed" or (self._transport == "auto" and not has_raw)
        if compressed:
            self._compressed.look()
        self._compressed.follow(active and compressed)
        if self._spatial:
            self._spatial.follow(active)
        if not active:
            self.statistics.last_arrival = time.monotonic()

    def advertise(self, model: Model | None) -> None:
        topics = model.layout.task.topics if model else ()
        for topic in set(self._publishers) - set(topics):
            self._node.destroy_publisher(self._publishers.pop(topic))
        for topic in topics:
            if topic not in self._publishers:
                name, depth = f"{self._prefix}/{topic}", OUTPUT_DEPTH + self._extra_depth
                self._publishers[topic] = reliable_publisher(self._node, _TYPES[topic], name, depth)

    @property
    def wants_masks(self) -> bool:
        if "instance_mask" not in self._publishers:
            return False
        readers = (
            self._publishers["instance_mask"],
            self._publishers["class_mask"],
            self._overlay,
            self._jpeg,
        )
        return any(p.get_subscription_count() for p in readers) or bool(
            self._spatial and self._spatial.wanted
        )

    def publish_detections(
        self, header: Header, result: Result, model: Model, selection: Selection
    ) -> Processed:
        processed = self._pipeline.process(header, result, model, selection)
        self._publishers["detections"].publish(processed.message("detections"))
        return processed

    def publish_the_rest(self, processed: Processed, frame: Frame) -> None:
        for topic, publisher in self._publishers.items():
            if (
                topic != "detections"
                and publisher.get_subscription_count()
                and (data := processed.message(topic))
            ):
                rcl.publish(publisher, data)
        if self._spatial and self._spatial.wanted:
            self._spatial.add(processed)
        if self._overlay.get_subscription_count() or self._jpeg.get_subscription_count():
            self._overlays.offer(self.name, partial(self._paint, processed, frame))

    def _paint(self, processed: Processed, frame: Frame) -> None:
        rgb = draw_overlay(frame, processed.result, processed.track_ids)
        if self._overlay.get_subscription_count():
            rcl.publish(self._overlay, images.image(processed.header, rgb, "rgb8"))
        if self._jpeg.get_subscription_count():
            rcl.publish(self._jpeg, images.jpeg(processed.header, rgb))
