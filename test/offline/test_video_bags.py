"""Bags of H.264 and H.265, through `replay` and `detect`."""

import pytest

from support.bags import read_results, write_messages
from support.sensor_messages import compressed_message
from support.video import packets, scenes, video_message
from yolo_trt_ros.sample import SAMPLE_MODEL

SCENES = scenes(20)
WRITERS = {"CompressedImage": compressed_message, "CompressedVideo": video_message}


def video_bag(path, codec="h264", kind="CompressedImage", settings="", kept=slice(None)):
    sent = packets(codec, [scene.picture for scene in SCENES], settings)[kept]
    messages = (
        ("/video", kind, 100 + place / 10, WRITERS[kind](codec, data, 100 + index))
        for place, (index, data) in enumerate(sent)
    )
    return write_messages(path, messages, "mcap")


def checked_frames(bag):
    for array in read_results(bag):
        truth = SCENES[array.header.stamp.sec - 100].boxes
        found = sorted(
            (d.bbox.center.position.y, d.bbox.center.position.x) for d in array.detections
        )
        assert [x for _, x in found] == pytest.approx((truth[:, 0] + truth[:, 2]) / 2, abs=2)
        yield array.header.stamp.sec - 100


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("codec", ["h264", "h265"])
@pytest.mark.slow
def test_replay_gives_every_frame_also_those_that_the_decoder_holds_back(
    cli, tmp_path, codec, kind
):
    bag = video_bag(tmp_path / "in", codec, kind, ":bframes=2:b-adapt=0")
    code, _, errors = cli("replay", SAMPLE_MODEL, bag, "-o", tmp_path / "out")
    assert code == 0 and "warning" not in errors
    assert list(checked_frames(tmp_path / "out")) == list(range(20))


def test_frames_that_max_rate_drops_are_still_decoded(cli, tmp_path):
    bag = video_bag(tmp_path / "in", kept=slice(3, None))
    (tmp_path / "p.yaml").write_text("/**: {ros__parameters: {max_rate: 3.0}}")
    flags = ("-o", tmp_path / "out", "--params-file", tmp_path / "p.yaml")
    code, *said = cli("replay", SAMPLE_MODEL, bag, *flags)
    assert code == 0 and "skipped 5 (awaiting a key frame)" in "".join(said)
    first, *others = checked_frames(tmp_path / "out")
    assert first == 8 and 3 <= len(others) <= 4


def test_a_recording_that_starts_between_key_frames_serves_as_pictures(cli, tmp_path):
    code, output, _ = cli("detect", SAMPLE_MODEL, video_bag(tmp_path / "in", kept=slice(3, None)))
    assert code == 0 and output.count("1 ball") == 12


@pytest.mark.parametrize("verb", ["replay", "detect"])
@pytest.mark.slow
def test_a_bag_with_no_decodable_frame_is_refused_by_its_format(cli, tmp_path, verb):
    bag, flags = video_bag(tmp_path / "in", "h265", kept=slice(1, 8)), ("-o", tmp_path / "out")
    code, _, errors = cli(verb, SAMPLE_MODEL, bag, *flags * (verb == "replay"))
    assert code == 2 and "the 'h265' stream has no decodable frame" in errors
    assert not (tmp_path / "out").exists()
