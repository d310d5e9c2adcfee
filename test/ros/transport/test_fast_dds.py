"""Large images over the real Fast DDS, with and without our profile."""

import os
import shutil
import signal
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from rclpy.serialization import serialize_message
from rclpy.utilities import get_rmw_implementation_identifier

from support.ros import image_message
from yolo_trt_ros.ros.transport import fast_dds
from yolo_trt_ros.sample.scene import moving_scene

PROFILE = Path(__file__).parents[3] / "config/fastdds_large_images.xml"
ADVICE = "for the camera export FASTRTPS_DEFAULT_PROFILES_FILE"
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        "fastrtps" not in get_rmw_implementation_identifier(),
        reason="the middleware is not Fast DDS",
    ),
]


@pytest.mark.parametrize(("is_set_up", "segment"), [(False, 64 << 20), (True, 512 << 10)])
def test_our_profile_is_the_default_where_the_user_has_none(
    robot, monkeypatch, tmp_path, is_set_up, segment
):
    if shutil.disk_usage("/dev/shm").free < 2 * fast_dds.NEEDED_BYTES:
        pytest.skip("/dev/shm is too small")
    if is_set_up:
        (own := tmp_path / "own.xml").write_text("<profiles/>")
        monkeypatch.setenv("FASTRTPS_DEFAULT_PROFILES_FILE", str(own))
    robot.start()
    robot.ask(robot.camera(), image_message(moving_scene(1).picture), robot.listen())
    lines = Path(f"/proc/{robot.process.pid}/maps").read_text().splitlines()
    spans = [line.split()[0].split("-") for line in lines if "/dev/shm/fast" in line]
    assert segment <= max(int(end, 16) - int(start, 16) for start, end in spans) < 2 * segment


def test_without_room_the_default_set_up_stays_and_is_named(monkeypatch, cli):
    monkeypatch.setattr(fast_dds, "NEEDED_BYTES", 1 << 60)
    fast_dds.use_our_profile()
    assert "FASTRTPS_DEFAULT_PROFILES_FILE" not in os.environ and "--shm-size" in cli("doctor")[1]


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
