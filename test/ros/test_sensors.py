"""A lidar or an unaligned depth camera on a driving robot: the node, and `replay` of the same."""

import struct

import cv2
import numpy as np
import pytest
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2
from vision_msgs.msg import Detection3DArray

from support.bags import serialised, write_messages
from support.locating import xyz
from support.ros import replayed, seconds
from support.sensor_messages import (
    cloud_message,
    columns,
    compressed_message,
    info_message,
    table_of,
    tf_message,
)
from support.world import OPTICAL, Block, camera_rays, cast, pose, sweep
from yolo_trt_ros.sample.scene import render

pytestmark = pytest.mark.slow

TFMessage = pytest.importorskip("tf2_msgs.msg").TFMessage
LENS = {"size": (320, 240), "k": (300, 300, 160, 120)}
DEPTH_LENS = {"size": (212, 120), "k": (105, 105, 106, 60)}
CAMERA, LIDAR, DEPTH = pose(z=1) @ OPTICAL, pose(-0.2, 0, 1.2), pose(0, 0.1, 1) @ OPTICAL
CRATE, FRAMES = Block((3, 0.3, 0.9), (0.01, 0.7, 0.56)), 8
SENSORS = {
    "lidar": {"cloud_topic": "points"},
    "compressed depth": {"depth_topic": "depth", "depth_camera_info_topic": "depth_info"},
}
OUTPUTS = {"detections_3d": Detection3DArray, "object_points": PointCloud2, "tracks": PointCloud2}


def once():
    links = ("base", "camera", CAMERA), ("base", "lidar", LIDAR), ("base", "depth", DEPTH)
    yield "/tf_static", TFMessage, tf_message(0, *links)
    yield "camera_info", CameraInfo, info_message(**LENS)
    yield "depth_info", CameraInfo, info_message(**DEPTH_LENS, frame="depth")


def frame(sensor, stamp, blocks):
    """The transform that covers the stamp comes last."""

    def base(at):
        return pose(0.5 * (at % 10), yaw=10 * (at % 10))

    yield "/tf", TFMessage, tf_message(stamp - 0.02, ("odom", "base", base(stamp - 0.02)))
    if sensor == "lidar":
        points = sweep(blocks, base(stamp) @ LIDAR, 48, 600)
        yield "points", PointCloud2, cloud_message(points, stamp)
    else:
        metres, _ = cast(blocks, base(stamp) @ DEPTH, camera_rays(**DEPTH_LENS))
        data = struct.pack("<iff", 0, 0, 0) + bytes(
            cv2.imencode(".png", np.uint16(metres * 1000))[1]
        )
        message = compressed_message("16UC1; compressedDepth png", data, stamp, "depth")
        yield "depth/compressedDepth", CompressedImage, message
    picture, labels = (
        render([], 320, 240).picture,
        cast(blocks, base(stamp) @ CAMERA, camera_rays(**LENS))[1],
    )
    picture[labels <= len(blocks)] = (40, 200, 240)
    yield "image", Image, serialised(picture, stamp)
    yield "/tf", TFMessage, tf_message(stamp + 0.02, ("odom", "base", base(stamp + 0.02)))


@pytest.mark.parametrize("sensor", SENSORS)
def test_a_crate_stands_still_in_odom(robot, cli, tmp_path, sensor):
    space, publishers = robot.namespace, {}
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    for topic, kind, data in once():
        robot.node.create_publisher(kind, topic, latched).publish(data)
    robot.start(target_frame="odom", tracking=True, queue="all", **SENSORS[sensor])
    nothing = list(frame(sensor, 90.1, []))
    for topic, kind, _ in nothing[1:]:
        publishers[topic] = robot.camera(topic, message_type=kind, depth=100)
    live = {name: robot.listen(f"yolo/{name}", kind) for name, kind in OUTPUTS.items()}

    def send(messages):
        for topic, _, data in messages:
            publishers[topic].publish(data)
            robot.spin(0.03)

    robot.until(lambda: all(live.values()), 60, lambda: send(nothing))
    assert live["object_points"][0].width == 0
    inputs = [(99, each) for each in once()]
    for stamp in 100.1 + np.arange(FRAMES) / 10:
        send(messages := list(frame(sensor, stamp, [CRATE])))
        inputs += [(stamp + k / 100, each) for k, each in enumerate(messages)]
        robot.until(lambda s=stamp: all(abs(seconds(m[-1]) - s) < 0.01 for m in live.values()), 30)
    kept = {name: messages[-FRAMES:] for name, messages in live.items()}
    for array, points, tracks in zip(*kept.values()):
        (crate,), (track,) = array.detections, table_of(tracks)
        assert array.header.frame_id == points.header.frame_id == tracks.header.frame_id == "odom"
        assert np.linalg.norm(xyz(crate.bbox.center.position) - CRATE.centre) < 0.03
        assert abs(columns(table_of(points))[:, 0] - 3).max() < 0.02
        assert (crate.id, track["id"], track["vx"], track["vy"]) == ("1", 1, 0, 0)

    names = robot.node.resolve_topic_name
    bag = write_messages(
        tmp_path / "in", ((names(t), kind.__name__, at, data) for at, (t, kind, data) in inputs)
    )
    flags = ("--params-file", tmp_path / "params.yaml", "--name", f"{space}/yolo")
    assert cli("replay", bag, "-o", tmp_path / "out", *flags)[0] == 0
    for name, kind in OUTPUTS.items():
        assert replayed(tmp_path / "out", f"{space}/yolo/{name}", kind) == kept[name], name


def test_a_frame_that_tf_lacks_costs_only_the_3d(robot):
    robot.start(target_frame="nowhere", **SENSORS["lidar"])
    messages = [*list(once())[:2], *frame("lidar", 100.1, [CRATE])]
    publishers = {topic: robot.camera(topic, message_type=kind) for topic, kind, _ in messages}
    flat, placed = robot.listen(), robot.listen("yolo/detections_3d", Detection3DArray)

    def send():
        for topic, _, data in messages:
            publishers[topic].publish(data)
        robot.spin(0.05)

    robot.until(lambda: "TF has no frame 'nowhere'" in robot.log, 60, send)
    assert len(flat[-1].detections) == 1 and not placed
