"""Set-ups that would give a wrong place get the right one, or none and the cause."""

import numpy as np
import pytest

from support.bags import read_results, rosbags, serialised, store, write_messages
from support.locating import Locating, xyz
from support.sensor_messages import cloud_message, info_message, tf_message
from support.world import OPTICAL, Block, camera_rays, cast, pose, result_of, sweep
from yolo_trt_ros.models.classes import selection_for
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import Shape, render
from yolo_trt_ros.settings.config import from_parameters

# 2 m ahead, and 0.64 m to the right.
BALL = render([Shape(0, (480, 240), 50, (40, 40, 230), 2.0)])
RESULT = result_of(np.uint16(BALL.masks[0]), 1)


def saw(robot, depth=BALL.depth, stamp=1.0, frame="camera"):
    robot.depth(depth, stamp, frame)
    robot.image(RESULT, stamp)
    robot.locator.end()
    return robot


def assert_refused(robot, words):
    assert not robot.arrays and words in robot.faults[0]


@pytest.mark.parametrize("first_run", [0.6, 1.5, 8])
@pytest.mark.parametrize(
    "order", ["image depth tf", "tf image depth", "depth image tf", "tf depth image"]
)
@pytest.mark.slow
def test_after_the_clock_jumps_back_nothing_of_the_earlier_run_is_used(first_run, order):
    robot = Locating(target_frame="odom")
    for x, depth, seconds in ((0, BALL.depth + 1, first_run), (50, BALL.depth, 1)):
        robot.arrays.clear()
        for stamp in np.arange(0.1, seconds, 0.1) + x * 1e-5:
            link = ("odom", "camera", pose(x) @ OPTICAL)
            for step in order.split():
                if step == "tf":
                    robot.tf(link, stamp=stamp - 0.03), robot.tf(link, stamp=stamp + 0.02)
                else:
                    robot.image(RESULT, stamp) if step == "image" else robot.depth(depth, stamp)
    places = [array.detections[0].bbox.center.position.x for array in robot.arrays]
    assert len(places) >= 8 and places == pytest.approx([52] * len(places), abs=0.03)


@pytest.mark.parametrize("pitch", [0, 40])
def test_a_body_frame_is_refused_until_it_is_named(pitch):
    body, robots = (
        pose(z=0.5, pitch=pitch),
        [Locating(target_frame="odom", optical_frame=choice) for choice in ("auto", False)],
    )
    for robot in robots:
        robot.tf(("odom", "camera", body))
        saw(robot)
    assert_refused(robots[0], "`optical_frame: false`")
    assert robots[1].centres[0] == pytest.approx((body @ (2, -0.64, 0, 1))[:3], abs=0.03)


@pytest.mark.parametrize("link", [("base_link", "camera", pose()), ("camera", "lens", OPTICAL)])
def test_tf_shows_a_body_frame_without_a_target_frame_too(link):
    unnamed, named = Locating(), Locating(optical_frame=False)
    unnamed.tf(link)
    assert_refused(saw(unnamed), "no optical frame")
    assert saw(named).centres[0] == pytest.approx((2, -0.64, 0), abs=0.03)


@pytest.mark.parametrize("pitch", [-60, 0, 90])
@pytest.mark.parametrize("roll", [0, 2])
def test_an_optical_frame_is_taken_however_it_is_tilted(pitch, roll):
    robot = Locating(target_frame="odom")
    robot.tf(("odom", "camera", pose(pitch=pitch) @ OPTICAL @ pose(yaw=90 * roll)))
    assert len(saw(robot).centres) == 1


@pytest.mark.parametrize(
    ("k", "is_refused"),
    [
        ((277, 277, 160.5, 120.5), True),
        ((1000, 1000, 640, 360), True),
        ((500, 500, 345, 221), False),
        ((500, 500, 320, 60), False),  # its top is cut off
    ],
)
def test_intrinsics_of_another_resolution(k, is_refused):
    robot = saw(Locating(info_message(k=k)))
    assert_refused(robot, "but its intrinsics for about") if is_refused else robot.centres


def test_the_largest_count_is_no_depth():
    robot, counts = Locating(), np.where(BALL.masks[0], 65535, 6000).astype(np.uint16)
    robot.locator.add_measurement(False, serialised(counts, 1.0, encoding="16UC1"))
    robot.image(RESULT)
    assert robot.boxes == []


def test_depth_in_another_unit_is_refused_until_that_is_named():
    assert_refused(saw(Locating(), BALL.depth * 1000), "set depth_unit")
    assert saw(Locating(depth_unit=0.001), BALL.depth * 1000).centres[0, 2] == pytest.approx(2)
    assert saw(Locating(), np.where(BALL.masks[0], 2, 1000)).centres[0, 2] == pytest.approx(2)
    robot = Locating()
    robot.locator.add_measurement(False, serialised(np.uint16(BALL.depth), 1.0, encoding="16UC1"))
    robot.image(RESULT)
    assert_refused(robot, "set depth_unit")


