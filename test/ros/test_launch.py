"""The launch files under the real `ros2 launch`, from a real colcon build."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from sensor_msgs.msg import PointCloud2

from support.bags import write_bag
from support.checkout import copy_checkout
from support.ros import image_message, labels_of
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene

ROOT = Path(__file__).parents[2]
PICTURE = moving_scene(1).picture
needs_launch = pytest.mark.skipif(
    not (importlib.util.find_spec("launch_ros") and shutil.which("ros2")),
    reason="ros2 launch is not installed",
)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Gives the command that runs something in the sourced workspace, away from the checkout."""
    if not shutil.which("colcon"):
        pytest.skip("colcon is not installed")
    workspace = tmp_path_factory.mktemp("workspace")
    copy_checkout(workspace / "src/yolo_trt_ros")
    subprocess.run(
        [sys.executable, "-m", "colcon", "build"], cwd=workspace, check=True, capture_output=True
    )
    others = os.pathsep.join(
        p for p in os.environ.get("PYTHONPATH", "").split(os.pathsep) if p != str(ROOT)
    )
    return [
        "env",
        f"PYTHONPATH={others}",
        "bash",
        "-c",
        'cd "$0" && source install/setup.bash && exec "$@"',
        workspace,
    ]


@pytest.mark.slow
def test_colcon_installs_the_executables_and_the_shared_files(installed, robot):
    prefix = installed[-1] / "install/yolo_trt_ros"
    shipped = [
        path.relative_to(ROOT)
        for folder in ("launch", "config")
        for path in (ROOT / folder).rglob("*.*")
    ]
    assert all((prefix / "share/yolo_trt_ros" / path).exists() for path in shipped)
    kernels = [
        {file.name for file in top.rglob("kernels/*.cu")} for top in (prefix, ROOT / "yolo_trt_ros")
    ]
    assert kernels[0] == kernels[1] != set()
    options = [
        "-r",
        f"__ns:={robot.namespace}",
        "--params-file",
        prefix / "share/yolo_trt_ros/config/default.yaml",
    ]
    robot.spawn(
        [
            *installed,
            prefix / "lib/yolo_trt_ros/detector_node",
            "--ros-args",
            *options,
            "-p",
            f"launch.model:={SAMPLE_MODEL}",
        ]
    )
    assert len(robot.ask(robot.camera(), image_message(PICTURE), robot.listen()).detections) == 3
    assert "unknown parameter" not in robot.log


def launch(robot, installed, file, **arguments):
    arguments = {"namespace": robot.namespace, "model": SAMPLE_MODEL, **arguments}
    words = [f"{name}:={value}" for name, value in arguments.items() if value is not None]
    robot.spawn(
        [
            *installed,
            "ros2",
            "launch",
            "--noninteractive",
            "yolo_trt_ros",
            f"{file}.launch.yaml",
            *words,
        ]
    )


@needs_launch
def test_arguments_apply_and_unset_ones_leave_the_file_alone(robot, installed, tmp_path):
    values = f"model: {SAMPLE_MODEL}, topic: from_file, score_threshold: 0.4, iou_threshold: 0.3, use_sim_time: true"
    (tmp_path / "my params.yaml").write_text(
        f"{robot.namespace}/front:\n  ros__parameters: {{{values}}}\n"
    )
    launch(
        robot,
        installed,
        "detector",
        model=None,
        name="front",
        image="eye",
        params_file=tmp_path / "my params.yaml",
        classes="[0, 2]",
        iou_threshold=0.6,
    )
    found = robot.ask(robot.camera("eye"), image_message(PICTURE), robot.listen("front/detections"))
    assert set(labels_of(found)) == {"ball", "cone"}
    assert [
        robot.get(name, "front") for name in ("score_threshold", "iou_threshold", "use_sim_time")
    ] == [0.4, 0.6, True]


@needs_launch
def test_several_cameras(robot, installed):
    launch(robot, installed, "cameras", use_sim_time="true")
    assert robot.ask(
        robot.camera("/rear/image_raw"),
        image_message(PICTURE),
        robot.listen("yolo/rear/detections"),
    ).detections
    assert robot.get("use_sim_time") is True


@needs_launch
def test_rgbd(robot, installed):
    launch(robot, installed, "rgbd", image="rgb/image", depth="depth")
    assert all(robot.camera(topic).get_subscription_count() for topic in ("rgb/image", "depth"))


@needs_launch
def test_lidar(robot, installed):
    launch(robot, installed, "lidar", image="rgb/image", cloud="points", target_frame="map")
    assert robot.camera("points", message_type=PointCloud2).get_subscription_count()
    assert [robot.get(name) for name in ("target_frame", "tracking")] == ["map", True]


@needs_launch
@pytest.mark.parametrize("large_images", ["true", "false"])
def test_one_argument_applies_the_profile(robot, installed, large_images):
    launch(robot, installed, "detector", large_images=large_images)
    robot.ask(robot.camera(), image_message(PICTURE), robot.listen())
    robot.status("camera")
    assert ("Fast DDS has its default set-up" in robot.log) == (large_images == "false")


@needs_launch
def test_respawn(robot, installed):
    launch(robot, installed, "detector", model="/nowhere.onnx", respawn="true")
    robot.until(lambda: robot.log.count("cannot read /nowhere.onnx") >= 2, 60)


@needs_launch
@pytest.mark.skipif(not importlib.util.find_spec("ros2bag"), reason="ros2 bag is not installed")
def test_replay_plays_every_frame(robot, installed, tmp_path):
    pictures = [moving_scene(1, 1280, 720).picture] * 40
    bag = write_bag(tmp_path / "my bag", pictures, topics=[f"{robot.namespace}/image"])
    launch(robot, installed, "replay", bag=bag)
    detections = robot.listen()
    robot.until(lambda: len(detections) == 40, 60)
