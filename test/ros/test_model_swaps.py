"""Setting `model` while the node runs."""

import os
import re
import shutil
from pathlib import Path

import pytest
from lifecycle_msgs.srv import GetState
from rcl_interfaces.srv import SetParameters, SetParametersAtomically
from rclpy.parameter import Parameter

from support.ros import image_message, labels_of
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene

pytestmark = pytest.mark.slow

PICTURE = moving_scene(1).picture


def test_a_model_swap_does_not_stop_detections_and_a_failed_one_is_undone(
    robot, abc_model, tmp_path
):
    robot.start()
    camera, detections = robot.camera(), robot.listen()
    assert robot.call(GetState, "yolo/get_state").current_state.label == "active"
    # Reading from this pipe holds the load up for as long as the test likes.
    os.mkfifo(slow := tmp_path / "slow.onnx")
    assert robot.set("model", str(slow)).successful
    robot.status("model", lambda status, _: "loading" in status.message)
    assert "ball" in labels_of(robot.ask(camera, image_message(PICTURE, stamp=1), detections))
    slow.write_text("version https://git-lfs.github.com/spec/v1")
    status, _ = robot.status("model", lambda status, _: status.level == status.ERROR)
    assert "Git LFS pointer" in status.message and "Git LFS pointer" in robot.log
    assert robot.get("model") == str(SAMPLE_MODEL)
    assert "ball" in labels_of(robot.ask(camera, image_message(PICTURE, stamp=2), detections))

    assert robot.set("model", abc_model).successful
    robot.status(
        "model", lambda status, values: status.level == status.OK and values["model"] == abc_model
    )
    assert labels_of(robot.ask(camera, image_message(PICTURE, stamp=3), detections)) == [
        "b",
        "a",
        "c",
    ]
    robot.until(
        lambda: not robot.node.count_publishers(f"{robot.namespace}/yolo/instance_mask"), 20
    )


def messages(**values):
    return [Parameter(name, value=value).to_parameter_msg() for name, value in values.items()]


def set_atomically(robot, **values):
    service = "yolo/set_parameters_atomically"
    return robot.call(SetParametersAtomically, service, parameters=messages(**values)).result


def test_the_same_path_is_loaded_again(robot, abc_model, tmp_path):
    robot.start(model=(path := shutil.copy(SAMPLE_MODEL, str(tmp_path / "m.onnx"))))
    camera, detections = robot.camera(), robot.listen()
    shutil.copy(abc_model, path)
    assert robot.set("model", path).successful
    robot.until(lambda: "now running" in robot.log)
    assert labels_of(robot.ask(camera, image_message(PICTURE), detections)) == ["b", "a", "c"]


def test_classes_that_come_with_a_model_are_checked_against_that_model(robot, abc_model):
    robot.start(classes=["ball"])
    camera, detections = robot.camera(), robot.listen()
    assert set_atomically(robot, model=abc_model, classes=["dog"]).successful
    status, _ = robot.status("model", lambda status, _: status.level == status.ERROR)
    assert "no class 'dog'" in status.message
    assert (robot.get("model"), robot.get("classes")) == (str(SAMPLE_MODEL), ["ball"])
    assert labels_of(robot.ask(camera, image_message(PICTURE, stamp=1), detections)) == ["ball"]
    assert set_atomically(robot, model=abc_model, classes=["a"]).successful
    robot.until(lambda: "now running" in robot.log)
    assert labels_of(robot.ask(camera, image_message(PICTURE, stamp=2), detections)) == ["a"]


def test_a_burst_of_swaps_loads_one_model_at_a_time_and_ends_with_the_last(robot, data):
    def peak():
        status = Path(f"/proc/{robot.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1])

    models = [str(data / f"models/{name}.onnx") for name in ("yolo11n", "yolov8n-seg")]
    robot.start(model=models[1], backend="onnxruntime")
    robot.listen()
    robot.set("model", models[0])
    robot.until(lambda: "now running" in robot.log)
    one_swap, client = peak(), robot.node.create_client(SetParameters, "yolo/set_parameters")
    robot.until(client.service_is_ready)
    for model in models * 15:
        robot.until(client.call_async(SetParameters.Request(parameters=messages(model=model))).done)
    robot.until(lambda: f"now running {models[1]}" in robot.log)
    assert peak() < 2 * one_swap and robot.log.count("back end") < 10
