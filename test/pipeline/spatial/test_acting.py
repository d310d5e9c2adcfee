"""What a robot follows and picks: ~/target, a TF frame for each track, and `full_objects`."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from support import world
from support.classifiers import colour_classifier
from support.locating import Locating, picked, xyz
from support.sensor_messages import columns, info_message, table_of, tf_message
from support.timelines import BALL, Replayed, frames, picture_with
from yolo_trt_ros.pipeline.spatial.transforms import TransformError

CAMERA = world.pose(z=1, pitch=30) @ world.OPTICAL


def rotation_of(turn):
    return Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).as_matrix()


def followed(cli, tmp_path, gap=3, then=(40, 150), **parameters):
    """The near ball leaves, and later one comes: by default a nearer one."""
    far, near, later = (BALL, (60, 50)), (BALL, (128, 110)), (BALL, then)
    pictures = [picture_with(far, *others) for others in [[near]] * 3 + [[]] * gap + [[later]] * 2]
    messages = [
        *frames(pictures),
        ("/camera_info", "CameraInfo", 99, info_message((256, 192), (200, 200, 128, 96))),
    ]
    messages.append(("/tf_static", "TFMessage", 99, tf_message(0, ("floor", "camera", CAMERA))))
    return Replayed(
        cli,
        tmp_path,
        messages,
        ground_frame="floor",
        target_frame="floor",
        tracking=True,
        **parameters,
    )


def test_with_appearance_follow_gets_its_object_back(cli, tmp_path):
    looks = str(colour_classifier(tmp_path / "c.onnx", False, 1))
    for given, later in (({}, []), ({"appearance": looks}, [2.3, 2.4])):
        run = followed(cli, tmp_path, 20, (160, 110), follow="ball", **given)
        assert [time for time, _ in run.timed("target")] == [0, 0.1, 0.2, *later]


def test_follow_keeps_to_the_nearest_and_stops_when_that_is_lost(cli, tmp_path):
    run = followed(cli, tmp_path, follow="ball", publish_tf=True)
    assert [time for time, _ in run.timed("target")] == [0, 0.1, 0.2]
    target, ahead = run["target"][0], 1 / np.tan(np.radians(30) + np.arctan((132 - 96) / 200))
    assert target.header.frame_id == "floor" and xyz(target.pose.position)[:2] == pytest.approx(
        (ahead, 0), abs=0.06
    )
    assert rotation_of(target.pose.orientation) == pytest.approx(np.eye(3), abs=0.03)
    for message, array in zip(run["/tf"], run["detections_3d"]):
        assert {
            t.child_frame_id: (t.header.frame_id, *xyz(t.transform.translation))
            for t in message.transforms
        } == {
            f"yolo/{d.results[0].hypothesis.class_id}_{d.id}": (
                "floor",
                *xyz(d.bbox.center.position),
            )
            for d in array.detections
        }
    (farthest,) = (
        d.id
        for d in run["detections_3d"][4].detections
        if d.results[0].hypothesis.class_id == "ball"
    )
    by_id = followed(cli, tmp_path, follow=farthest)["target"]
    assert len(by_id) == 8 and all(each.pose.position.x > 2 for each in by_id)


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({"follow": "ball"}, "`follow` needs tracks in 3D"),
        ({"publish_tf": True}, "`publish_tf` needs"),
    ],
)
def test_they_are_refused_without_tracks_in_3d(cli, tmp_path, parameters, words):
    run = Replayed(cli, tmp_path, frames([picture_with()]), **parameters)
    assert run.code == 2 and words in run.log


def test_our_own_frames_do_not_fill_the_transform_buffer():
    locating = Locating(tracking=True, publish_tf=True)
    locating.tf(("odom", "yolo/crate_7", np.eye(4)), ("odom", "yolo/base", np.eye(4)), stamp=1)
    locating.transforms.lookup("odom", "yolo/base", 0)
    with pytest.raises(TransformError, match="no frame 'yolo/crate_7'"):
        locating.transforms.lookup("odom", "yolo/crate_7", 0)


@pytest.mark.parametrize("angles", [(35, 25, 10), (-40, 0, 60), (20, -50, -30), (60, 30, 100)])
def test_a_box_tilts_with_its_object(angles):
    turn = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
    (box,) = picked(turn)[0].boxes
    assert xyz(box.size) == pytest.approx((0.3, 0.12, 0.08), abs=0.012)
    assert xyz(box.center.position) == pytest.approx((0.05, -0.03, 0.8), abs=0.008)
    assert abs(rotation_of(box.center.orientation).T @ turn).diagonal() == pytest.approx(
        1, abs=0.004
    )


def test_a_box_that_shows_one_face_is_not_flat_and_grows_away():
    (box,) = picked(np.eye(3))[0].boxes
    assert box.size.z >= 0.02 and box.center.position.z - box.size.z / 2 == pytest.approx(
        0.76, abs=0.005
    )


@pytest.mark.parametrize("registered", [False, True])
def test_all_its_points_come_with_their_colours_unless_they_are_hidden(registered):
    locating, count = picked(np.eye(3), registered=registered, hidden=np.array([(0, 0, 300, 480)]))
    cloud = table_of(locating.messages["object_points"][0])
    x, _, z = columns(cloud).T
    column = (500 * x / z + 320).round()
    expected = np.where(column < 300, 0x606060, np.where(column < 350, 0xC80000, 0xC80032))
    assert len(cloud) == count and np.array_equal(cloud["rgb"].copy().view(np.uint32), expected)
