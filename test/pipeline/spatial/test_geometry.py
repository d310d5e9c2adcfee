"""Places and boxes, against ray-cast scenes."""

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from support.locating import Locating, xyz
from support.sensor_messages import cloud_message, columns, info_message, table_of
from support.world import OPTICAL, Block, camera_rays, cast, pose, result_of, sweep
from yolo_trt_ros.sample.scene import Shape, render

GOAL = 0.03
BODY = pose(0.2, 0.1, 1.1, yaw=4, pitch=6)
CAMERA = BODY @ OPTICAL
SIZE = (0.6, 0.4, 0.5)
CRATES = [Block((3, 1.2, 0.7), SIZE, -20), Block((4, -1.1, 0.9), SIZE, 25)]
TRUTH = np.array([crate.centre for crate in CRATES])
IN_ODOM = {"topic": "image_raw", "target_frame": "odom", "object_sizes": ["crate=0.6x0.4"]}
LENSES = {
    "none": {},
    "plumb_bob": {"d": (-0.3, 0.1, 0.004, -0.003, -0.01)},
    "rational": {
        "d": (0.6, -0.2, 0.002, 0.001, 0.02, 0.95, -0.1, 0.05),
        "model": "rational_polynomial",
    },
    "equidistant": {
        "d": (-0.03, 0.02, -0.01, 0.002),
        "model": "equidistant",
        "k": (280, 285, 330, 235),
    },
}
BALL = render([Shape(0, (480, 240), 50, (40, 40, 230), 2.0)])


def errors(found, truth=TRUTH):
    return np.linalg.norm(found - truth, axis=1)


def seen_through(rays, info, blocks=CRATES, sensor=CAMERA, masks=True, spill=2, **given):
    depth, labels = cast(blocks, sensor, rays)
    robot = Locating(info, **{**IN_ODOM, **given})
    robot.tf(("odom", "camera", CAMERA))
    robot.depth(depth)
    robot.image(result_of(labels, 2, masks, spill))
    return robot


@pytest.mark.parametrize("masks", [True, False])
@pytest.mark.parametrize("lens", LENSES)
@pytest.mark.slow
def test_a_raw_picture_through_any_lens(lens, masks):
    robot = seen_through(camera_rays(**LENSES[lens]), info_message(**LENSES[lens]), masks=masks)
    assert errors(robot.centres).max() < GOAL
    assert robot.arrays[0].header.frame_id == "odom"
    for box, crate in zip(robot.boxes, CRATES):
        turn = box.center.orientation
        angles = Rotation.from_quat((*xyz(turn), turn.w)).as_euler("ZYX", degrees=True)
        assert angles == pytest.approx((crate.yaw, 0, 0), abs=3)
        assert xyz(box.size) == pytest.approx(SIZE, abs=0.05)


@pytest.mark.parametrize("given", [{"topic": "/left/image_rect"}, {"rectified": True}])
def test_a_rectified_picture_of_the_second_camera_of_a_pair(given):
    p = (420, 420, 300, 250)
    info = info_message(p=p, offset=-420 * 0.12, **LENSES["plumb_bob"])
    robot = seen_through(camera_rays(k=p), info, sensor=CAMERA @ pose(0.12), **given)
    assert errors(robot.centres).max() < GOAL


def test_a_region_of_interest_that_is_binned():
    lens = {"size": (1280, 960), "k": (900, 900, 640, 480), "d": (-0.2, 0.05, 0, 0, 0)}
    rays = camera_rays(**lens)[200:800, 100:1260].reshape(300, 2, 580, 2, 3).mean((1, 3))
    robot = seen_through(rays, info_message(roi=(100, 200, 1160, 600), binning=(2, 2), **lens))
    assert errors(robot.centres).max() < GOAL


@pytest.mark.parametrize(
    ("topic", "info", "centre"),
    [
        ("image", {}, (0.64, 0, 2)),
        ("image_rect", {"p": (400, 400, 300, 240)}, (0.9, 0, 2)),
        ("image_raw", {"p": (400, 400, 300, 240)}, (0.64, 0, 2)),
        ("image_raw", {"d": (-0.4, 0, 0, 0, 0)}, (0.675, 0, 2)),
        (
            "image",
            {"size": (1280, 960), "k": (500, 500, 640, 480), "roi": (0, 0, 640, 480)},
            (-0.64, -0.96, 2),
        ),
        (
            "image",
            {"size": (1280, 480), "k": (1000, 500, 640, 240), "binning": (2, 1)},
            (0.64, 0, 2),
        ),
    ],
)
def test_the_whole_camera_info_counts(topic, info, centre):
    robot = Locating(info_message(**info), topic=topic)
    for stamp in (1, 2):
        robot.depth(BALL.depth, stamp)
        robot.image(result_of(np.uint16(BALL.masks[0]), 1), stamp)
    assert robot.centres[0] == pytest.approx(centre, abs=0.01)


