import importlib.metadata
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


@pytest.fixture
def humble_or_jazzy():
    version = importlib.metadata.version("rclpy")
    if not version.startswith(("3.", "7.")):
        pytest.skip(f"our own rcl calls are not made with rclpy {version}")


@pytest.fixture(params=[False, True], ids=["our rcl calls", "plain rclpy"])
def plain_rclpy(request, monkeypatch):
    """Runs a test with each of the node's two ways to take images."""
    if request.param:
        monkeypatch.setenv("ROS_DISTRO", "rolling")
    else:
        request.getfixturevalue("humble_or_jazzy")
    return request.param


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
