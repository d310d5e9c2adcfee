"""Large images over the real Fast DDS, with and without our profile."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from rclpy.serialization import serialize_message
from rclpy.utilities import get_rmw_implementation_identifier

from support.ros import image_message
from yolo_trt_ros.sample.scene import moving_scene

PROFILE = Path(__file__).parents[3] / "config/fastdds_large_images.xml"
ADVICE = "launch with large_images:=true"
pytestmark = pytest.mark.skipif(
    "fastrtps" not in get_rmw_implementation_identifier(), reason="the middleware is not Fast DDS"
)


@pytest.mark.parametrize(
    ("width", "profile", "times"), [(640, None, 1), (320, None, 0), (640, PROFILE, 0)]
)
def test_the_default_set_up_is_named_once_where_it_hurts(robot, monkeypatch, width, profile, times):
    if profile:
        monkeypatch.setenv("FASTRTPS_DEFAULT_PROFILES_FILE", str(profile))
    robot.start()
    robot.ask(robot.camera(), image_message(moving_scene(1, width, 480).picture), robot.listen())
    robot.status("camera")
    robot.status("camera")
    assert robot.log.count("]: Fast DDS has its default set-up") == times


def test_doctor_names_it_too():
    def says(**environment):
        command = [sys.executable, "-m", "yolo_trt_ros", "doctor"]
        return subprocess.run(
            command, env={**os.environ, **environment}, capture_output=True, text=True
        ).stdout

    assert ADVICE in says() and ADVICE not in says(FASTRTPS_DEFAULT_PROFILES_FILE=str(PROFILE))


def test_lost_images_are_counted_with_the_fix(robot, plain_rclpy):
    robot.start()
    camera, arrays = robot.camera(reliable=False), robot.listen()
    small = image_message(np.zeros((8, 8, 3), np.uint8))
    large = serialize_message(image_message(np.zeros((720, 1280, 3), np.uint8)))
    robot.until(lambda: arrays, 60, lambda: (camera.publish(small), robot.spin(0.2)))
    before = int(robot.status("camera")[1]["lost in transport"])
    # While the node stands, the camera overwrites what it has put into shared memory.
    robot.process.send_signal(signal.SIGSTOP)
    for _ in range(7):
        camera.publish(large)
    robot.process.send_signal(signal.SIGCONT)
    robot.spin(0.3)
    camera.publish(small)
    status, counts = robot.status("camera", lambda status, _: "lost in transport" in status.message)
    assert 6 <= int(counts["lost in transport"]) - before <= 7 and ADVICE in status.message
    assert ADVICE in robot.status("camera", lambda s, _: "no image" in s.message)[0].message


def test_the_profile_has_no_network_transport_of_its_own():
    """ROS keeps to localhost by replacing the built-in transports, and leaves a profile's alone."""
    root = ElementTree.parse(PROFILE).getroot()
    assert [each.text for each in root.findall(".//{*}type")] == ["SHM"]
    assert root.find(".//{*}useBuiltinTransports") is None
