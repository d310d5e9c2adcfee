"""The demo, and the player that waits for the node."""

import os
import subprocess
import sys

import pytest
import yaml

pytestmark = pytest.mark.slow


def test_the_player_starts_only_once_the_node_is_subscribed(robot, tmp_path):
    (tmp_path / "ros2").write_text(
        '#!/bin/sh\necho "$@"\nuntil [ "$1" = --qos-profile-overrides-path ]; do shift; done\ncat "$2"'
    )
    (tmp_path / "ros2").chmod(0o755)
    command = [
        sys.executable,
        "-m",
        "yolo_trt_ros.ros.tools.play_when_ready",
        tmp_path,
        "--ros-args",
        "-r",
        f"__ns:={robot.namespace}",
    ]
    environment = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as player:
        try:
            from lifecycle_msgs.msg import Transition
            from lifecycle_msgs.srv import ChangeState

            robot.start(autostart=False)
            robot.call(
                ChangeState,
                "yolo/change_state",
                transition=Transition(id=Transition.TRANSITION_CONFIGURE),
            )
            robot.spin(2)
            assert player.poll() is None
            robot.call(
                ChangeState,
                "yolo/change_state",
                transition=Transition(id=Transition.TRANSITION_ACTIVATE),
            )
            command, _, qos = player.communicate(timeout=30)[0].partition("\n")
        finally:
            player.kill()
    words, image = command.split(), yaml.safe_load(qos)[f"{robot.namespace}/image"]
    assert image["reliability"] == "reliable" and image["depth"] >= 100
    assert words[:3] == ["bag", "play", str(tmp_path)] and "--clock" in words
    # Without these the real player loses its first and last frames.
    assert float(words[words.index("--delay") + 1]) > 3 and "--wait-for-all-acked" in words


def test_the_demo_leaves_overlays(ros, tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "yolo_trt_ros.ros.tools.demo", "--out", tmp_path],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert len(list(tmp_path.glob("*.jpg"))) == done.stdout.count("ball") == 6
