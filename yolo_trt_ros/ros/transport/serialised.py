"""Serialised messages in and out: the one door to our own calls into rcl.

Those calls (rcl.py) lean on C structs and on rclpy's private parts, so they are made
only where we have checked both. Elsewhere plain rclpy does the same, with more copies.
"""

from __future__ import annotations

import importlib.metadata
import logging
import os
from contextlib import suppress
from typing import Any, Callable

from rclpy.node import Node

from yolo_trt_ros.core.compat import cached
from yolo_trt_ros.core.frame import NewMemory

log = logging.getLogger(__name__)
CHECKED_DISTRIBUTIONS = {"3": "humble", "7": "jazzy"}  # by rclpy's major version
# rclpy copies a smaller message in less time than it takes to let go of the GIL and get it back.
DIRECT_FROM_BYTES = 1 << 16


@cached
def rcl_is_checked() -> bool:
    distribution = os.environ.get("ROS_DISTRO")
    if not distribution:  # as where rclpy comes from wheels
        with suppress(importlib.metadata.PackageNotFoundError):
            major = importlib.metadata.version("rclpy").partition(".")[0]
            distribution = CHECKED_DISTRIBUTIONS.get(major)
    if distribution in CHECKED_DISTRIBUTIONS.values():
        return True
    log.info(
        "this ROS 2 (%s) is not Humble or Jazzy, so images go through plain rclpy, which is slower",
        distribution or "unknown",
    )
    return False


def publish(publisher: Any, message: bytes | memoryview) -> None:
    if len(message) >= DIRECT_FROM_BYTES and rcl_is_checked():
        from yolo_trt_ros.ros.transport import rcl

        rcl.publish(publisher, message)
    else:
        publisher.publish(bytes(message))


class Subscription:
    """`create(callback, callback_group)` makes the rclpy subscription.

    With `into`, the callback gets each message in such memory and on a thread of its own, where
    rcl is checked. There, `on_gap` comes before a message whose publisher sent others that were
    lost. Otherwise the callback runs on the executor.
    """

    def __init__(
        self,
        node: Node,
        create: Callable[[Callable[[bytes], None], Any], Any],
        callback: Callable[[memoryview], None],
        into: NewMemory | None,
        on_gap: Callable[[], None] = lambda: None,
    ) -> None:
        self._node, self._receiver = node, None
        if into and rcl_is_checked():
            from yolo_trt_ros.ros.transport.rcl import NotForTheExecutor, Receiver

            self._subscription = create(lambda message: None, NotForTheExecutor())
            self._receiver = Receiver(node.context, self._subscription, callback, into, on_gap)
        else:
            self._subscription = create(lambda message: callback(memoryview(message)), None)

    @property
    def failure(self) -> Exception | None:
        return self._receiver.failure if self._receiver else None

    def close(self) -> None:
        if self._receiver:
            self._receiver.stop()
        self._node.destroy_subscription(self._subscription)
