"""The node keeps the topics and services of a release, and reads its parameter files whole."""

from pathlib import Path

import pytest
import yaml

from support.ros import image_message, labels_of
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene

PARAMETER_FILE = Path(__file__).parents[1] / "releases/f7ba2d5/parameters.yaml"
EACH_CAMERA = {
    "detections": "vision_msgs/msg/Detection2DArray",
    "instance_mask": "sensor_msgs/msg/Image",
    "class_mask": "sensor_msgs/msg/Image",
    "overlay": "sensor_msgs/msg/Image",
    "overlay/compressed": "sensor_msgs/msg/CompressedImage",
}
PUBLISHED = {
    **{f"yolo/{c}/{name}": kind for c in ("front", "rear") for name, kind in EACH_CAMERA.items()},
    "yolo/front/detections_3d": "vision_msgs/msg/Detection3DArray",
    "yolo/front/markers": "visualization_msgs/msg/MarkerArray",
    "yolo/label_info": "vision_msgs/msg/LabelInfo",
    "/diagnostics": "diagnostic_msgs/msg/DiagnosticArray",
}
SUBSCRIBED = {
    "front/color": "sensor_msgs/msg/Image",
    "front/depth": "sensor_msgs/msg/Image",
    "front/info": "sensor_msgs/msg/CameraInfo",
    "rear/image/compressed": "sensor_msgs/msg/CompressedImage",
}
SERVED = {
    "yolo/enable": "std_srvs/srv/SetBool",
    "yolo/change_state": "lifecycle_msgs/srv/ChangeState",
}
DIAGNOSED = {
    *("topic", "model", "layout", "backend", "precision", "input rate (Hz)", "output rate (Hz)"),
    *("received", "processed", "dropped", "rate limited", "overflowed", "bad"),
    *("at max_detections", "without 3D", "latency queue (ms)", "latency total (ms)"),
}


@pytest.mark.slow
def test_a_released_parameter_file_gives_the_released_topics_and_services(robot):
    values = yaml.safe_load(PARAMETER_FILE.read_text())["/**"]["ros__parameters"]
    robot.start(**dict(values, model=str(SAMPLE_MODEL)))
    sent = image_message(moving_scene(1).picture)
    found = robot.ask(robot.camera("front/color"), sent, robot.listen("yolo/front/detections"))
    assert sorted(labels_of(found)) == ["0", "2"] and all(d.id for d in found.detections)
    for expected, listing in (
        (PUBLISHED, robot.node.get_publisher_names_and_types_by_node),
        (SUBSCRIBED, robot.node.get_subscriber_names_and_types_by_node),
        (SERVED, robot.node.get_service_names_and_types_by_node),
    ):
        wanted = {(robot.node.resolve_topic_name(name), kind) for name, kind in expected.items()}
        robot.until(lambda wanted=wanted, listing=listing: wanted <= robot.offered(listing), 20)
    robot.status("camera front", lambda _, values: set(values) >= DIAGNOSED)
    assert robot.get("class_thresholds") == ["cone=0.4"]
    assert "unknown parameter" not in robot.log