@pytest.mark.parametrize("masks", [True, False])
@pytest.mark.parametrize("hole", [0, np.nan, np.inf, -1])
@pytest.mark.parametrize("shrink", [1, 2])
def test_plain_depth_gives_the_visible_surface_despite_holes_and_background(masks, hole, shrink):
    scene, random = render([Shape(1, (420, 140), 50, (255,) * 3, 2.0)]), np.random.default_rng(0)
    depth = scene.depth + random.normal(0, 0.005, scene.depth.shape)
    depth[random.random(depth.shape) < 0.6] = hole
    robot = Locating(names=("person",))
    robot.depth(depth[::shrink, ::shrink])
    robot.image(result_of(np.uint16(scene.masks[0]), 1, masks, spill=10))
    assert robot.centres[0] == pytest.approx([0.4, -0.4, 2.0], abs=0.01)
    assert xyz(robot.boxes[0].size) == pytest.approx([0.4, 0.32, 0], abs=0.035)
    assert robot.boxes[0].center.orientation.w == 1


@pytest.mark.parametrize("masks", [True, False])
def test_neither_a_near_wall_nor_a_pole_nor_blurred_edges_are_the_object(masks):
    panel, wall = Block((3, 0, 1.1), (0.01, 0.6, 0.6)), Block((3.6, 0, 1), (0.1, 9, 9))
    pole, camera = Block((2, 0.03, 1), (0.04, 0.04, 3)), pose(z=1.1) @ OPTICAL
    robot = Locating(target_frame="odom")
    robot.tf(("odom", "camera", camera))
    robot.depth(cv2.blur(cast([panel, wall, pole], camera, camera_rays())[0], (3, 3)))
    robot.image(result_of(cast([panel], camera, camera_rays())[1], 1, masks, spill=8))
    assert errors(robot.centres, panel.centre) < GOAL
    assert xyz(robot.boxes[0].size) == pytest.approx((0.6, 0, 0.6), abs=0.08)


@pytest.mark.parametrize("masks", [True, False])
@pytest.mark.parametrize("lens", ["none", "plumb_bob"])
@pytest.mark.slow
def test_depth_from_another_sensor_is_registered(lens, masks):
    other, mount = (
        {"size": (848, 480), "k": (420, 420, 424, 240), **LENSES[lens]},
        pose(-0.06, 0.01, yaw=1),
    )
    other["d"] = tuple(value / 3 for value in other.get("d", ()))
    robot = Locating(
        info_message(**LENSES[lens]),
        depth_camera_info_topic="/depth_info",
        depth_rectified=False,
        **IN_ODOM,
    )
    robot.depth(cast(CRATES, CAMERA @ mount, camera_rays(**other))[0], frame="depth")
    robot.image(result_of(cast(CRATES, CAMERA, camera_rays(**LENSES[lens]))[1], 2, masks, 2))
    robot.locator.add_camera_info("depth_camera_info_topic", info_message(**other, frame="depth"))
    assert not robot.arrays
    robot.tf(("odom", "camera", CAMERA), ("camera", "depth", mount))
    assert errors(robot.centres).max() < GOAL and not robot.faults


@pytest.mark.parametrize("masks", [True, False])
def test_registration_finds_objects_of_nine_pixels_a_side(masks):
    places = [CAMERA @ (0.37 * k - 1.5, 0.21 * k - 0.9, 4, 1) for k in range(8)]
    cups = [Block(place[:3], (0.01, 0.072, 0.072), 0) for place in places]
    depth, labels = cast(cups, CAMERA, camera_rays())
    robot = Locating(depth_camera_info_topic="/depth_info", target_frame="odom")
    robot.locator.add_camera_info("depth_camera_info_topic", info_message())
    robot.tf(("odom", "camera", CAMERA))
    robot.depth(depth)
    robot.image(result_of(labels, len(cups), masks))
    assert errors(robot.centres, np.array(places)[:, :3]).max() < GOAL


@pytest.mark.parametrize("is_aligned", [False, True])
def test_depth_in_another_frame_is_aligned_only_if_that_is_stated(is_aligned):
    robot = Locating(depth_is_aligned=is_aligned)
    robot.depth(BALL.depth, frame="depth_optical")
    robot.image(result_of(np.uint16(BALL.masks[0]), 1))
    robot.locator.end()
    assert len(robot.arrays) == is_aligned
    assert ["depth_is_aligned" in fault for fault in robot.faults] == [True] * (not is_aligned)


@pytest.mark.parametrize("masks", [True, False])
@pytest.mark.parametrize("lens", ["none", "plumb_bob", "equidistant"])
def test_a_sweep_is_moved_to_the_images_time_on_a_fast_robot(lens, masks):
    def base(stamp):
        return pose(3 * (stamp - 1), yaw=40 * (stamp - 1))

    mount = pose(-0.1, 0, 1.3, yaw=90)
    robot = Locating(info_message(**LENSES[lens]), cloud_topic="/points", **IN_ODOM)
    robot.tf(("base", "camera", CAMERA), ("base", "lidar", mount))
    for stamp in (0.87, 0.97, 1.07):
        robot.tf(("odom", "base", base(stamp)), stamp=stamp)
    robot.locator.add_measurement(False, cloud_message(sweep(CRATES, base(0.92) @ mount), 0.92))
    robot.image(result_of(cast(CRATES, CAMERA, camera_rays(**LENSES[lens]))[1], 2, masks, 2))
    robot.locator.end()
    assert errors(robot.centres).max() < GOAL


