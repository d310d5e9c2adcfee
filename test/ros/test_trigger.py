"""`on_demand` and ~/trigger."""

import itertools
import time

import numpy as np
import pytest
from sensor_msgs.msg import CameraInfo
from std_srvs.srv import SetBool, Trigger

from support.ros import image_message, seconds
from yolo_trt_ros.sample.scene import moving_scene

pytestmark = pytest.mark.slow

PICTURE = moving_scene(1, 320, 240).picture


def call_while(robot, meanwhile, count=1):
    client = robot.node.create_client(Trigger, "yolo/trigger")
    robot.until(client.service_is_ready)
    robot.spin(0.3)
    futures = [client.call_async(Trigger.Request()) for _ in range(count)]
    robot.spin(0.3)
    robot.until(lambda: all(future.done() for future in futures), 30, meanwhile)
    return [(future.result().success, future.result().message) for future in futures]


def test_each_call_runs_one_fresh_frame_and_answers_with_its_stamp(robot):
    robot.start(on_demand=True)
    camera, arrays, stamps = robot.camera(), robot.listen(), itertools.count(1)

    def send(**fields):
        camera.publish(image_message(PICTURE, stamp=next(stamps) + 0.25, **fields))
        robot.spin(0.05)

    robot.status("camera")
    for _ in range(10):
        send()
    assert int(robot.status("camera")[1]["received"]) > 0 and not arrays
    assert call_while(robot, send, count=2) == [(True, "11.250000000")] * 2

    # A bad frame is passed over.
    heights = itertools.chain([999], itertools.repeat(240))
    ((success, stamp),) = call_while(robot, lambda: send(height=next(heights)))
    for _ in range(10):
        send()
    assert success and [seconds(array) for array in arrays] == [11.25, float(stamp)]
    assert [len(array.detections) for array in arrays] == [3, 3]


def test_a_silent_camera_or_a_paused_node_is_named(robot):
    robot.start(on_demand=True, cameras=["front", "rear"])
    cameras = [robot.camera(f"{name}/image") for name in ("front", "rear")]

    def send(count):
        for stamp, camera in enumerate(cameras[:count], 7):
            camera.publish(image_message(PICTURE, stamp=stamp))
        robot.spin(0.05)

    assert call_while(robot, lambda: send(2)) == [(True, "front 7.000000000, rear 8.000000000")]
    ((success, message),) = call_while(robot, lambda: send(1))
    assert not success and f"no usable image came on {robot.namespace}/rear/image within" in message
    robot.call(SetBool, "yolo/enable", data=False)
    assert call_while(robot, lambda: send(2)) == [(False, "the node is disabled; call ~/enable")]


def test_a_late_camera_answers_with_a_frame_from_after_the_call(robot):
    robot.start(on_demand=True)
    camera, arrays = robot.camera(), robot.listen()

    def send():
        camera.publish(image_message(PICTURE, stamp=time.time() - 2))
        robot.spin(0.05)

    robot.status("camera")
    called = time.time()
    ((success, stamp),) = call_while(robot, send)
    robot.until(lambda: arrays)
    assert success and float(stamp) >= called and len(arrays) == 1


def test_a_trigger_fails_with_the_cause_until_there_is_3d(robot):
    robot.start(on_demand=True, depth_topic="depth")
    camera, info, stamps = (
        robot.camera(),
        robot.camera("camera_info", message_type=CameraInfo),
        itertools.count(1),
    )
    depths = []

    def send():
        info.publish(
            CameraInfo(
                width=320, height=240, k=[300.0, 0.0, 160.0, 0.0, 300.0, 120.0, 0.0, 0.0, 1.0]
            )
        )
        stamp = next(stamps)
        for depth in depths:
            depth.publish(image_message(np.full((240, 320), 2, np.float32), "32FC1", stamp))
        camera.publish(image_message(PICTURE, stamp=stamp))
        robot.spin(0.1)

    ((success, message),) = call_while(robot, send)
    assert not success and "no 3D" in message and "has no publisher" in message
    status = robot.status("camera", lambda status, _: send() or "no 3D" in status.message)[0]
    assert status.level == status.WARN
    depths.append(robot.camera("depth"))
    assert call_while(robot, send)[0][0]
