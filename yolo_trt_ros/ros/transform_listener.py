"""Fills the transform buffer from /tf and /tf_static."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from rclpy.node import Node

from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.pipeline.spatial.transforms import TransformBuffer
from yolo_trt_ros.ros.transport.following import FollowingSubscription

TF_DEPTH = 100  # as tf2's own listener has


class TransformListener:
    def __init__(
        self, node: Node, buffer: TransformBuffer, on_change: Sequence[Callable[[], None]]
    ) -> None:
        try:
            from tf2_msgs.msg import TFMessage
        except ImportError as error:
            raise InputError(
                "this 3D set-up needs TF: `sudo apt install ros-$ROS_DISTRO-tf2-msgs`"
            ) from error
        self._buffer, self._on_change = buffer, on_change
        self._subscriptions = [
            FollowingSubscription(
                node,
                TFMessage,
                topic,
                TF_DEPTH,
                partial(self._add, is_static),
                takes_latched=is_static,
            )
            for topic, is_static in (("/tf", False), ("/tf_static", True))
        ]

    def _add(self, is_static: bool, message: memoryview) -> None:
        self._buffer.add_message(is_static, message)
        for notify in self._on_change:
            notify()

    def follow(self, active: bool) -> None:
        for subscription in self._subscriptions:
            subscription.look()
            subscription.follow(active)
