"""QoS, queues and rates."""

import time

import numpy as np
from rclpy.qos import ReliabilityPolicy
from sensor_msgs.msg import Image

from support.bags import read_results, write_bag
from support.ros import boxes_of, image_message, labels_of, seconds
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene

PICTURE = moving_scene(1, 320, 240).picture
# The real node around a slower model. It says when each frame was taken up.
SLOWED = """
import sys, time
from yolo_trt_ros.runners.cpu.runner import CpuRunner
from yolo_trt_ros.ros.main import main

submit = CpuRunner.submit
def slowly(*arguments):
    print("started", time.time(), flush=True)
    time.sleep(0.1)
    return submit(*arguments)
CpuRunner.submit = slowly
sys.exit(main())
"""


def input_reliability(robot):
    readers = robot.node.get_subscriptions_info_by_topic(f"{robot.namespace}/image")
    return [reader.qos_profile.reliability for reader in readers]


def test_the_subscription_follows_its_publishers(robot):
    robot.start()
    reliable, detections = robot.camera(), robot.listen()
    robot.ask(reliable, image_message(PICTURE, stamp=1), detections)
    assert input_reliability(robot) == [ReliabilityPolicy.RELIABLE]
    late = robot.camera(reliable=False)
    robot.ask(late, image_message(PICTURE, stamp=2), detections)
    robot.ask(reliable, image_message(PICTURE, stamp=3), detections)
    robot.node.destroy_publisher(late)
    robot.until(lambda: input_reliability(robot) == [ReliabilityPolicy.RELIABLE], 20)
    robot.ask(reliable, image_message(PICTURE, stamp=4), detections)


def test_the_standard_qos_overrides_win(robot):
    image, output = f"{robot.namespace}/image", f"{robot.namespace}/yolo/detections"
    robot.start(
        qos_overrides={
            image: {"subscription": {"reliability": "best_effort"}},
            output: {"publisher": {"reliability": "best_effort"}},
        }
    )
    robot.camera()
    assert robot.until(lambda: input_reliability(robot)) == [ReliabilityPolicy.BEST_EFFORT]
    (writer,) = robot.until(lambda: robot.node.get_publishers_info_by_topic(output))
    assert writer.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT


def test_no_1080p_frame_of_a_reliable_publisher_is_lost(robot):
    robot.start(queue="all")
    camera, detections = robot.camera(depth=40), robot.listen()
    picture = moving_scene(0, 1920, 1080).picture
    robot.ask(camera, image_message(picture, stamp=999), detections)
    for index in range(30):
        camera.publish(image_message(picture, stamp=index))
        robot.spin(1 / 30)
    robot.until(lambda: seconds(detections[-1]) == 29, 90)
    assert [seconds(message) for message in detections[-30:]] == list(range(30))


def test_a_fast_camera_and_a_slow_model_use_the_newest_frame(robot):
    robot.start(program=("-c", SLOWED), backend="onnxruntime")
    camera, detections = robot.camera(), robot.listen()
    robot.ask(camera, image_message(PICTURE), detections)
    for _ in range(180):
        camera.publish(image_message(PICTURE, stamp=time.time()))
        robot.spin(1 / 60)
    _, values = robot.status(
        "camera", lambda _, v: int(v["received"]) == int(v["dropped"]) + int(v["processed"]) > 180
    )
    robot.until(lambda: len(detections) >= int(values["processed"]) - 1, 20)
    assert int(values["dropped"]) > 100
    starts = [
        float(line.split()[1]) for line in robot.log.splitlines() if line.startswith("started")
    ]
    ages = np.subtract(starts[-15:], [seconds(message) for message in detections[-15:]])
    # Younger than one model time when taken up, so under two when published.
    assert 0 < np.median(ages) < np.median(np.diff(starts))


def test_queue_all_reports_an_overflow_as_an_error(robot):
    robot.start(program=("-c", SLOWED), backend="onnxruntime", queue="all", queue_size=3)
    camera = robot.camera(depth=30)
    for index in range(20):
        camera.publish(image_message(PICTURE, stamp=index))
        robot.spin(0.005)
    status, values = robot.status("camera", lambda status, _: status.level == status.ERROR)
    assert "overflowed its 3 frames" in status.message and int(values["overflowed"]) > 0
    assert robot.log.count("[ERROR]") == 1


def test_a_rate_limit(robot):
    robot.start(max_rate=5)
    camera, detections = robot.camera(), robot.listen()
    robot.ask(camera, image_message(PICTURE), detections)
    detections.clear()
    started = time.monotonic()
    for index in range(60):
        camera.publish(image_message(PICTURE, stamp=1 + index))
        robot.spin(1 / 30)
    assert 3 <= len(detections) <= 5 * (time.monotonic() - started) + 2


def test_a_stalled_overlay_holds_no_detection_up(robot):
    stalled = "import sys, threading, yolo_trt_ros.ros.camera as c, yolo_trt_ros.ros.main as m\n"
    stalled += "c.draw_overlay = lambda *_: threading.Event().wait(); sys.exit(m.main())"
    robot.start(program=("-c", stalled))
    camera, detections, overlays = (
        robot.camera(),
        robot.listen(),
        robot.listen("yolo/overlay", Image),
    )
    for index in range(10):
        robot.ask(camera, image_message(PICTURE, stamp=index), detections)
    assert overlays == []
    robot.process.kill()
    robot.process.wait()


def test_masks_and_overlays_are_not_made_while_nobody_subscribes(robot):
    spy = "import sys, yolo_trt_ros.inference.detector as d, yolo_trt_ros.ros.main as m, yolo_trt_ros.core.result as r\n"
    spy += "init = r.Result.__init__\n"
    spy += "r.Result.__init__ = lambda *a, **k: print('masks', k['mask_source'] is not None, flush=True) or init(*a, **k)\nsys.exit(m.main())"
    robot.start(program=("-c", spy))
    camera, detections = robot.camera(), robot.listen()
    robot.ask(camera, image_message(PICTURE), detections)
    assert "masks False" in robot.log and "masks True" not in robot.log
    robot.ask(camera, image_message(PICTURE, stamp=1), robot.listen("yolo/class_mask", Image))
    assert "masks True" in robot.log


def test_the_live_node_and_replay_give_the_same_detections(robot, cli, tmp_path):
    from rosbags.rosbag2 import Reader

    bag = write_bag(tmp_path / "in", [moving_scene(k / 10, 320, 240).picture for k in range(40)])
    assert (
        cli("replay", SAMPLE_MODEL, bag, "-o", tmp_path / "out", "--tracking", "--threads", 1)[0]
        == 0
    )
    robot.start(queue="all", tracking=True, use_sim_time=True)
    camera, detections = robot.camera(depth=100), robot.listen()
    robot.spin(1)
    with Reader(bag) as reader:
        for _, _, message in reader.messages():
            camera.publish(bytes(message))
    robot.until(lambda: len(detections) == 40, 60)
    for live, replayed in zip(detections, read_results(tmp_path / "out"), strict=True):
        assert (seconds(live), labels_of(live)) == (seconds(replayed), labels_of(replayed))
        assert [d.id for d in live.detections] == [d.id for d in replayed.detections]
        np.testing.assert_array_equal(boxes_of(live), boxes_of(replayed))
    # The bag loops: its stamps jump back, and the objects are new ones.
    again = robot.ask(
        camera, image_message(moving_scene(0, 320, 240).picture, stamp=99), detections
    )
    assert sorted(d.id for d in again.detections) == ["4", "5", "6"]
