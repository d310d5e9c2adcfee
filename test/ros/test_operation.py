"""Parameters and faults."""

import array
import os
import signal
import time

import cv2
import numpy as np
import pytest
from rcl_interfaces.srv import DescribeParameters, ListParameters
from sensor_msgs.msg import CompressedImage, Image

from support import planted
from support.graphs import planted_model
from support.ros import PATIENCE, image_message, labels_of
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene

pytestmark = pytest.mark.slow

PICTURE = moving_scene(1).picture


def test_thresholds_and_classes_change_live(robot, abc_model):
    robot.start(model=abc_model)
    camera, detections = robot.camera(), robot.listen()
    steps = [
        ("score_threshold", 0.6, "ba"),
        ("score_threshold", 1, ""),
        ("class_thresholds", ["c=0.4", "a=0.1"], "ac"),
        ("classes", ["c", "b"], "c"),
        ("classes", [0], "a"),
        ("classes", "", "ac"),
    ]
    for index, (name, value, labels) in enumerate(steps):
        assert robot.set(name, value).successful
        assert labels_of(
            robot.ask(camera, image_message(PICTURE, stamp=index), detections)
        ) == list(labels)
    for name, value, reason in [
        ("score_threshold", 7, "0 to 1"),
        ("score_threshold", 7.0, "1.0"),
        ("classes", ["dog"], "no class 'dog'"),
        ("queue", "all", "read-only"),
    ]:
        result = robot.set(name, value)
        assert not result.successful and reason in result.reason
    assert labels_of(robot.ask(camera, image_message(PICTURE, stamp=99), detections)) == ["a", "c"]


@pytest.mark.parametrize("classes", [[0, 2], ["ball", "cone"]])
def test_the_name_a_remapping_the_home_folder_and_classes_apply(robot, monkeypatch, classes):
    monkeypatch.setenv("HOME", str(robot.folder))
    (robot.folder / "m.onnx").symlink_to(SAMPLE_MODEL)
    robot.start(
        "-r",
        "__node:=front",
        "-r",
        "image:=elsewhere",
        model="~/m.onnx",
        classes=classes,
        class_thresholds={"ball": 0.3},
        iou_threshold=1,
    )
    found = robot.ask(
        robot.camera("elsewhere"), image_message(PICTURE), robot.listen("front/detections")
    )
    assert set(labels_of(found)) == {"ball", "cone"}


def test_every_parameter_is_described(robot):
    robot.start(cameras=["front"])
    robot.status("model", lambda _, values: values["state"] == "active")
    names = robot.call(ListParameters, "yolo/list_parameters").result.names
    ours = sorted(set(names) - {"use_sim_time", "start_type_description_service"})
    for descriptor in robot.call(
        DescribeParameters, "yolo/describe_parameters", names=ours
    ).descriptors:
        assert descriptor.description
        assert (
            descriptor.type not in (2, 3)
            or descriptor.integer_range
            or descriptor.floating_point_range
        )


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"model": ""}, "no model is given"),
        ({"model": "/nowhere/m.onnx"}, "cannot read /nowhere/m.onnx"),
        ({"score_threshold": 7}, "range 0 to 1"),
        ({"queue": "newest"}, "use one of latest, all"),
        ({"labels": "coco"}, "80 class names are given but the model has 3"),
        ({"classes": ["dog"]}, "no class 'dog'"),
        ({"topic": "my camera"}, "no valid topic name"),
        ({"cameras": ["/front/image"]}, "use plain names"),
    ],
)
def test_a_bad_model_or_parameter_stops_start_up_with_one_line(robot, parameters, message):
    robot.start(**parameters)
    assert robot.process.wait(PATIENCE) == 2
    (line,) = [line for line in robot.log.splitlines() if "[INFO]" not in line]
    assert "[ERROR]" in line and message in line


def test_build_only_exits_when_the_model_is_ready(robot):
    robot.start(build_only=True)
    assert robot.process.wait(PATIENCE) == 0
    assert "the model is ready" in robot.log


def test_during_a_long_load_it_logs_publishes_diagnostics_and_obeys_ctrl_c(robot, tmp_path):
    os.mkfifo(slow := tmp_path / "slow.onnx")
    robot.start(model=str(slow))
    robot.status("model", lambda status, _: "loading" in status.message)
    robot.until(lambda: "loading" in robot.log, 20)
    assert robot.stop() == 0


@pytest.mark.gpu
def test_ctrl_c_ends_a_real_build(robot, data, tmp_path):
    robot.start(
        input_size="model", model=str(data / "models/yolo11n.onnx"), cache_dir=str(tmp_path)
    )
    robot.until(lambda: "building an" in robot.log)
    robot.status("model", lambda status, _: "loading" in status.message)
    assert robot.stop() == 0
    assert not list(tmp_path.glob("engines/*.engine"))


