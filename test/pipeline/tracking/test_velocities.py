"""Tracks in 3D, from a robot that drives and turns through a ray-cast room."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from support.locating import Locating, xyz
from support.sensor_messages import cloud_message, columns, info_message, table_of
from support.world import OPTICAL, Block, camera_rays, cast, pose, result_of, sweep
from yolo_trt_ros.pipeline.tracking.velocities import Velocities

LENS = {"size": (320, 240), "k": (220, 220, 160, 120)}
RAYS, START, VELOCITY = camera_rays(**LENS), np.array((5, 0.3, 0.85)), ("vx", "vy", "vz")


def drive(velocity, sensor, turning=20, frames=36):
    """At 12 Hz and 0.8 m/s, with 2 cm of noise in range. The lidar is 30 ms behind."""
    given = {"cloud_topic": "/points"} if sensor == "lidar" else {}
    robot = Locating(info_message(**LENS), ("person",), target_frame="odom", tracking=True, **given)
    robot.tf(("base", "camera", pose(z=1) @ OPTICAL), ("base", "lidar", pose(z=1.2)))
    random = np.random.default_rng(0)

    def base(seconds):
        return pose(0.8 * seconds, 0.3 * np.sin(seconds), yaw=turning * np.sin(2 * seconds))

    def person(seconds):
        return [Block(START + np.multiply(velocity, seconds), (0.3, 0.5, 1.7), 15)]

    for seconds in np.arange(-5, 200) / 50:
        robot.tf(("odom", "base", base(seconds)), stamp=10 + seconds)
    for seconds in np.arange(frames) / 12:
        depth, labels = cast(person(seconds), base(seconds) @ pose(z=1) @ OPTICAL, RAYS)
        if sensor == "lidar":
            then = seconds - 0.03
            points = sweep(person(then), base(then) @ pose(z=1.2), 16, 900)
            points += random.normal(0, 0.02, points.shape)
            robot.locator.add_measurement(False, cloud_message(points, 10 + then))
        else:
            robot.depth(depth + random.normal(0, 0.02, depth.shape), 10 + seconds)
        robot.image(result_of(labels, int((labels == 1).any()), spill=2), 10 + seconds)
    robot.locator.end()
    assert len(robot.messages["tracks"]) == frames, robot.faults
    return robot, np.concatenate([table_of(cloud) for cloud in robot.messages["tracks"]])


@pytest.mark.parametrize("turning", [20, 40], ids=["in view", "cut off by the edge"])
@pytest.mark.parametrize("sensor", ["depth", "lidar"])
@pytest.mark.slow
def test_a_standing_person_stands(sensor, turning):
    robot, tracks = drive((0, 0, 0), sensor, turning)
    assert np.linalg.norm(columns(tracks, VELOCITY), axis=1).max() < 0.1
    assert {marker.ns for array in robot.messages["markers"] for marker in array.markers} == {
        "",
        "boxes",
        "labels",
    }


@pytest.mark.parametrize("sensor", ["depth", "lidar"])
def test_a_walking_person_has_their_velocity_and_an_arrow(sensor):
    velocity = (0.5, 0.9, 0)
    robot, tracks = drive(velocity, sensor, turning=5, frames=24)
    assert abs(columns(tracks[12:], VELOCITY) - velocity).max() < 0.1
    assert columns(tracks)[-1] == pytest.approx(START + np.multiply(velocity, 23 / 12), abs=0.2)
    assert set(tracks["id"]) == {7} and robot.messages["tracks"][0].header.frame_id == "odom"
    (arrow,) = (m for m in robot.messages["markers"][-1].markers if m.ns == "velocities")
    turn = Rotation.from_quat((*xyz(arrow.pose.orientation), arrow.pose.orientation.w))
    assert turn.apply((arrow.scale.x, 0, 0)) == pytest.approx(velocity, abs=0.1)


def follow(places, velocities=None, start=1):
    velocities = velocities or Velocities(1.0)
    nothing_cut = np.zeros((1, 2, 3))
    return np.array(
        [
            velocities.update(
                np.ones(1, int), np.array([(x, 0, 0.0)]), np.ones(1), nothing_cut, start + k / 10
            )
            for k, x in enumerate(places)
        ]
    )[:, :, 0, 0].T


def test_one_wrong_depth_moves_nothing_and_a_lasting_one_is_believed():
    positions, speeds = follow([2] * 10 + [6] + [2] * 5 + [6] * 5)
    assert positions == pytest.approx([2] * 17 + [6] * 4) and abs(speeds).max() < 0.01


@pytest.mark.parametrize(("speed", "frames_late"), [(0.15, 20), (0.3, 8), (1.5, 3)])
def test_even_a_slow_start_shows_soon_and_so_does_a_stop(speed, frames_late):
    _, speeds = follow(np.clip(np.arange(-10, 70), 0, 40) * speed / 10)
    assert not speeds[:10].any() and speeds[10 + frames_late : 50].min() > 0
    assert speeds[35:50] == pytest.approx(speed, rel=0.05) and not speeds[70:].any()


def test_a_track_is_forgotten_after_the_timeout():
    velocities = Velocities(1.0)
    assert follow(np.arange(20) / 10, velocities)[1, -1] == pytest.approx(1, abs=0.02)
    assert follow([9], velocities, start=5).tolist() == [[9], [0]]
