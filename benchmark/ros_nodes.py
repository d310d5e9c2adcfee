"""The other processes of the ROS benchmark: python -m benchmark.ros_nodes ROLE ARGUMENTS..."""

from __future__ import annotations

import json
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image
from std_srvs.srv import Trigger
from vision_msgs.msg import (
    Detection2D,
    Detection2DArray,
    Detection3DArray,
    ObjectHypothesisWithPose,
)

from benchmark.rate_steps import step_at
from benchmark.spatial import camera_info
from yolo_trt_ros.core.frame import Header
from yolo_trt_ros.io.image_message import read_header, write_image
from yolo_trt_ros.ros.transport import rcl
from yolo_trt_ros.system.process import keep_freed_memory

_LOSSES = ("dropped", "lost in transport", "bad", "without 3D")


def echo(node: Node, *cameras: str) -> None:
    """Answers each image with an empty array."""
    for camera in cameras:
        publisher = node.create_publisher(Detection2DArray, f"yolo/{camera}/detections", 10)
        node.create_subscription(
            Image,
            f"{camera}/image",
            lambda image, p=publisher: p.publish(Detection2DArray(header=image.header)),
            5,
        )
    rclpy.spin(node)


def ultralytics(node: Node, engine: str, camera: str) -> None:
    from benchmark.peer_ultralytics import UltralyticsPipeline

    model = UltralyticsPipeline(Path(engine), "yolov8", segments=True, full_masks=False)
    model(np.zeros((720, 1280, 3), np.uint8))
    publisher = node.create_publisher(Detection2DArray, f"yolo/{camera}/detections", 10)

    def on_image(image: Image) -> None:
        array = Detection2DArray(header=image.header)
        rows, _ = model(np.frombuffer(image.data, np.uint8).reshape(image.height, image.width, 3))
        for left, top, right, bottom, score, class_id in rows.tolist():
            result, detection = ObjectHypothesisWithPose(), Detection2D(header=image.header)
            result.hypothesis.class_id, result.hypothesis.score = str(int(class_id)), score
            detection.results.append(result)
            box = detection.bbox
            box.center.position.x, box.center.position.y = (left + right) / 2, (top + bottom) / 2
            box.size_x, box.size_y = right - left, bottom - top
            array.detections.append(detection)
        publisher.publish(array)

    node.create_subscription(Image, f"{camera}/image", on_image, 5)
    rclpy.spin(node)


def camera(node: Node, picture: str, name: str, *rates: str) -> None:
    """Stamps each image with the moment at which it is published. Cycles through the rates. Depth
    and CameraInfo follow it, if anybody wants them."""
    publisher = node.create_publisher(Image, f"{name}/image", 5)
    message = bytearray(write_image(Header(0, 0, b"camera"), np.load(picture), "bgr8"))
    depth = write_image(Header(0, 0, b"camera"), np.full((720, 1280), 2000, np.uint16))
    others = {
        node.create_publisher(Image, f"{name}/depth", 5): bytearray(depth),
        node.create_publisher(CameraInfo, f"{name}/camera_info", 5): bytearray(camera_info()),
    }
    while rclpy.ok():
        started = time.monotonic()
        if publisher.get_subscription_count():
            message[4:12] = np.array(divmod(time.time_ns(), 10**9), "<u4").tobytes()
            rcl.publish(publisher, message)  # with no copy in Python, like a C++ driver
            for other, content in others.items():
                if other.get_subscription_count():
                    content[4:12] = message[4:12]
                    rcl.publish(other, content)
        rate = float(rates[step_at(started) % len(rates)])
        # Steady cameras keep to the clock, so that every run has them meet equally often.
        since = time.monotonic() % (1 / rate) if len(rates) == 1 else time.monotonic() - started
        time.sleep(max(0.0, 1 / rate - since))


def consumer(node: Node, camera: str, *topics: str) -> None:
    """Subscribes to a camera's masks or 3D boxes, so that they are made."""
    for topic in topics:
        kind = {"instance_mask": Image, "detections_3d": Detection3DArray}[topic]
        node.create_subscription(kind, f"yolo/{camera}/{topic}", lambda _: None, 5, raw=True)
    rclpy.spin(node)


def snapshots(node: Node) -> None:
    client = node.create_client(Trigger, "yolo/snapshot")
    while client.wait_for_service():
        rclpy.spin_until_future_complete(node, client.call_async(Trigger.Request()), timeout_sec=20)
        time.sleep(0.1)


def listener(node: Node, seconds: str, *cameras: str) -> None:
    """Prints a line when it starts to measure, then when each array came and its latency. It does
    not parse the arrays, which would be its own work and not the node's."""
    answers: list[tuple[float, float]] = []
    heard: set[str] = set()

    def on_array(message: bytes, camera: str) -> None:
        now = time.time_ns()
        answers.append((time.monotonic(), (now - read_header(message).nanoseconds) / 1e6))
        heard.add(camera)

    for name in cameras:
        node.create_subscription(
            Detection2DArray,
            f"yolo/{name}/detections",
            lambda m, c=name: on_array(m, c),
            50,
            raw=True,
        )
    stages: dict[str, float] = {}

    lost: dict[tuple[str, str], int] = {}

    def on_diagnostics(array: DiagnosticArray) -> None:
        lost.update(
            {
                (s.name, v.key): int(v.value)
                for s in array.status
                for v in s.values
                if v.key in _LOSSES
            }
        )
        stages.update(
            {v.key: float(v.value) for s in array.status for v in s.values if "latency" in v.key}
        )

    node.create_subscription(DiagnosticArray, "/diagnostics", on_diagnostics, 1)
    executor = rclpy.executors.SingleThreadedExecutor()
    executor.add_node(node)
    while len(answers) < 15 * len(cameras) or len(heard) < len(cameras):
        executor.spin_once()
    settled = time.monotonic() + 2
    while time.monotonic() < settled:
        executor.spin_once(timeout_sec=0.1)
    answers.clear()
    lost_before = sum(lost.values())
    print(flush=True)
    end = time.monotonic() + float(seconds)
    while time.monotonic() < end:
        executor.spin_once(timeout_sec=0.1)
    stages["frames lost"] = sum(lost.values()) - lost_before
    print(json.dumps([answers, stages]), flush=True)


if __name__ == "__main__":
    rclpy.init(args=[])
    roles = echo, ultralytics, camera, consumer, snapshots, listener
    role = {each.__name__: each for each in roles}[sys.argv[1]]
    # The baseline gets our allocator setting, so that it is not flattering; the peer stays plain.
    if role is not ultralytics:
        keep_freed_memory()
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        role(Node(sys.argv[1]), *sys.argv[2:])