def test_bad_frames_are_counted_logged_once_and_skipped(robot):
    robot.start(queue="all", cameras=["raw", "jpeg"], jpeg={"topic": "jpeg/compressed"})
    raw, jpeg = (
        robot.camera("raw/image", depth=50),
        robot.camera("jpeg/compressed", message_type=CompressedImage),
    )
    detections, small = robot.listen("yolo/raw/detections"), PICTURE[:48, :64]
    faults = {
        "data is truncated": image_message(small, height=49),
        "is empty": image_message(small, width=0),
        "step is 100": image_message(small, step=100),
        "unknown encoding": image_message(small, "plaid"),
        "past the limit": image_message(small, width=20000, height=20000),
    }
    robot.ask(raw, image_message(PICTURE, stamp=1), detections)
    encoded = cv2.imencode(".jpg", PICTURE)[1].tobytes()
    for _ in range(2):
        jpeg.publish(
            CompressedImage(format="jpeg", data=array.array("B", encoded[: len(encoded) // 2]))
        )
        for message in faults.values():
            raw.publish(message)
    robot.ask(raw, image_message(PICTURE, stamp=2), detections)
    _, values = robot.status("camera raw", lambda _, values: values["bad"] == "10")
    robot.status("camera jpeg", lambda _, values: values["bad"] == "2")
    assert [robot.log.count(text) for text in (*faults, "cut short")] == [1] * 6
    assert {message.header.stamp.sec for message in detections} == {1, 2}
    assert {"backend", "precision", "input rate (Hz)", "dropped", "latency total (ms)"} <= set(
        values
    )


def test_non_finite_outputs_are_never_published(robot, tmp_path):
    rows = planted.yolov8()
    robot.start(
        model=str(
            planted_model(
                tmp_path / "m.onnx", {"output0": rows}, poison={"output0": rows * float("nan")}
            )
        ),
        queue="all",
    )
    camera, detections = robot.camera(), robot.listen()
    robot.ask(camera, image_message(PICTURE, stamp=1), detections)
    camera.publish(image_message(PICTURE[:, :480] | 255, stamp=2))
    robot.ask(camera, image_message(PICTURE, stamp=3), detections)
    assert "non-finite" in robot.log and {message.header.stamp.sec for message in detections} == {
        1,
        3,
    }


def test_implausible_output_is_withheld_and_reported(robot, tmp_path):
    rows = planted.yolov8()
    no_sizes = {"output0": -rows * (np.arange(rows.shape[1]) // 2 == 1)[:, None]}
    model = planted_model(tmp_path / "m.onnx", {"output0": rows}, poison=no_sizes)
    robot.start(model=str(model), queue="all")
    camera, detections, white = robot.camera(), robot.listen(), PICTURE[:, :480] | 255
    robot.ask(camera, image_message(PICTURE, stamp=1), detections)
    status, values = robot.status(
        "camera",
        lambda status, _: camera.publish(image_message(white)) or "implausible" in status.message,
    )
    assert status.level == status.WARN and "no area" in status.message
    assert int(values["implausible"]) and robot.log.count("yolo_trt describe") == 1
    assert {array.header.stamp.sec for array in detections} == {1}


@pytest.mark.parametrize("transport", ["auto", "compressed"])
def test_compressed_images_may_come_under_any_name(robot, transport):
    robot.start(topic="jpeg", transport=transport)
    detections = robot.listen()
    message = CompressedImage(format="jpeg", data=cv2.imencode(".jpg", PICTURE)[1].tobytes())
    camera = robot.camera("jpeg", message_type=CompressedImage)
    assert len(robot.ask(camera, message, detections).detections) == 3
    if transport == "auto":
        robot.node.destroy_publisher(camera)
        assert robot.ask(
            robot.camera("jpeg"), image_message(PICTURE, stamp=1), detections
        ).detections


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_under_load_gives_exit_code_0(robot, number):
    robot.start()
    camera, message = robot.camera(), image_message(PICTURE)
    overlays = robot.listen("yolo/overlay", Image)
    robot.until(lambda: len(overlays) > 10, meanwhile=lambda: camera.publish(message))
    robot.process.send_signal(number)
    deadline = time.monotonic() + 30
    while robot.process.poll() is None and time.monotonic() < deadline:
        camera.publish(message)
        robot.spin(0.005)
    assert robot.process.poll() == 0
    assert all("[INFO]" in line for line in robot.log.splitlines()), robot.log


# A trap instruction in a kernel is a real error that sticks to the context.
TRAPPING = """
import sys
from yolo_trt_ros.runners.cuda import launcher
from yolo_trt_ros.ros.main import main

source = launcher.program_source
line = "float rgb[3] = {PAD, PAD, PAD};"
launcher.program_source = lambda *a: source(*a).replace(line, line + " if (job.width == 66) __trap();")
sys.exit(main())
"""


@pytest.mark.gpu
def test_a_cuda_error_ends_the_process_so_that_launch_can_respawn_it(robot):
    robot.start(program=("-c", TRAPPING))
    camera = robot.camera()
    robot.ask(camera, image_message(PICTURE), robot.listen())
    camera.publish(image_message(PICTURE[:, :66]))
    assert robot.process.wait(30) == 3
    assert "CUDA failed" in robot.log and "respawn" in robot.log


@pytest.mark.parametrize(("heading", "name"), [("/**", "clases"), ("/**/yolo", "confidence")])
def test_an_unknown_parameter_that_is_meant_for_us_stops_the_start(robot, tmp_path, heading, name):
    (tmp_path / "more.yaml").write_text(f"{heading}:\n  ros__parameters:\n    {name}: x\n")
    robot.start("--params-file", tmp_path / "more.yaml")
    assert robot.process.wait(60) == 2 and f"unknown parameter '{name}'" in robot.log
