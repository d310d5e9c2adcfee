"""QoS, queues, rates and threads."""

import signal
import time
from collections import Counter

import cv2
import numpy as np
import pytest
from rclpy.qos import ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from vision_msgs.msg import Detection3DArray

from support.graphs import with_fixed_batch
from support.ros import image_message, seconds
from yolo_trt_ros.core.compat import zip_equal
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene

pytestmark = pytest.mark.slow

PICTURE = moving_scene(1, 320, 240).picture
# The real node around a slower model. It says when each frame was taken up.
SLOWED = """
import sys, time
from yolo_trt_ros.runners.cpu.runner import CpuRunner
from yolo_trt_ros.ros.main import main

submit = CpuRunner.submit
def slowly(*arguments):
    print("started", time.time(), len(arguments[1]), flush=True)
    time.sleep(0.1)
    return submit(*arguments)
CpuRunner.submit = slowly
sys.exit(main())
"""


def settled_counts(robot, at_least=1, camera="camera"):
    """The camera's counts, once every frame that it received is accounted for."""
    fates = ("processed", "dropped", "rate limited")
    _, values = robot.status(
        camera, lambda _, v: at_least <= int(v["received"]) == sum(int(v[fate]) for fate in fates)
    )
    return Counter({name: int(values[name]) for name in ("received", *fates)})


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
    # Small pictures, and not every one is asked for: on a busy machine DDS itself loses a few.
    for _ in range(180):
        camera.publish(image_message(PICTURE[::4, ::4], stamp=time.time()))
        robot.spin(1 / 60)
    robot.spin(1)
    counts = settled_counts(robot, at_least=150)
    robot.until(lambda: len(detections) >= counts["processed"] - 1, 20)
    assert counts["dropped"] > 100
    starts = [
        float(line.split()[1]) for line in robot.log.splitlines() if line.startswith("started")
    ]
    ages = np.subtract(starts[-15:], [seconds(message) for message in detections[-15:]])
    # Younger than one model time when taken up, so under two when published.
    assert 0 < np.median(ages) < np.median(np.diff(starts))
    for stamp in range(1, 5):
        camera.publish(image_message(PICTURE, stamp=stamp))
        robot.spin(0.01)
    robot.until(lambda: seconds(detections[-1]) == 4, 20)


def test_queue_all_reports_an_overflow_as_an_error(robot):
    robot.start(program=("-c", SLOWED), backend="onnxruntime", queue="all", queue_size=3)
    camera = robot.camera(depth=30)
    for index in range(20):
        camera.publish(image_message(PICTURE, stamp=index))
        robot.spin(0.005)
    status, values = robot.status("camera", lambda status, _: status.level == status.ERROR)
    assert "overflowed its 3 frames" in status.message and int(values["overflowed"]) > 0
    assert robot.log.count("[ERROR]") == 1


def test_max_rate_lets_only_so_many_frames_pass_and_changes_live(robot):
    def send_and_count(count):
        """With `queue: all` nothing is dropped, so only the limit can hold a frame back."""
        before, started = settled_counts(robot), time.monotonic()
        for index in range(count):
            camera.publish(image_message(PICTURE, stamp=index))
            robot.spin(1 / 30)
        took = time.monotonic() - started
        return settled_counts(robot, before["received"] + count) - before, took

    robot.start(max_rate=2, queue="all")
    camera = robot.camera(depth=100)
    robot.ask(camera, image_message(PICTURE), robot.listen())
    counts, took = send_and_count(60)
    assert 3 <= counts["processed"] <= 2 * took + 2 and counts["rate limited"] >= 30
    assert robot.set("max_rate", 0).successful
    assert send_and_count(10)[0] == {"received": 10, "processed": 10}


# The real node, in which one function says that it was called and then never returns.
STALLED = """
import sys, threading
from yolo_trt_ros.ros.main import main
import {module} as module

plain = module.{function}
def stall(*arguments):
    if not ({condition}):
        return plain(*arguments)
    print("stalled", flush=True)
    threading.Event().wait()
module.{function} = stall
sys.exit(main())
"""


def stalled(module, function, condition="True"):
    script = STALLED.format(module=f"yolo_trt_ros.{module}", function=function, condition=condition)
    return "-c", script


def send_until_stalled(robot, *publishers_and_messages):
    def send():
        for publisher, message in publishers_and_messages:
            publisher.publish(message)
        robot.spin(0.2)

    robot.until(lambda: "stalled" in robot.log, 40, send)


@pytest.mark.parametrize(
    "program",
    [
        stalled("pipeline.overlay", "draw_overlay"),
        stalled("ros.publishers", "publish", "arguments[0].topic_name.endswith('overlay')"),
    ],
    ids=["drawing", "a subscriber that takes nothing"],
)
def test_a_stalled_overlay_holds_no_detection_up(robot, program):
    robot.start(program=program)
    camera, detections = robot.camera(), robot.listen()
    robot.listen("yolo/overlay", Image)
    send_until_stalled(robot, (camera, image_message(PICTURE)))
    for index in range(1, 6):
        robot.ask(camera, image_message(PICTURE, stamp=index), detections)


