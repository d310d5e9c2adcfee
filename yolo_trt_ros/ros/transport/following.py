"""Subscriptions that follow their publishers: in QoS and, for pictures, in transport."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CompressedImage, Image

from yolo_trt_ros.core.compat import without_suffix
from yolo_trt_ros.core.frame import NewMemory, plain_memory
from yolo_trt_ros.io.image_message import as_compressed_image
from yolo_trt_ros.ros.transport.qos import new_subscription, resolved
from yolo_trt_ros.ros.transport.serialised import Subscription

_LATCHED = DurabilityPolicy.TRANSIENT_LOCAL
# A packet of video that overflows the queue costs all frames up to the next key frame.
PACKET_DEPTH = 30


class FollowingSubscription:
    """Reliable while all its publishers are, else best effort. `follow` must be called often.

    The callback gets serialised messages; see Subscription for `into`. With `takes_latched`
    it also gets what transient local publishers sent before.
    """

    def __init__(
        self,
        node: Node,
        message_type: type,
        topic: str,
        depth: int,
        callback: Callable[[memoryview], None],
        into: NewMemory | None = plain_memory,
        takes_latched: bool = False,
        on_lost: Callable[[int], None] | None = None,
        on_gap: Callable[[], None] = lambda: None,
    ) -> None:
        self._node, self._type, self._topic, self._depth = node, message_type, topic, depth
        self._callback, self._into, self._takes_latched = callback, into, takes_latched
        self.name, self._on_lost, self._on_gap = resolved(node, topic), on_lost, on_gap
        self._subscriptions: dict[tuple[Any, Any], Subscription] = {}
        self._publishers: list[Any] = []

    def look(self) -> bool:
        """Whether anybody publishes this type here."""
        publishers = self._node.get_publishers_info_by_topic(self._topic)
        self._publishers = [
            p for p in publishers if p.topic_type.endswith(f"/{self._type.__name__}")
        ]
        return bool(self._publishers)

    def _policies(self) -> set[tuple[Any, Any]]:
        """A reliability and a durability for each subscription that is needed."""
        offers = [publisher.qos_profile for publisher in self._publishers]
        latched = [o for o in offers if self._takes_latched and o.durability == _LATCHED]
        others = [offer for offer in offers if offer not in latched]
        groups = {_LATCHED: latched} if latched else {}
        if others or not latched:
            groups[DurabilityPolicy.VOLATILE] = others
        return {(_reliability(group), durability) for durability, group in groups.items()}

    def follow(self, wanted: bool = True) -> None:
        for subscription in self._subscriptions.values():
            if wanted and subscription.failure:
                raise subscription.failure
        needed = self._policies() if wanted else set()
        for policies in self._subscriptions.keys() - needed:
            self._subscriptions.pop(policies).close()
        for reliability, durability in needed - self._subscriptions.keys():
            profile = QoSProfile(depth=self._depth, reliability=reliability, durability=durability)
            create = partial(
                new_subscription,
                self._node,
                self._type,
                self._topic,
                profile,
                on_lost=self._on_lost,
            )
            subscription = Subscription(
                self._node, create, self._callback, self._into, self._on_gap
            )
            self._subscriptions[reliability, durability] = subscription


def _reliability(offers: list[Any]) -> Any:
    is_reliable = all(offer.reliability == ReliabilityPolicy.RELIABLE for offer in offers)
    return ReliabilityPolicy.RELIABLE if is_reliable else ReliabilityPolicy.BEST_EFFORT


class ImageInput:
    """Raw or compressed, as offered.

    `suffix` is the compressed topic's. `deliver` is told which kind each message is.
    """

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
