"""A subscription whose QoS follows its publishers'."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from yolo_trt_ros.core.frame import NewMemory, plain_memory
from yolo_trt_ros.ros.transport.qos import new_subscription, resolved
from yolo_trt_ros.ros.transport.serialised import Subscription

_LATCHED = DurabilityPolicy.TRANSIENT_LOCAL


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
