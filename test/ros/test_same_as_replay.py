"""The node and `replay` read one parameter file alike, and give equal messages."""

import pytest
import rclpy
import sensor_msgs.msg
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray, Detection3DArray, LabelInfo
from visualization_msgs.msg import MarkerArray

from support.bags import rgbd_messages, write_messages
from support.ros import image_message, replayed, seconds
from yolo_trt_ros.ros.parameters import given_parameters
from yolo_trt_ros.sample.scene import moving_scene, render
from yolo_trt_ros.settings.config import from_parameters
from yolo_trt_ros.settings.parameter_file import read_parameter_file

SCENES = [moving_scene(k / 10, 320, 240) for k in range(24)]
TYPES = {
    "detections": Detection2DArray,
    "instance_mask": Image,
    "class_mask": Image,
    "detections_3d": Detection3DArray,
    "markers": MarkerArray,
}
STAMPED = [name for name in TYPES if name != "markers"]


@pytest.mark.slow
def test_every_message_is_equal(robot, cli, tmp_path, plain_rclpy):
    robot.start(
        cameras=["eye"],
        eye={"topic": "rgb/image", "depth_topic": "depth"},
        queue="all",
        tracking=True,
        class_id_format="index",
        score_threshold=0.5,
        classes=["ball", "cone"],
        use_sim_time=True,
    )
    space, node = robot.namespace, f"{robot.namespace}/yolo"
    topics = f"{space}/rgb/image", f"{space}/depth"
    inputs = list(rgbd_messages(SCENES, *topics))
    publishers = {
        topic: robot.camera(topic, message_type=getattr(sensor_msgs.msg, kind), depth=100)
        for topic, kind in {(topic, kind) for topic, kind, *_ in inputs}
    }
    live = {name: robot.listen(f"yolo/eye/{name}", kind) for name, kind in TYPES.items()}
    labels = robot.listen("yolo/label_info", LabelInfo, latched=True)

    def send(messages):
        for topic, _, _, data in messages:
            publishers[topic].publish(data)
        robot.spin(0.05)

    # Until discovery has settled: an empty scene, which uses up no track's id.
    nothing = list(rgbd_messages([render([], 320, 240)], *topics, start=50))
    robot.until(lambda: all(live.values()), 60, lambda: send(nothing))
    send(inputs[:1])
    for index in range(len(SCENES)):
        send(inputs[1 + 2 * index : 3 + 2 * index])
        stamp = pytest.approx(100 + index / 10)
        robot.until(lambda s=stamp: all(seconds(live[name][-1]) == s for name in STAMPED), 60)
    robot.until(lambda: sum(len(m.markers) > 1 for m in live["markers"]) == len(SCENES), 20)
    kept = {name: messages[-len(SCENES) :] for name, messages in live.items()}

    bag, output = write_messages(tmp_path / "in", inputs), tmp_path / "out"
    flags = ("--params-file", tmp_path / "params.yaml", "--name", node)
    assert cli("replay", bag, "-o", output, *flags)[0] == 0
    for name, kind in TYPES.items():
        assert replayed(output, f"{node}/eye/{name}", kind) == kept[name], name
    (info,) = replayed(output, f"{node}/label_info", LabelInfo)
    robot.until(lambda: labels, 20)
    assert (info.class_map, info.threshold) == (labels[0].class_map, 0.5)
    assert [sorted(d.id for d in a.detections) for a in kept["detections_3d"]] == [["1", "2"]] * 24
    assert ("plain rclpy" in robot.log) == plain_rclpy

    # The bag loops: its stamps jump back, and the objects are new ones.
    first = image_message(SCENES[0].picture, stamp=99)
    again = robot.ask(publishers[f"{space}/rgb/image"], first, live["detections"])
    assert sorted(d.id for d in again.detections) == ["3", "4"]


VALUES = """
    tracking: yes
    autostart: Off
    score_threshold: 1
    max_rate: 1.5e1
    classes: [0, 2]
    class_thresholds: {traffic light: 0.5, "7": 0.25}
    delegate_options: ["a=b,c", "d=e"]
    labels: 'it''s #1.txt'  # a comment
    cameras: [front]
    front.topic: /a
    front: {transport: RAW}
"""
FILES = {
    "values of each kind": f"/**:\n  ros__parameters:{VALUES}",
    "saved on Windows": f"\ufeff/**:\n  ros__parameters:{VALUES}".replace("\n", "\r\n"),
    "the full name": "/a/b/yolo: {ros__parameters: {batch: 1}}",
    "no leading slash": "a/b/yolo: {ros__parameters: {batch: 1}}",
    "nested namespaces": "/a: {b: {yolo: {ros__parameters: {batch: 1}}}}",
    "other nodes": "/**: {ros__parameters: {batch: 1}}\nyolo: {ros__parameters: {batch: 2}}",
    "the name last": "/**: {ros__parameters: {batch: 1}}\n/a/b/yolo: {ros__parameters: {batch: 2}}",
    "the name first": "/a/b/yolo: {ros__parameters: {batch: 2}}\n/**: {ros__parameters: {batch: 1}}",
    "any namespace": "/**/yolo: {ros__parameters: {batch: 1}}",
    "one part each": "/*/*/yolo: {ros__parameters: {batch: 1}}\n/*/yolo: {ros__parameters: {batch: 2}}",
    "a whole namespace": "/a/**: {ros__parameters: {batch: 1}}\n/b/**: {ros__parameters: {batch: 2}}",
}


@pytest.mark.parametrize("name", FILES)
def test_a_parameter_file_means_what_it_does_to_rclpy(ros, tmp_path, name):
    (path := tmp_path / "params.yaml").write_bytes(FILES[name].encode())
    arguments = ["--ros-args", "--params-file", str(path)]
    node = rclpy.create_node("yolo", namespace="/a/b", cli_args=arguments)
    given = given_parameters(node)
    node.destroy_node()
    expected, found = (
        from_parameters(v, v) for v in (given, read_parameter_file(path, "/a/b/yolo"))
    )
    for config in (expected, found):
        config.class_thresholds.update({k: float(v) for k, v in config.class_thresholds.items()})
    assert given and found == expected