@pytest.mark.parametrize("has_info", [False, True])
def test_depth_in_another_frame_is_registered_or_refused(cli, tmp_path, has_info):
    shifted = render([Shape(0, (480 - 500 * 0.2 / 2, 240), 50, (40, 40, 230), 2.0)])
    sent = [
        ("/tf_static", "TFMessage", 1, tf_message(0, ("camera", "sensor", pose(0.2)))),
        ("/rgb/camera_info", "CameraInfo", 1, info_message()),
        *[("/depth/camera_info", "CameraInfo", 1, info_message(frame="sensor"))] * has_info,
        (
            "/depth/image",
            "Image",
            2,
            serialised(shifted.depth, 2, encoding="32FC1", frame_id="sensor"),
        ),
        ("/rgb/image", "Image", 3, serialised(BALL.picture, 2)),
    ]
    (params := tmp_path / "p.yaml").write_text(
        "/**: {ros__parameters: {topic: /rgb/image, depth_topic: /depth/image}}"
    )
    bag, out = write_messages(tmp_path / "in", sent), tmp_path / "out"
    errors = cli("replay", SAMPLE_MODEL, bag, "--params-file", params, "-o", out)[2]
    arrays = read_results(out, "/yolo/detections_3d")
    if has_info:
        assert xyz(arrays[0].detections[0].bbox.center.position) == pytest.approx(
            (0.64, 0, 2), abs=0.03
        )
    else:
        assert not arrays and "set depth_camera_info_topic" in errors


@pytest.mark.parametrize(
    ("topic", "is_rectified"),
    [
        ("/cam/image_undistorted", True),
        ("/raw_data/imageRect/compressed", True),
        ("/depth/image_rect_raw", True),
        ("/direct/image_raw", False),
        ("/rect/image_unrectified", False),
        ("/cam/image_color", False),
        ("/cam/image_corrected", None),
        ("/cam/image", None),
    ],
)
def test_whole_words_say_whether_an_image_is_rectified(topic, is_rectified):
    robot = saw(Locating(info_message(d=(-0.3, 0.1, 0, 0, 0), p=(400, 400, 320, 240)), topic=topic))
    if is_rectified is None:
        assert_refused(robot, "set `rectified`")
        assert len(saw(Locating(info_message(d=(0.001, 0, 0, 0, 0)), topic=topic)).centres) == 1
    else:
        assert robot.centres[0, 0] == pytest.approx(0.8 if is_rectified else 0.66, abs=0.02)


@pytest.mark.parametrize("target", ["", "base_link"])
@pytest.mark.parametrize("fixed", ["odom", "robot/earth"])
def test_the_robots_motion_is_made_up_for_wherever_tf_has_a_fixed_frame(target, fixed):
    robot, crate = (
        Locating(cloud_topic="/points", target_frame=target, builtin_sizes=False),
        [Block((5.35, 0, 1), (0.5, 1, 1))],
    )
    robot.tf(("base_link", "camera", OPTICAL), ("base_link", "lidar", pose()))
    robot.tf((fixed, "base_link", pose(0, 0, 1)), stamp=1.0)
    robot.tf((fixed, "base_link", pose(1.1, 0, 1)), stamp=1.11)
    robot.locator.add_measurement(False, cloud_message(sweep(crate, pose(z=1)), 1.0))
    robot.image(result_of(cast(crate, pose(1.1, 0, 1) @ OPTICAL, camera_rays())[1], 1), 1.11)
    robot.locator.end()
    assert robot.centres[0, 0 if target else 2] == pytest.approx(4, abs=0.03)


@pytest.mark.parametrize("rotate", [0, 90, 180, 270])
def test_a_turned_camera_has_its_objects_upright(rotate):
    robot = saw(Locating(rotate=rotate, object_sizes=["crate=0.5x0.5x1.8"]))
    assert xyz(robot.boxes[0].size).argmax() == (0 if rotate % 180 else 1)
    assert sorted(xyz(robot.boxes[0].size)) == pytest.approx((0.5, 0.5, 1.8), abs=0.05)


def test_a_livox_topic_is_named_with_the_drivers_mode(cli, tmp_path):
    name = "livox_ros_driver2/msg/CustomMsg"
    store().register(rosbags("typesys").get_types_from_msg("uint32 point_num", name))
    with rosbags("rosbag2").Writer(tmp_path / "in", version=8) as writer:
        for topic, kind in (("/livox/lidar", name), ("/image", "sensor_msgs/msg/Image")):
            writer.write(writer.add_connection(topic, kind, typestore=store()), 1, bytes(8))
    (params := tmp_path / "p.yaml").write_text(
        "/**: {ros__parameters: {cloud_topic: /livox/lidar}}"
    )
    code, _, errors = cli(
        "replay", SAMPLE_MODEL, tmp_path / "in", "--params-file", params, "-o", tmp_path / "out"
    )
    assert code == 2 and name in errors and "xfer_format 0" in errors


def test_a_misspelt_class_among_the_sizes_is_refused():
    values = from_parameters({"object_sizes": ["Crates=1x1"]})
    with pytest.raises(ValueError, match="did you mean 'crate'"):
        selection_for(values, ["ball", "crate"])
    selection_for(values, ["person"])
