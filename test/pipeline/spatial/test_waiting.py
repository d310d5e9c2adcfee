"""Which measurement an image gets, and what is said when it gets none."""

import tracemalloc

import numpy as np
import pytest

from support.bags import serialised
from support.locating import Locating
from support.sensor_messages import cloud_message, info_message
from support.world import pose, result_of

INFO = {"size": (64, 48), "k": (50, 50, 32, 24)}
RESULT = result_of(np.ones((48, 64), np.uint16), 1)


def robot_with(**given):
    return Locating(info_message(**INFO), **given)


def wall(metres=2.0):
    return np.full((48, 64), metres)


def distances(robot):
    return [array.detections[0].bbox.center.position.z for array in robot.arrays]


def play(robot, offset=0.0, late=0, count=40):
    """At 10 Hz. Each depth is 0.1 m further, and comes `late` frames after its image."""
    for index in range(count + late):
        if index < count:
            robot.image(RESULT, 100 + index / 10)
        if index >= late:
            robot.depth(wall(2 + (index - late) / 10), 100 + (index - late) / 10 + offset)
    return robot


def test_with_every_stamp_zero_the_newest_depth_is_used():
    robot = robot_with()
    for index in range(40):
        robot.depth(wall(2 + index / 10), 0)
        robot.image(RESULT, 0)
    assert distances(robot) == pytest.approx(2 + np.arange(40) / 10)


@pytest.mark.parametrize(("offset", "late"), [(0, 8), (0, 29), (0.015, 0), (-0.015, 3)])
def test_late_depth_still_finds_its_image(offset, late):
    robot = play(robot_with(), offset, late)
    robot.locator.end()
    assert distances(robot) == pytest.approx(2 + np.arange(40) / 10) and not robot.faults


@pytest.mark.parametrize(
    ("offset", "late", "cause"),
    [
        (1000, 0, "1000 s or more after the image, so it is on another clock"),
        (-90, 0, "s or more before the image, so it is on another clock"),
        (0.03, 0, "is 0.030 s from the image, and 0.02 s are allowed"),
        (0, 35, "comes too late"),
    ],
)
def test_each_way_to_miss_the_depth_has_its_own_message(offset, late, cause):
    assert any(cause in fault for fault in play(robot_with(), offset, late).faults)


@pytest.mark.parametrize(
    ("has_publisher", "frames", "cause"),
    [(False, 0, "has no publisher"), (True, 0, "has come yet"), (True, 3, "sensor has stopped")],
)
def test_so_has_each_way_for_depth_not_to_come(has_publisher, frames, cause):
    robot = play(robot_with(), count=frames)
    robot.locator.pairing.has_publisher = has_publisher
    for index in range(31):
        robot.image(RESULT, 101 + index / 10)
    assert len(robot.faults) == 1 and cause in robot.faults[0]


@pytest.mark.parametrize(
    ("links", "stamps", "cause"),
    [
        ([], [], "/tf and /tf_static are silent"),
        ([("odom", "camra")], [None], "no frame 'camera' (did you mean 'camra'"),
        ([("odom", "base"), ("arm", "camera")], [None], "separate TF trees"),
        ([("base", "camera"), ("camera", "base")], [None], "a loop"),
        ([("odom", "camera")], [0.2, 0.5], "ends 0.500 s before the stamp"),
        ([("odom", "camera")], [1.5, 2], "begins 0.500 s after the stamp"),
    ],
)
def test_and_each_way_to_lack_a_transform(links, stamps, cause):
    robot = robot_with(target_frame="odom")
    for stamp in stamps:
        robot.tf(*((*link, pose()) for link in links), stamp=stamp)
    robot.depth(wall())
    robot.image(RESULT)
    robot.locator.end()
    assert not robot.arrays and len(robot.faults) == 1 and cause in robot.faults[0]


@pytest.mark.parametrize(
    ("info", "depth", "cause"),
    [
        ({"k": (0, 0, 0, 0)}, {}, "calibrate the camera"),
        ({"k": (np.nan, 50, 32, 24)}, {}, "calibrate the camera"),
        ({"size": (64, 32)}, {}, "describes 64x32 pixels but its image has 64x48"),
        ({"d": (0.1,), "model": "fov"}, {}, "the distortion model 'fov'"),
        ({}, {"width": 32, "height": 48}, "32x48 but the image is 64x48"),
        ({}, {"encoding": "rgba8"}, "the depth image is 'rgba8'"),
        ({}, {"height": 480}, "truncated"),
    ],
)
def test_and_each_unusable_message(info, depth, cause):
    robot = Locating(info_message(**{**INFO, **info}))
    message = serialised(np.float32(wall()), 1, **{"encoding": "32FC1", **depth})
    robot.locator.add_measurement(False, message)
    robot.image(RESULT)
    assert not robot.arrays and len(robot.faults) == 1 and cause in robot.faults[0]


def test_a_result_waits_for_its_transform_and_gets_it_interpolated():
    robot = robot_with(target_frame="odom", optical_frame=True)
    robot.tf(("odom", "camera", pose(z=0)), stamp=0.9)
    robot.depth(wall())
    robot.image(RESULT)
    assert not robot.arrays and robot.locator.awaits_transforms
    robot.tf(("odom", "camera", pose(z=4)), stamp=1.3)
    assert distances(robot) == pytest.approx([3], abs=0.01)
    assert not robot.locator.awaits_transforms


@pytest.mark.parametrize("wild", [2e9, 3, -5])
@pytest.mark.parametrize("victim", ["image", "depth", "tf"])
def test_one_wild_stamp_costs_at_most_its_own_frame(victim, wild):
    robot = robot_with(target_frame="odom", optical_frame=True)
    for index in range(12):
        stamps = dict.fromkeys(("image", "depth", "tf"), 100 + index / 10)
        stamps[victim] = wild if index == 5 else stamps[victim]
        robot.tf(("odom", "camera", pose()), stamp=stamps["tf"])
        robot.depth(wall(), stamps["depth"])
        robot.image(RESULT, stamps["image"])
    assert len(robot.arrays) >= 11


def test_a_camera_that_is_faster_than_its_lidar_gets_3d_for_every_frame():
    robot = robot_with(cloud_topic="/points")
    points = np.mgrid[-1:1:20j, -1:1:20j, 2:3].reshape(3, -1).T
    for index in range(30):
        if index % 3 == 0:
            cloud = cloud_message(points + (0, 0, index / 3), 100 + index / 30, "camera")
            robot.locator.add_measurement(False, cloud)
        robot.image(RESULT, 100 + index / 30)
    robot.locator.end()
    assert distances(robot) == pytest.approx(
        2 + np.minimum(np.round(np.arange(30) / 3), 9), abs=0.01
    )


@pytest.mark.slow
def test_what_waits_is_bounded():
    robot, sizes = robot_with(target_frame="nowhere"), []
    robot.report = lambda event, fault: None
    tracemalloc.start()
    for count in (60, 300):
        play(robot, count=count)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] < sizes[0] + 20 * wall().nbytes
