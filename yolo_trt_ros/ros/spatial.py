"""Pairs results with depth images, whichever comes first, and publishes 3D boxes."""

import posixpath
import threading
from collections import deque
from collections.abc import Mapping
from typing import Any

import std_msgs.msg
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image
from vision_msgs.msg import Detection3D, Detection3DArray, ObjectHypothesisWithPose
from visualization_msgs.msg import Marker, MarkerArray

from yolo_trt_ros.core.errors import FrameError
from yolo_trt_ros.io.image_message import read_depth, read_header
from yolo_trt_ros.perception.depth import Box3D, Intrinsics, locate_in_3d
from yolo_trt_ros.perception.overlay import colour_of
from yolo_trt_ros.perception.pipeline import Processed
from yolo_trt_ros.ros.statistics import Statistics
from yolo_trt_ros.ros.transport.qos import FollowingSubscription, reliable_publisher

DEPTH_HISTORY = 30
RESULT_HISTORY = 5
MIN_MARKER_SIZE = 0.02


class Spatial:
    def __init__(
        self,
        node: Node,
        prefix: str,
        image_topic: str,
        values: Mapping[str, Any],
        statistics: Statistics,
    ) -> None:
        self._statistics = statistics
        self._tolerance = values["depth_tolerance"] * 1e9
        held = values["queue_size"] if values["queue"] == "all" else 0
        self._depths: deque[tuple[int, memoryview]] = deque(maxlen=DEPTH_HISTORY + held)
        self._results: deque[Processed] = deque()
        self._intrinsics: Intrinsics | None = None
        self._lock = threading.Lock()
        info_topic = values["camera_info_topic"] or posixpath.join(
            posixpath.dirname(image_topic), "camera_info"
        )
        self._depth = FollowingSubscription(
            node, Image, values["depth_topic"], 5 + held, self._on_depth
        )
        self._info = FollowingSubscription(
            node, CameraInfo, info_topic, 1, self._on_info, into=None
        )
        self._boxes = reliable_publisher(
            node, Detection3DArray, f"{prefix}/detections_3d", 10 + held
        )
        self._markers = reliable_publisher(node, MarkerArray, f"{prefix}/markers", 10)

    @property
    def wanted(self) -> bool:
        return bool(self._boxes.get_subscription_count() or self._markers.get_subscription_count())

    def follow(self, active: bool) -> None:
        for subscription in (self._depth, self._info):
            subscription.look()
            subscription.follow(active)

    def _on_info(self, info: CameraInfo) -> None:
        fx, _, cx, _, fy, cy, *_ = map(float, info.k)
        self._intrinsics = Intrinsics(info.width, info.height, fx, fy, cx, cy)
        with self._lock:
            self._publish_pairs()

    def _on_depth(self, message: memoryview) -> None:
        try:
            stamp = read_header(message).nanoseconds
        except FrameError as error:
            self._fault(error)
            return
        with self._lock:
            if self._depths and stamp < self._depths[-1][0]:
                self._depths.clear()
            self._depths.append((stamp, message))
            self._publish_pairs()

    def add(self, processed: Processed) -> None:
        with self._lock:
            self._results.append(processed)
            self._publish_pairs()
            if len(self._results) > RESULT_HISTORY:
                self._results.popleft()
                lacking = f"depth image within depth_tolerance of the image on {self._depth.name}"
                lacking = lacking if self._intrinsics else f"CameraInfo on {self._info.name}"
                self._fault(FrameError(f"there is no {lacking}", lacking))

    def _fault(self, error: FrameError) -> None:
        self._statistics.fault("without 3D", error.kind, f"no 3D: {error}")

    def _publish_pairs(self) -> None:
        if not (self._depths and self._intrinsics):
            return
        for _ in range(len(self._results)):
            processed = self._results.popleft()
            stamp = processed.header.nanoseconds
            depth_stamp, depth = min(self._depths, key=lambda entry: abs(entry[0] - stamp))
            # A depth image that is still to come may be nearer, unless this one is very near.
            settled = self._depths[-1][0] >= stamp or stamp - depth_stamp <= self._tolerance / 4
            if abs(depth_stamp - stamp) > self._tolerance or not settled:
                self._results.append(processed)
                continue
            try:
                self._publish(
                    processed, locate_in_3d(processed.result, read_depth(depth), self._intrinsics)
                )
            except FrameError as error:
                self._fault(error)

    def _publish(self, processed: Processed, boxes: list[Box3D]) -> None:
        header = std_msgs.msg.Header(frame_id=processed.header.frame_id.decode(errors="replace"))
        header.stamp.sec, header.stamp.nanosec = processed.header.sec, processed.header.nanosec
        detections = [_detection(header, processed, box) for box in boxes]
        self._boxes.publish(Detection3DArray(header=header, detections=detections))
        if self._markers.get_subscription_count():
            markers = [Marker(header=header, action=Marker.DELETEALL)]
            for box, detection in zip(boxes, detections, strict=True):
                markers += _markers(detection, processed, box.detection)
            self._markers.publish(MarkerArray(markers=markers))


def _detection(header: Any, processed: Processed, box: Box3D) -> Detection3D:
    hypothesis = ObjectHypothesisWithPose()
    hypothesis.hypothesis.class_id = processed.class_ids[box.detection]
    hypothesis.hypothesis.score = float(processed.result.scores[box.detection])
    detection = Detection3D(
        header=header, results=[hypothesis], id=processed.track_ids[box.detection]
    )
    centre, size = detection.bbox.center.position, detection.bbox.size
    (centre.x, centre.y, centre.z), (size.x, size.y, size.z) = box.centre, box.size
    hypothesis.pose.pose = detection.bbox.center
    return detection


def _markers(detection: Detection3D, processed: Processed, index: int) -> list[Marker]:
    shared = {"header": detection.header, "id": index, "pose": detection.bbox.center}
    cube = Marker(ns="boxes", type=Marker.CUBE, **shared)
    size, colour = (
        detection.bbox.size,
        colour_of(int(detection.id or processed.result.class_ids[index])),
    )
    cube.scale.x, cube.scale.y, cube.scale.z = (
        max(v, MIN_MARKER_SIZE) for v in (size.x, size.y, size.z)
    )
    cube.color.r, cube.color.g, cube.color.b, cube.color.a = *(value / 255 for value in colour), 0.5
    text = f"{processed.result.labels[index]} {detection.id}".strip()
    label = Marker(ns="labels", type=Marker.TEXT_VIEW_FACING, text=text, **shared)
    # x is the width of a space, which rviz2 otherwise makes most of a metre.
    label.scale.x, label.scale.z = 0.05, 0.15
    label.color.r = label.color.g = label.color.b = label.color.a = 1.0
    return [cube, label]
