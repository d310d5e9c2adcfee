"""A picture topic, raw or compressed as its publishers offer it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from rclpy.node import Node
from sensor_msgs.msg import CompressedImage, Image

from yolo_trt_ros.core.compat import without_suffix
from yolo_trt_ros.core.frame import NewMemory, plain_memory
from yolo_trt_ros.ros.transport.following import FollowingSubscription
from yolo_trt_ros.ros.transport.qos import resolved


class ImageInput:
    """`suffix` is the compressed topic's. `deliver` is told which kind each message is."""

    def __init__(
        self,
        node: Node,
        topic: str,
        suffix: str,
        depth: int,
        deliver: Callable[[bool, memoryview], None],
        transport: str = "auto",
        into: NewMemory = plain_memory,
    ) -> None:
        name, subscribe = resolved(node, topic), partial(FollowingSubscription, node)
        base, self._deliver = without_suffix(name, suffix), deliver
        self._transport = "compressed" if base != name and transport == "auto" else transport
        self._raw = subscribe(Image, topic, depth, partial(deliver, False), into)
        self._compressed = subscribe(CompressedImage, base + suffix, depth, self._on_compressed)
        self._compressed_under_its_name = subscribe(
            CompressedImage, topic, depth, partial(deliver, True)
        )
        self._may_be_compressed = base == name and self._transport != "raw"
        self._has_named = self._wants_compressed = False

    def _on_compressed(self, message: memoryview) -> None:
        if self._transport != "auto" or not self._raw.look():
            self._deliver(True, message)

    def look(self) -> bool:
        """Whether anybody publishes it. Until then auto listens to both, and so loses no frame."""
        has_raw = self._raw.look()
        self._has_named = (
            self._may_be_compressed and not has_raw and self._compressed_under_its_name.look()
        )
        self._wants_compressed = not self._has_named and (
            self._transport == "compressed" or (self._transport == "auto" and not has_raw)
        )
        return (self._wants_compressed and self._compressed.look()) or has_raw or self._has_named

    def follow(self, wanted: bool) -> None:
        # DDS lets a process use a topic with one type at a time, so the one closes first.
        if not self._has_named:
            self._compressed_under_its_name.follow(False)
        self._raw.follow(wanted and self._transport != "compressed" and not self._has_named)
        self._compressed_under_its_name.follow(wanted and self._has_named)
        self._compressed.follow(wanted and self._wants_compressed)