@pytest.mark.parametrize(
    ("given", "thickness"),
    [
        ({"cloud_topic": "/points"}, 0.5),
        ({"cloud_topic": "/points", "builtin_sizes": False}, 0),
        ({"cloud_topic": "/points", "object_sizes": ["person=0.5x0.3"]}, 0.3),
        ({}, 0),
        ({"builtin_sizes": True}, 0.5),
    ],
)
def test_sizes_complete_the_far_side_with_a_lidar_or_when_asked(given, thickness):
    front, body = [Block((3, 0, 1), (0.001, 0.5, 1.2))], pose(z=1.1)
    depth, labels = cast(front, body @ OPTICAL, camera_rays())
    robot = Locating(names=("person",), target_frame="odom", **given)
    robot.tf(("odom", "camera", body @ OPTICAL), ("odom", "lidar", body))
    if "cloud_topic" in given:
        robot.locator.add_measurement(False, cloud_message(sweep(front, body), 1))
    else:
        robot.depth(depth)
    robot.image(result_of(labels, 1))
    assert errors(robot.centres, (3 + thickness / 2, 0, 1)) < GOAL


def test_a_frame_as_large_as_utm_loses_nothing():
    depth, labels = cast(CRATES, CAMERA, camera_rays())
    robot, far = Locating(**IN_ODOM), (4e5, 5.6e6, 300)
    robot.tf(("odom", "camera", pose(*far) @ CAMERA))
    robot.depth(depth)
    robot.image(result_of(labels, 2))
    assert errors(robot.centres, TRUTH + far).max() < GOAL


def test_each_box_names_its_2d_detection_and_is_least_sure_along_the_line_of_sight():
    depth, labels = cast(CRATES, CAMERA, camera_rays())
    robot = Locating()
    robot.depth(np.where(labels == 1, 0, depth))
    robot.image(result_of(labels, 2))
    (detection,) = robot.arrays[0].detections
    variances, axes = np.linalg.eigh(detection.results[0].pose.covariance.reshape(6, 6)[:3, :3])
    assert detection.id == "1" and variances.min() > 0
    assert abs(axes[:, -1] @ robot.centres[0]) == pytest.approx(np.linalg.norm(robot.centres[0]))


def test_object_points_lie_on_the_objects_and_come_also_when_there_are_none():
    robot = seen_through(camera_rays(), info_message(), tracking=True)
    robot.image(result_of(np.zeros((480, 640), np.uint16), 0))
    points, nothing = map(table_of, robot.messages["object_points"])
    assert len(nothing) == 0 and nothing.dtype == points.dtype and not points["class_id"].any()
    for index, crate in enumerate(CRATES):
        own, placed = points[points["detection"] == index], pose(*crate.centre, crate.yaw)
        inside = (columns(own) - crate.centre) @ placed[:3, :3]
        assert len(own) > 500 and set(own["id"]) == {index + 7}
        assert abs((abs(inside) - np.divide(SIZE, 2)).max(1)).max() < 0.02


def test_keypoints_take_the_objects_depth_also_beside_it_or_in_a_hole():
    result, depth = result_of(np.uint16(BALL.masks[0]), 1, masks=False), BALL.depth.copy()
    result.keypoints = np.float32([[(470, 230, 0.9), (434, 194, 0.8), (500, 250, 0.1)]])
    depth[245:255, 495:505] = 0
    robot = Locating()
    robot.depth(depth)
    robot.image(result)
    found = table_of(robot.messages["keypoints_3d"][0])
    expected = [((u - 320) / 250, (v - 240) / 250, 2) for u, v, _ in result.keypoints[0]]
    assert columns(found) == pytest.approx(np.array(expected), abs=0.005)
    assert found["keypoint"].tolist() == [0, 1, 2]
    assert found["score"] == pytest.approx([0.9, 0.8, 0.1])


@pytest.mark.parametrize("roll", [np.eye(4), pose(yaw=90), pose(yaw=180)])
def test_what_the_pictures_edge_cuts_off_is_completed_outwards(roll):
    car, camera = Block((3.5, 3.2, 0.7), (4, 1.8, 1.4)), pose(z=1.1) @ OPTICAL @ roll
    depth, labels = cast([car], camera, camera_rays((480, 480), (350, 350, 240, 240)))
    info = info_message((480, 480), (350, 350, 240, 240))
    robot = Locating(info, target_frame="odom", object_sizes=["crate=4x1.8"])
    robot.tf(("odom", "camera", camera))
    robot.depth(depth)
    robot.image(result_of(labels, 1))
    assert errors(robot.centres, car.centre) < 0.25
