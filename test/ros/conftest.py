import importlib.util
import os

import pytest

from support import planted
from support.graphs import planted_model


@pytest.fixture(scope="session")
def ros(private_cache):
    import rclpy

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROS_DOMAIN_ID", str(20 + os.getpid() % 30))
        if os.environ.get("ROS_DISTRO") == "humble":
            patch.setenv("ROS_LOCALHOST_ONLY", "1")
        patch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
        rclpy.init(args=[])
        yield
        rclpy.shutdown()


@pytest.fixture
def robot(ros, tmp_path):
    from support.ros import Robot

    robot = Robot(tmp_path)
    yield robot
    robot.close()


class _NeedsRos(pytest.Module):
    def collect(self):
        pytest.skip("rclpy and vision_msgs are not installed")


def pytest_pycollect_makemodule(module_path, parent):
    if not all(map(importlib.util.find_spec, ("rclpy", "vision_msgs"))):
        return _NeedsRos.from_parent(parent, path=module_path)


@pytest.fixture
def abc_model(tmp_path):
    """It always finds b 0.9, a 0.7 and c 0.5."""
    return str(
        planted_model(
            tmp_path / "abc.onnx", {"output0": planted.yolov8()}, metadata={"names": planted.NAMES}
        )
    )
