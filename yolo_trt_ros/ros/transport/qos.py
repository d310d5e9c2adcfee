"""QoS profiles, the standard overrides, and a subscription that follows its publishers."""

import importlib
import importlib.util
from collections.abc import Callable
from typing import Any

from rclpy.exceptions import InvalidTopicNameException
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSPolicyKind, QoSProfile, ReliabilityPolicy
from rclpy.qos_overriding_options import QoSOverridingOptions

from yolo_trt_ros.core.errors import InputError, one_line, suggestion
from yolo_trt_ros.core.frame import plain_memory
from yolo_trt_ros.ros.parameters import given_parameters
from yolo_trt_ros.ros.transport.rcl import NewMemory
from yolo_trt_ros.ros.transport.receiver import NotForTheExecutor, Receiver

# Renamed between Humble and Jazzy.
_EVENTS = importlib.import_module(
    "rclpy.event_handler" if importlib.util.find_spec("rclpy.event_handler") else "rclpy.qos_event"
)
_POLICIES = {kind.name.lower(): kind for kind in QoSPolicyKind if kind != QoSPolicyKind.INVALID}


def resolved(node: Node, topic: str) -> str:
    try:
        return str(node.resolve_topic_name(topic))
    except (RuntimeError, ValueError, InvalidTopicNameException) as error:
        raise InputError(
            f"{topic!r} is no valid topic name; use letters, digits, _ and /"
        ) from error


def _overriding(node: Node, topic: str, entity: str) -> QoSOverridingOptions:
    """Only the policies that the user set, since declaring the others would freeze our choice."""
    prefix = f"qos_overrides.{resolved(node, topic)}.{entity}."
    names = [
        name.removeprefix(prefix) for name in given_parameters(node) if name.startswith(prefix)
    ]
    for name in names:
        if name not in _POLICIES:
            raise InputError(f"{prefix}{name} is no QoS policy{suggestion(name, _POLICIES)}")
    return QoSOverridingOptions([_POLICIES[name] for name in names])


def _created(create: Callable[[], Any], topic: str) -> Any:
    try:
        return create()
    except InputError:
        raise
    except Exception as error:  # rclpy has no common base for its complaints about an override
        raise InputError(
            f"cannot open {topic} ({one_line(error, 200)}); check its qos_overrides"
        ) from error


def reliable_publisher(
    node: Node, message_type: type, topic: str, depth: int, latched: bool = False
) -> Any:
    durability = DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE
    profile = QoSProfile(depth=depth, reliability=ReliabilityPolicy.RELIABLE, durability=durability)
    options = _overriding(node, topic, "publisher")
    # Each event handler is one more thing for the executor to go through whenever it wakes.
    events = _EVENTS.PublisherEventCallbacks(use_default_callbacks=False)
    settings = {"qos_overriding_options": options, "event_callbacks": events}
    return _created(lambda: node.create_publisher(message_type, topic, profile, **settings), topic)


class FollowingSubscription:
    """Reliable while all its publishers are, else best effort. `follow` must be called often.

    With `into`, the callback gets the serialised message in such memory, on a thread of its own.
    """

    def __init__(
        self,
        node: Node,
        message_type: type,
        topic: str,
        depth: int,
        callback: Callable[[Any], None],
        into: NewMemory | None = plain_memory,
    ) -> None:
        self._node, self._type, self._topic, self._depth = node, message_type, topic, depth
        self._callback, self._into = callback, into
        self.name = resolved(node, topic)
        self._subscription: Any = None
        self._receiver: Receiver | None = None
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
        if wanted and self._receiver and self._receiver.failure:
            raise self._receiver.failure
        reliable = all(
            p.qos_profile.reliability == ReliabilityPolicy.RELIABLE for p in self._publishers
        )
        reliability = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        if not wanted or reliability != self._reliability:
            self.close()
        if wanted and self._subscription is None:
            self._subscription = _created(lambda: self._subscribe(reliability), self.name)
            self._reliability = reliability
            if self._into:
                self._receiver = Receiver(
                    self._node.context, self._subscription, self._callback, self._into
                )

    def _subscribe(self, reliability: Any) -> Any:
        return self._node.create_subscription(
            self._type,
            self._topic,
            self._callback,
            QoSProfile(depth=self._depth, reliability=reliability),
            # Without this, rclpy warns of the mismatch that `follow` is about to mend.
            event_callbacks=_EVENTS.SubscriptionEventCallbacks(use_default_callbacks=False),
            qos_overriding_options=_overriding(self._node, self._topic, "subscription"),
            callback_group=NotForTheExecutor() if self._into else None,
        )

    def close(self) -> None:
        if self._receiver:
            self._receiver.stop()
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
        self._subscription = self._receiver = None
