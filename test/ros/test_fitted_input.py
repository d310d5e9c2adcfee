"""The node fits the model's input, which is 256x192, to its cameras."""

import numpy as np
import pytest

from support.ros import boxes_of, image_message
from yolo_trt_ros import Detector
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene

pytestmark = pytest.mark.slow
FULL = moving_scene(0.4).picture
WIDE, TALL = FULL[80:400], FULL[:, 160:480]


def assert_ran_at(size, found, picture):
    (expected,) = Detector(SAMPLE_MODEL, input_size=size).detect([picture])
    assert len(expected) and np.allclose(boxes_of(found), expected.boxes, atol=0.01)


def test_the_first_frame_decides_and_a_taller_one_waits_for_a_larger_input(robot, tmp_path):
    robot.start(cache_dir=str(tmp_path))
    camera, results = robot.camera(), robot.listen()
    robot.spin(1)
    for count, (picture, size) in enumerate([(WIDE, "256x128"), (TALL, "256x192")]):
        camera.publish(image_message(picture, stamp=count))  # only once, so it must be kept
        robot.until(lambda count=count: results[count:], 60)
        assert_ran_at(size, results[count], picture)
        robot.status("model", lambda _, values, size=size: values.get("input size") == size)
    assert robot.log.count("is fitted to the camera") == 1


def test_a_new_model_is_fitted_before_it_takes_over(robot):
    robot.start(input_size="model")
    camera, results = robot.camera(), robot.listen()
    assert_ran_at("model", robot.ask(camera, image_message(WIDE), results), WIDE)
    assert robot.set("input_size", "").successful
    robot.until(lambda: "now running" in robot.log)
    assert_ran_at("256x128", robot.ask(camera, image_message(WIDE, stamp=1), results), WIDE)


def test_two_cameras_that_need_the_whole_input_between_them_both_run(robot):
    robot.start(cameras=["a", "b"])
    cameras = [(robot.camera(f"{n}/image"), robot.listen(f"yolo/{n}/detections")) for n in "ab"]
    robot.spin(1)
    for (camera, _), picture in zip(cameras, (WIDE, TALL)):
        camera.publish(image_message(picture))
    robot.until(lambda: all(results for _, results in cameras), 60)
    robot.status("model", lambda _, values: values.get("input size") == "256x192")
    assert_ran_at(
        "model", robot.ask(cameras[0][0], image_message(WIDE, stamp=1), cameras[0][1]), WIDE
    )
