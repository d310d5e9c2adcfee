"""scripts/install-jetson and the systemd unit, without apt and without a GPU."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import pytest

from support.checkout import copy_checkout
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene

ROOT = Path(__file__).parents[2]
UNIT = ROOT / "deploy/yolo_trt_ros.service"
DETECT = f"yolo_trt detect {SAMPLE_MODEL} scene.png"
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("colcon"), reason="colcon is not installed"),
]


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    """Runs a script in a clone within a workspace, as a user with an empty home."""
    home = tmp_path_factory.mktemp("home")
    clone = home / "workspace/src/yolo_trt_ros"
    copy_checkout(clone)
    cv2.imwrite(str(clone / "scene.png"), moving_scene(0).picture)
    environment = {
        "ROS_DISTRO": "jazzy",
        **{k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "SUDO_USER")},
        "PYTHON": sys._base_executable,
        "CUDA_VISIBLE_DEVICES": "",
        "PIP_COMPILE": "false",  # to be quick
        "HOME": str(home),
    }

    def run(script, before=(), **changes):
        command = [*before, "bash", "-ec", script]
        options = {"cwd": clone, "env": {**environment, **changes}, "text": True}
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)
        return done.returncode, done.stdout

    run.clone = clone
    return run


@pytest.fixture(scope="module")
def wheels(shell):
    # With the real home, where pip's settings are.
    code, output = shell(
        "scripts/install-jetson --no-apt --save-wheels wheels/ coco", HOME=Path.home()
    )
    assert code == 0, output


def test_a_user_installs_from_wheels(shell, wheels):
    code, output = shell(
        "scripts/install-jetson --wheels wheels/ coco\n"
        "source ../../install/setup.bash\n"
        f"~/.local/bin/{DETECT} --json found.json\n"
        "echo $AMENT_PREFIX_PATH"
    )
    assert code == 0 and "1 ball" in output, output
    assert "Looking in indexes" not in output
    assert "workspace/install/yolo_trt_ros" in output.splitlines()[-1]


def test_the_units_command_starts_what_was_installed_for_all(shell, wheels):
    """In namespaces of its own, with no network, and with empty folders over the system's."""
    alone = ("unshare", "--mount", "--net")
    cover = "mount -t tmpfs none /opt; mount -t tmpfs none /usr/local/bin\n"
    if shell(cover + "$PYTHON -c 'import venv'; python -c 'import rclpy'", alone)[0]:
        pytest.skip("it needs root, and a Python and a ROS 2 that are not in those folders")
    command = re.search(r"^ExecStart=(.*)", UNIT.read_text(), re.M)[1]
    values = f"model: {SAMPLE_MODEL}, score_threshold: 7.0"
    (shell.clone / "params.yaml").write_text(f"/**:\n  ros__parameters: {{{values}}}\n")
    code, output = shell(
        f"{cover}scripts/install-jetson --system --wheels wheels/ coco\n"
        "mount -t tmpfs none yolo_trt_ros  # the clone is no longer needed\n"
        f"HOME=/nonexistent /usr/local/bin/{DETECT}\n"
        + command.replace("/etc/yolo_trt_ros", str(shell.clone)),
        alone,
        ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST",
    )
    # The node has read the file, and its exit code would reach systemd.
    assert "1 ball" in output and "score_threshold" in output.splitlines()[-1], output
    assert code == 2


@pytest.mark.parametrize(
    ("arguments", "changes", "message"),
    [
        ("--wheels docs", {}, "there are no wheels in 'docs'"),
        ("--system --save-wheels x", {}, "leave --system out"),
        ("--sytem", {}, "there is no option --sytem"),
        ("--no-apt", {"ROS_DISTRO": ""}, "source ROS 2 first"),
        ("--no-apt", {"SUDO_USER": "robot"}, "not with sudo"),
    ],
)
def test_a_mistake_is_named(shell, arguments, changes, message):
    code, output = shell(f"scripts/install-jetson {arguments}", **changes)
    assert code == 2 and message in output and output.count("\n") == 1
