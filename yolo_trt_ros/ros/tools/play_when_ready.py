"""Starts `ros2 bag play --clock` once the node is subscribed, so that no frame is missed."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import sys
import time

import rclpy
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from rclpy.utilities import remove_ros_args

from yolo_trt_ros.io.image_message import IMAGE_TYPES
from yolo_trt_ros.system.files import user_path

# The player's publishers exist during this delay, so discovery and the choice of QoS can settle.
# Fast DDS often misses a newcomer until its next announcement, 3 s later.
PLAYER_DELAY_SECONDS = 4
# Otherwise the player exits while its last frames are still under way.
LAST_FRAMES_MILLISECONDS = 10_000
# Bags are often best effort, and the player's own 10 frames are gone before a lost one is resent.
PLAYER_QOS = {"reliability": "reliable", "history": "keep_last", "depth": 200}
POLL_SECONDS = 0.2


def _image_topics_read_by(node: Node, reader: tuple[str, str]) -> set[str]:
    return {
        topic
        for topic, types in node.get_topic_names_and_types()
        if IMAGE_TYPES.intersection(types)
        for info in node.get_subscriptions_info_by_topic(topic)
        if (info.node_name, info.node_namespace) == reader
    }


def _wait_for_subscriptions(node: Node, name: str) -> set[str]:
    """The image topics, once they stop changing; none if the node ends first."""
    reader, was_seen = (name, node.get_namespace()), False
    topics: set[str] = set()
    while True:
        is_there = reader in node.get_node_names_and_namespaces()
        if was_seen and not is_there:
            return set()
        was_seen, earlier, topics = is_there, topics, _image_topics_read_by(node, reader)
        if topics and topics == earlier:
            return topics
        time.sleep(POLL_SECONDS)


def _qos_file(topics: set[str]) -> str:
    """In memory, since the player replaces this process and nobody would delete a real one."""
    descriptor = os.memfd_create("qos.yaml", 0)
    os.write(descriptor, json.dumps(dict.fromkeys(sorted(topics), PLAYER_QOS)).encode())
    return f"/proc/self/fd/{descriptor}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bag", type=user_path)
    parser.add_argument("--node", default="yolo", help="its name, in this process's namespace")
    parser.add_argument("--rate", default="1.0")
    arguments = parser.parse_args(remove_ros_args(sys.argv)[1:])
    if not arguments.bag.exists():
        parser.exit(2, f"the bag {arguments.bag} does not exist; check the path\n")
    if shutil.which("ros2") is None:
        parser.exit(2, "there is no ros2 command; source ROS 2, or use `yolo_trt replay`\n")
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    node = Node("play_when_ready")
    node.get_logger().info(
        f"waiting for {arguments.node} to subscribe; building an engine takes minutes"
    )
    try:
        topics = _wait_for_subscriptions(node, arguments.node)
    except KeyboardInterrupt:
        return 0
    finally:
        node.destroy_node()
        rclpy.shutdown()
    if not topics:
        parser.exit(1, f"{arguments.node} ended before it subscribed, so the bag is not played\n")
    options = [
        *("--rate", arguments.rate),
        *("--delay", str(PLAYER_DELAY_SECONDS)),
        *("--wait-for-all-acked", str(LAST_FRAMES_MILLISECONDS)),
        *("--qos-profile-overrides-path", _qos_file(topics)),
        "--disable-keyboard-controls",
        "--clock",
    ]
    os.execvp("ros2", ["ros2", "bag", "play", str(arguments.bag), *options])


if __name__ == "__main__":
    sys.exit(main())
