"""What 3D subscribes to: a camera's depth or cloud and its CameraInfo, and TF for all cameras."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, PointCloud2

from yolo_trt_ros.core.compat import without_suffix
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.io.bags.snapshots import Recorded, Recording
from yolo_trt_ros.io.geometry_messages import CAMERA_INFO, TF_MESSAGE
from yolo_trt_ros.io.image_message import COMPRESSED_IMAGE, IMAGE
from yolo_trt_ros.io.point_cloud import POINT_CLOUD
from yolo_trt_ros.pipeline.spatial.locator import Locator
from yolo_trt_ros.pipeline.spatial.pairing import HISTORY
from yolo_trt_ros.pipeline.spatial.transforms import TransformBuffer
from yolo_trt_ros.ros.camera_worker import CameraWorker
from yolo_trt_ros.ros.statistics import Statistics
from yolo_trt_ros.ros.transport.following import FollowingSubscription, ImageInput
from yolo_trt_ros.ros.transport.qos import resolved

INPUT_DEPTH, TF_DEPTH = 5, 100  # the latter as tf2's own listener has
AFTER_STAMP = 12  # in the bytes of a message with a header


class Inputs3D:
    """It hands the messages to the locator on the camera's thread."""

    def __init__(
        self,
        node: Node,
        topics: Mapping[str, str],
        locator: Locator,
        worker: CameraWorker,
        statistics: Statistics,
        backlog: int,
        recording: Recording | None,
    ) -> None:
        self._node, self._recording = node, recording
        self._topics = {key: resolved(node, name) for key, name in topics.items()}
        self._locator = locator
        self._worker = worker
        self._statistics = statistics
        self._measurements: deque[tuple[bool, memoryview]] = deque(maxlen=HISTORY + backlog)
        # By the parameter that names their topic: those that wait, and the last without its stamp.
        self._infos: dict[str, memoryview] = {}
        self._calibrations: dict[str, bytes] = {}
        self._inputs = {
            key: self._input(key, name, INPUT_DEPTH + backlog) for key, name in topics.items()
        }

    def _input(self, parameter: str, topic: str, depth: int) -> ImageInput | FollowingSubscription:
        node, add = self._node, self._add_measurement
        if parameter == "depth_topic":
            return ImageInput(node, topic, "/compressedDepth", depth, add)
        if parameter == "cloud_topic":
            return FollowingSubscription(node, PointCloud2, topic, depth, partial(add, False))
        on_info = partial(self._add_info, parameter)
        return FollowingSubscription(node, CameraInfo, topic, 1, on_info, takes_latched=True)

    def _add_measurement(self, compressed: bool, message: memoryview) -> None:
        self._measurements.append((compressed, message))
        self._worker.schedule(self._feed)
        if self._recording:
            topic, kind = self._topics.get("cloud_topic"), POINT_CLOUD
            if not topic:
                topic, kind = without_suffix(self._topics["depth_topic"], "/compressedDepth"), IMAGE
            if compressed:
                topic, kind = f"{topic}/compressedDepth", COMPRESSED_IMAGE
            self._recording.add(
                Recorded.of(topic, kind, self._node.get_clock().now().nanoseconds, message)
            )

    def _add_info(self, parameter: str, message: memoryview) -> None:
        """Drivers send the same one with every image."""
        if self._calibrations.get(parameter) == (calibration := bytes(message[AFTER_STAMP:])):
            return
        self._infos[parameter], self._calibrations[parameter] = message, calibration
        if self._recording:
            self._recording.latch(
                topic := self._topics[parameter], Recorded.of(topic, CAMERA_INFO, 0, message)
            )
        self._worker.schedule(self._feed)

    def notice_transforms(self) -> None:
        if self._locator.awaits_transforms:
            self._worker.schedule(self._feed)

    def _feed(self) -> None:
        locator = self._locator
        calls = [
            partial(locator.add_camera_info, key, self._infos.pop(key)) for key in list(self._infos)
        ]
        for _ in range(len(self._measurements)):
            calls.append(partial(locator.add_measurement, *self._measurements.popleft()))
        for call in calls or [partial(locator.publish_ready)]:
            with self._statistics.surviving():
                call()
        self._worker.on_published()

    def follow(self, active: bool) -> None:
        for parameter, subscription in self._inputs.items():
            has_publisher = subscription.look()
            subscription.follow(active)
            if parameter in ("depth_topic", "cloud_topic"):
                offers = (
                    []
                    if has_publisher
                    else self._node.get_publishers_info_by_topic(subscription.name)
                )
                self._locator.pairing.has_publisher = has_publisher
                self._locator.pairing.other_type = offers[0].topic_type if offers else ""


class TransformListener:
    def __init__(
        self,
        node: Node,
        buffer: TransformBuffer,
        on_change: Sequence[Callable[[], None]],
        recording: Recording | None,
    ) -> None:
        try:
            from tf2_msgs.msg import TFMessage
        except ImportError as error:
            raise InputError(
                "this 3D set-up needs TF: `sudo apt install ros-$ROS_DISTRO-tf2-msgs`"
            ) from error
        self._buffer, self._on_change = buffer, on_change
        self._recording, self._clock = recording, node.get_clock()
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
        if self._recording and is_static:
            self._recording.latch(
                own := bytes(message), Recorded.of("/tf_static", TF_MESSAGE, 0, own)
            )
        elif self._recording:
            self._recording.add(
                Recorded.of("/tf", TF_MESSAGE, self._clock.now().nanoseconds, bytes(message))
            )
        for notify in self._on_change:
            notify()

    def follow(self, active: bool) -> None:
        for subscription in self._subscriptions:
            subscription.look()
            subscription.follow(active)
