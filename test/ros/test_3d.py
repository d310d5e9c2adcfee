"""3D boxes through the node, against the scene's exact truth."""

import numpy as np
import pytest
from sensor_msgs.msg import CameraInfo
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import Marker, MarkerArray

from support.ros import image_message, labels_of
from yolo_trt_ros.core.compat import zip_equal
from yolo_trt_ros.sample.scene import CLASS_NAMES, moving_scene

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("encoding", "depth_first"), [("16UC1", True), ("32FC1", False)])
def test_boxes_and_markers_stand_where_the_objects_are(robot, encoding, depth_first):
    robot.start(topic="rgb/image", depth_topic="depth", tracking=True)
    camera, depth = robot.camera("rgb/image"), robot.camera("depth", reliable=False)
    info = robot.camera("rgb/camera_info", message_type=CameraInfo)
    boxes, markers = (
        robot.listen("yolo/detections_3d", Detection3DArray),
        robot.listen("yolo/markers", MarkerArray),
    )
    scene = moving_scene(1, 320, 240)
    metres = scene.depth if encoding == "32FC1" else (scene.depth * 1000).astype(np.uint16)
    stamps = iter(range(1, 999))

    def send():
        stamp = next(stamps)
        info.publish(
            CameraInfo(
                width=320, height=240, k=[300.0, 0.0, 160.0, 0.0, 310.0, 120.0, 0.0, 0.0, 1.0]
            )
        )
        pair = [
            (depth, image_message(metres, encoding, stamp + 0.004)),
            (camera, image_message(scene.picture, stamp=stamp)),
        ]
        for publisher, message in pair if depth_first else pair[::-1]:
            publisher.publish(message)
            robot.spin(0.15)

    robot.until(lambda: boxes and markers, 40, send)
    assert boxes[0].header.frame_id == "camera" and boxes[0].header.stamp.nanosec == 0
    assert sorted(labels_of(boxes[0])) == sorted(CLASS_NAMES)
    for label, detection in zip_equal(labels_of(boxes[0]), boxes[0].detections):
        lane, centre = CLASS_NAMES.index(label), detection.bbox.center.position
        z, (left, top, right, bottom) = 1.5 + lane, scene.boxes[lane]
        expected = (
            ((left + right - 1) / 2 - 160) / 300 * z,
            ((top + bottom - 1) / 2 - 120) / 310 * z,
            z,
        )
        assert (centre.x, centre.y, centre.z) == pytest.approx(expected, abs=0.04)
        assert detection.bbox.size.x == pytest.approx((right - left) / 300 * z, rel=0.2)
        assert detection.id and detection.bbox.center.orientation.w == 1
    assert markers[0].markers[0].action == Marker.DELETEALL
    assert [marker.type for marker in markers[0].markers[1:]].count(Marker.CUBE) == 3
    labels = [marker for marker in markers[0].markers if marker.type == Marker.TEXT_VIEW_FACING]
    # rviz2 takes x as the width of a space, and 0 as most of a metre.
    assert len(labels) == 3 and all(0 < label.scale.x < label.scale.z for label in labels)


def test_a_missing_camera_info_is_named(robot):
    robot.start(depth_topic="depth")
    camera = robot.camera()
    robot.listen("yolo/detections_3d", Detection3DArray)
    message = image_message(moving_scene(1, 320, 240).picture)
    robot.until(
        lambda: f"no CameraInfo on {robot.namespace}/camera_info" in robot.log,
        30,
        lambda: camera.publish(message),
    )
