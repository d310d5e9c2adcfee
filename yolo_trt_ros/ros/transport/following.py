"""A subscription whose QoS follows its publishers'."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy

from yolo_trt_ros.core.frame import NewMemory, plain_memory
from yolo_trt_ros.ros.transport.qos import new_subscription, resolved
from yolo_trt_ros.ros.transport.serialised import Subscription


class FollowingSubscription:
    """Reliable while all its publishers are, else best effort. `follow` must be called often.

    The callback gets serialised messages; see Subscription for `into`.
    """

    def __init__(
        self,
        node: Node,
        message_type: type,
        topic: str,
        depth: int,
        callback: Callable[[memoryview], None],
        into: NewMemory | None = plain_memory,
    ) -> None:
        self._node, self._type, self._topic, self._depth = node, message_type, topic, depth
        self._callback, self._into = callback, into
        self.name = resolved(node, topic)
        self._subscription: Subscription | None = None
        self._reliability: Any = None
        self._publishers: list[Any] = []

    def look(self) -> bool:
        """Whether anybody publishes this type here."""
        publishers = self._node.get_publishers_info_by_topic(self._topic)
        self._publishers = [
            p for p in publishers if p.topic_type.endswith(f"/{self._type.__name__}")
        ]
        return bool(self._publishers)

    def follow(self, wanted: bool = True) -> None:
        if wanted and self._subscription and self._subscription.failure:
            raise self._subscription.failure
        reliable = all(
            p.qos_profile.reliability == ReliabilityPolicy.RELIABLE for p in self._publishers
        )
        reliability = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        if self._subscription and not (wanted and reliability == self._reliability):
            self._subscription.close()
            self._subscription = None
        if wanted and self._subscription is None:
            profile = QoSProfile(depth=self._depth, reliability=reliability)
            create = partial(new_subscription, self._node, self._type, self._topic, profile)
            self._subscription = Subscription(self._node, create, self._callback, self._into)
            self._reliability = reliability
