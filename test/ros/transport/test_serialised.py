"""Our own calls into rcl are made only in the distributions that we checked."""

import os
import subprocess
import sys

import pytest

LOOP = """
import sys, time, numpy, rclpy
from functools import partial
from rclpy.qos import QoSProfile
from sensor_msgs.msg import Image
from yolo_trt_ros.core.frame import plain_memory
from yolo_trt_ros.core.frame import Header
from yolo_trt_ros.io.image_message import read_frame
from yolo_trt_ros.io.image_message import write_image
from yolo_trt_ros.ros.transport.qos import new_subscription
from yolo_trt_ros.ros.transport.serialised import Subscription, publish

rclpy.init()
node, received = rclpy.create_node("loop", namespace=f"/test_{time.monotonic_ns()}"), []
create = partial(new_subscription, node, Image, "image", QoSProfile(depth=1))
subscription = Subscription(node, create, received.append, plain_memory)
publisher = node.create_publisher(Image, "image", 1)
pixels = numpy.random.default_rng(0).integers(0, 256, (240, 320, 3), "uint8")
while not received:
    publish(publisher, write_image(Header(1, 2, b"camera"), pixels, "bgr8"))
    rclpy.spin_once(node, timeout_sec=0.1)
subscription.close()
print((read_frame(received[0])[1].bgr() == pixels).all(), "yolo_trt_ros.ros.transport.rcl" in sys.modules)
"""


@pytest.mark.parametrize(
    ("distribution", "is_checked"),
    [("humble", True), ("jazzy", True), ("", True), ("iron", False), ("kilted", False)],
)
@pytest.mark.slow
def test_an_image_arrives_whole_either_way(ros, request, distribution, is_checked):
    if is_checked:
        request.getfixturevalue("humble_or_jazzy")
    environment = {**os.environ, "ROS_DISTRO": distribution}
    done = subprocess.run(
        [sys.executable, "-c", LOOP], env=environment, capture_output=True, text=True, timeout=60
    )
    assert done.stdout == f"True {is_checked}\n", done.stderr
