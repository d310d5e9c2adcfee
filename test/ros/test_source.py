"""`source`: a video file, real GStreamer, and a real RTSP server."""

import time

import cv2
import pytest
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rclpy.serialization import serialize_message
from sensor_msgs.msg import CameraInfo, Image

from support.gstreamer import rtsp_server, showing, with_bindings
from support.ros import boxes_of, labels_of, seconds
from support.scenes import assert_finds_scene
from support.video import scenes, write_video
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.io.image_message import read_frame
from yolo_trt_ros.ros.source_input import read_calibration
from yolo_trt_ros.sample.scene import moving_scene

SCENE, PASSWORD = moving_scene(0.4), "s3cret-w0rd"
# As camera_calibration writes it.
CALIBRATION = """image_width: 640
image_height: 480
camera_name: narrow_stereo
camera_matrix:
  rows: 3
  cols: 3
  data: [500.5,   0.     , 320.25,
           0.     , 501.5, 240.25,
           0.     ,   0.     ,   1.     ]
distortion_model: plumb_bob
distortion_coefficients:
  rows: 1
  cols: 5
  data: [-0.25, 0.125, 1e-3, 0.000000, 0.000000]
rectification_matrix: {rows: 3, cols: 3, data: [1., 0., 0., 0., 1., 0., 0., 0., 1.]}
projection_matrix: {rows: 3, cols: 4, data: [450, 0, 320, 0, 0, 451, 240, 0, 0, 0, 1, 0]}
"""


@pytest.fixture
def picture(tmp_path):
    cv2.imwrite(str(tmp_path / "scene.png"), SCENE.picture)
    return tmp_path / "scene.png"


def assert_sees(found, scene=SCENE):
    class_ids = [["ball", "crate", "cone"].index(label) for label in labels_of(found)]
    assert_finds_scene(scene, class_ids, boxes_of(found))


@pytest.mark.slow
def test_a_video_plays_once_and_with_queue_all_loses_no_frame(robot, tmp_path):
    def change(number):
        assert robot.call(
            ChangeState, "yolo/change_state", transition=Transition(id=number)
        ).success

    video = write_video(tmp_path / "my drive.avi", truth := scenes(12))
    robot.start(source=str(video), queue="all", queue_size=2, autostart=False)
    change(Transition.TRANSITION_CONFIGURE)
    results = robot.listen()
    robot.spin(1)
    change(Transition.TRANSITION_ACTIVATE)
    robot.until(lambda: len(results) == len(truth) and "it has ended" in robot.log, 60)
    for found, scene in zip(results, truth):
        assert_sees(found, scene)
    assert results[0].header.frame_id == "camera_optical_frame"
    assert seconds(results[-1]) - seconds(results[0]) > 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("caps", "encoding"),
    [
        ("BGRx ! appsink drop=1", "bgra8"),
        ("NV12,colorimetry=bt601", "nv12"),
        ("NV12,colorimetry=bt709", ""),
    ],
)
def test_a_pipeline_with_its_image_and_camera_info(robot, picture, monkeypatch, caps, encoding):
    with_bindings(picture.parent, monkeypatch)
    (calibration := picture.with_name("ost.yaml")).write_text(CALIBRATION)
    # The frames leave the pipeline 0.3 s after they were taken.
    late = showing(picture, caps).replace(
        "videoconvert", "queue min-threshold-time=300000000 max-size-bytes=0 ! videoconvert"
    )
    own = {"source": late, "camera_info_url": f"file://{calibration}"}
    robot.start(cameras=["eye"], eye=own)
    results = robot.listen("yolo/eye/detections")
    images, infos = (
        robot.listen("yolo/eye/image_raw", Image),
        robot.listen("yolo/eye/camera_info", CameraInfo),
    )
    robot.until(lambda: results and len(images) > 5 and len(infos) > 5, 60)
    assert_sees(results[-1])
    assert 0.15 < time.time() - seconds(images[-1]) < 2
    assert images[-2].header in [info.header for info in infos]
    assert (infos[0].header.frame_id, infos[0].k[0], infos[0].p[5]) == (
        "eye_optical_frame",
        500.5,
        451,
    )
    assert encoding in ("", images[-1].encoding)
    pixels = read_frame(serialize_message(images[-1]))[1].bgr()
    assert abs(pixels.astype(int) - SCENE.picture)[SCENE.masks.any(0)].mean() < 6


@pytest.mark.slow
def test_a_stream_reconnects_and_its_password_is_shown_nowhere(robot, picture):
    with rtsp_server(showing(picture), PASSWORD) as port:
        robot.start(source=f"rtsp://admin:{PASSWORD}@127.0.0.1:{port}/live")
        results = robot.listen()
        assert_sees(robot.until(lambda: results, 60)[-1])
    status, values = robot.status("camera", lambda status, _: "trying again" in status.message)
    assert f"rtsp://admin:***@127.0.0.1:{port}/live" in status.message
    robot.until(lambda: "does not open" in robot.log)
    results.clear()
    with rtsp_server(showing(picture), PASSWORD, port):
        assert_sees(robot.until(lambda: results, 60)[-1])
        assert robot.stop() == 0
    assert PASSWORD not in robot.log + str(status) + str(values)


@pytest.mark.slow
def test_a_device_that_is_not_plugged_in_is_waited_for(robot):
    robot.start(source="/dev/video987")
    robot.status("camera", lambda status, _: "/dev/video987: it does not open" in status.message)
    robot.spin(2)
    assert robot.log.count("video987") <= 3


@pytest.mark.slow
def test_a_bad_pipeline_stops_the_start_without_its_password(robot, tmp_path, monkeypatch):
    with_bindings(tmp_path, monkeypatch)
    robot.start(source=f"nosuchsrc user-pw={PASSWORD} ! videoconvert")
    assert robot.process.wait(60) == 2
    assert 'no element "nosuchsrc"' in robot.log and PASSWORD not in robot.log


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        ("image_height", "height", "image_height"),
        ("450, 0,", "", "projection_matrix"),
        ("500.5", "x", "camera_matrix"),
    ],
)
def test_a_calibration_file_is_read_or_its_fault_named(tmp_path, old, new, key):
    (path := tmp_path / "ost.yaml").write_bytes(
        CALIBRATION.replace("\n", "\r\n").encode("utf-8-sig")
    )
    info = read_calibration(str(path))
    assert (info.width, info.height, list(info.d)) == (640, 480, [-0.25, 0.125, 0.001, 0, 0])
    path.write_text(CALIBRATION.replace(old, new))
    with pytest.raises(InputError, match=key):
        read_calibration(str(path))


def test_an_argument_that_ros_cannot_read_is_repeated_without_its_password(robot):
    robot.start("-p", f"source:=[rtsp://admin:{PASSWORD}@127.0.0.1/live")
    assert robot.process.wait(60) == 2
    assert "admin:***@" in robot.log and PASSWORD not in robot.log