@pytest.mark.parametrize(
    "program",
    [
        stalled("io.image_message", "decode_message"),
        stalled("pipeline.tracking.tracker", "Tracker.identify", "arguments[5] == 0"),
        stalled("pipeline.spatial.rig", "locate"),
        stalled("ros.publishers", "publish", "'/slow/det' in arguments[0].topic_name"),
    ],
    ids=["decoding", "tracking", "3D", "publishing"],
)
def test_one_cameras_work_delays_no_other_camera(robot, program):
    robot.start(program=program, cameras=["slow", "fast"], slow={"depth_topic": "d"}, tracking=True)
    jpeg = CompressedImage(format="jpeg", data=cv2.imencode(".jpg", PICTURE)[1].tobytes())
    info = CameraInfo(
        width=320, height=240, k=[300.0, 0.0, 160.0, 0.0, 300.0, 120.0, 0.0, 0.0, 1.0]
    )
    robot.listen("yolo/slow/detections_3d", Detection3DArray)
    send_until_stalled(
        robot,
        (robot.camera("slow/camera_info", message_type=CameraInfo), info),
        (robot.camera("d"), image_message(np.ones((240, 320), np.float32), "32FC1")),
        (robot.camera("slow/image/compressed", message_type=CompressedImage), jpeg),
    )
    camera, detections = robot.camera("fast/image"), robot.listen("yolo/fast/detections")
    for index in range(1, 4):
        assert robot.ask(camera, image_message(PICTURE, stamp=index), detections).detections


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_node_even_if_inference_is_stuck(robot, number):
    robot.start(program=stalled("runners.cpu.runner", "CpuRunner.submit"), backend="onnxruntime")
    send_until_stalled(robot, (robot.camera(), image_message(PICTURE)))
    assert robot.stop(number) == 0 and "did not stop" in robot.log


def test_a_frame_that_waits_behind_other_cameras_gives_its_place_to_a_newer_one(robot):
    names = ["a", "b", "c", "d"]
    robot.start(program=("-c", SLOWED), backend="onnxruntime", cameras=names)
    cameras = [robot.camera(f"{name}/image") for name in names]
    inboxes = [robot.listen(f"yolo/{name}/detections") for name in names]
    for _ in range(150):
        for camera in cameras:
            camera.publish(image_message(PICTURE[::4, ::4], stamp=time.time()))
        robot.spin(1 / 40)
    for name, inbox in zip_equal(names, inboxes):
        values = robot.status(f"camera {name}")[1]
        # Otherwise each would wait for three runs of 100 ms.
        assert float(values["latency queue (ms)"]) < 150
        stamps = [seconds(message) for message in inbox]
        assert len(stamps) > 4 and stamps == sorted(set(stamps))
    counts = settled_counts(robot, camera="camera a")
    assert counts["dropped"] > 100


def test_cameras_that_share_batches_have_their_next_frames_ready(robot, tmp_path):
    model = with_fixed_batch(SAMPLE_MODEL, tmp_path / "four.onnx", 4)
    names = ["a", "b", "c", "d"]
    robot.start(program=("-c", SLOWED), backend="onnxruntime", cameras=names, model=str(model))
    cameras = [robot.camera(f"{name}/image") for name in names]
    detections = robot.listen("yolo/a/detections")
    for index in range(120):
        for camera in cameras:
            camera.publish(image_message(PICTURE[::4, ::4], stamp=index))
        robot.spin(1 / 40)
    robot.until(lambda: seconds(detections[-1]) == 119, 20)
    stamps = [seconds(message) for message in detections]
    assert stamps == sorted(set(stamps)) and settled_counts(robot, camera="camera a")["dropped"]
    # Otherwise the cameras fall into two groups, each of which misses the other's batch.
    sizes = [int(line.split()[2]) for line in robot.log.splitlines() if line.startswith("started")]
    assert np.median(sizes) == 4


SPYING = """
import sys
from yolo_trt_ros.detector.scheduler import Scheduler
from yolo_trt_ros.pipeline import overlay
from yolo_trt_ros.ros.main import main

submit, draw = Scheduler.submit, overlay.draw_overlay
Scheduler.submit = lambda self, r: print("masks", r[0].masks, flush=True) or submit(self, r)
overlay.draw_overlay = lambda *arguments: print("drawn", flush=True) or draw(*arguments)
sys.exit(main())
"""


def test_masks_and_overlays_are_not_made_while_nobody_subscribes(robot):
    robot.start(program=("-c", SPYING))
    camera, detections = robot.camera(), robot.listen()
    robot.ask(camera, image_message(PICTURE), detections)
    assert "masks False" in robot.log and "masks True" not in robot.log
    robot.ask(camera, image_message(PICTURE, stamp=1), robot.listen("yolo/class_mask", Image))
    assert "masks True" in robot.log and "drawn" not in robot.log
    robot.ask(camera, image_message(PICTURE, stamp=2), robot.listen("yolo/overlay", Image))
    assert "drawn" in robot.log
