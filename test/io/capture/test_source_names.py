import pytest

from support.bags import read_results
from support.video import scenes, write_video
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.io.capture.source import Source
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.settings.config import from_parameters


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("rtsp://admin:p@ss:w/rd@127.0.0.1:554/a", "rtsp://admin:***@127.0.0.1:554/a"),
        (
            "rtsp://127.0.0.1:554/a?user=me&password=hunter2&x=1",
            "rtsp://127.0.0.1:554/a?user=me&password=***&x=1",
        ),
        ("rtsp://127.0.0.1:554/live", "rtsp://127.0.0.1:554/live"),
    ],
)
def test_a_password_is_hidden(typed, shown):
    assert Source(typed).name == shown


def test_what_can_never_work_is_refused(tmp_path):
    (tmp_path / "notes.mp4").write_text("no video")
    for typed, cause in (
        (tmp_path / "drive.mp4", "no such file"),
        (tmp_path / "notes.mp4", "does not open"),
        ("rtps://admin:hunter2@127.0.0.1/a", r"admin:\*\*\*@.*no such file"),
    ):
        with pytest.raises(InputError, match=cause):
            Source(str(typed))
    for name, cause in (("topic", "only one"), ("depth_topic", "camera_info_url")):
        with pytest.raises(InputError, match=cause):
            from_parameters({"source": "/dev/video0", name: "/a"})


def test_replay_takes_a_video(cli, tmp_path):
    pytest.importorskip("rosbags")
    video = write_video(tmp_path / "drive.avi", truth := scenes(6))
    assert cli("replay", SAMPLE_MODEL, video, "-o", tmp_path / "out")[0] == 0
    results = read_results(tmp_path / "out")
    assert [len(each.detections) for each in results] == [len(each.boxes) for each in truth]
    stamps = [each.header.stamp.sec + each.header.stamp.nanosec / 1e9 for each in results]
    assert stamps == pytest.approx([1 + k / 10 for k in range(6)])
    video.write_bytes(video.read_bytes()[: video.stat().st_size * 2 // 3])
    assert "incomplete" in cli("replay", SAMPLE_MODEL, video, "-o", tmp_path / "cut")[1]
