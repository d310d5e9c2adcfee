"""A picture topic, raw or compressed as its publishers offer it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from rclpy.node import Node
from sensor_msgs.msg import CompressedImage, Image

from yolo_trt_ros.core.compat import without_suffix
from yolo_trt_ros.core.frame import NewMemory, plain_memory
from yolo_trt_ros.io.image_message import as_compressed_image
from yolo_trt_ros.ros.transport.following import FollowingSubscription
from yolo_trt_ros.ros.transport.qos import resolved

# A packet of video that overflows the queue costs all frames up to the next key frame.
PACKET_DEPTH = 30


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
        on_lost: Callable[[int], None] | None = None,
        on_gap: Callable[[], None] = lambda: None,
    ) -> None:
        self.name = name = resolved(node, topic)
        subscribe = partial(FollowingSubscription, node, on_lost=on_lost, on_gap=on_gap)
        base, self._deliver = without_suffix(name, suffix), deliver
        self._transport = "compressed" if base != name and transport == "auto" else transport
        self._raw = subscribe(Image, topic, depth, partial(deliver, False), into)
        depth = max(depth, PACKET_DEPTH)
        self._compressed = subscribe(CompressedImage, base + suffix, depth, self._on_compressed)
        # What may stand under the topic's own name in place of an Image, and the one that does.
        self._others: list[FollowingSubscription] = []
        self._other: FollowingSubscription | None = None
        if base == name and self._transport != "raw":
            self._others.append(subscribe(CompressedImage, topic, depth, partial(deliver, True)))
        if self._transport != "raw":
            with suppress(ImportError):
                from foxglove_msgs.msg import CompressedVideo

                self._others.append(subscribe(CompressedVideo, topic, depth, self._on_video))
        self._wants_compressed = False

    def _on_compressed(self, message: memoryview) -> None:
        if self._transport != "auto" or not self._raw.look():
            self._deliver(True, message)

    def _on_video(self, message: memoryview) -> None:
        self._deliver(True, memoryview(as_compressed_image(message)))

    def look(self) -> bool:
        """Whether anybody publishes it. Until then auto listens to both, and so loses no frame."""
        has_raw = self._raw.look()
        self._other = None if has_raw else next((o for o in self._others if o.look()), None)
        self._wants_compressed = not self._other and (
            self._transport == "compressed" or (self._transport == "auto" and not has_raw)
        )
        return (self._wants_compressed and self._compressed.look()) or has_raw or bool(self._other)

    def follow(self, wanted: bool) -> None:
        is_needed = {
            self._raw: self._transport != "compressed" and not self._other,
            self._compressed: self._wants_compressed,
            **{other: other is self._other for other in self._others},
        }
        # DDS lets a process use a topic with one type at a time, so what closes comes first.
        for subscription in sorted(is_needed, key=is_needed.__getitem__):
            subscription.follow(wanted and is_needed[subscription])
